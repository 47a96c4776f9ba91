"""A PyTorch module as a data term. Only a run with --model imports these, and with them PyTorch."""
