"""Decentralized optimization on real MPI ranks. Importing this package starts nothing."""

from lugt_mpi.base.errors import InputError, RankError
lazy from lugt_mpi.api import Result, Sweep, load, resume, solve, sweep

__all__ = ["InputError", "RankError", "Result", "Sweep", "load", "resume", "solve", "sweep"]
__version__ = "0.1.0"
