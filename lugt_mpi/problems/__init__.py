"""The functions f_i of one rank's agents: mathematics on arrays, with no MPI and no printing."""
