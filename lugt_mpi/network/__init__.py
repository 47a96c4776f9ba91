"""The ranks and their messages. Only `mpi.py` and `neighbours.py` import mpi4py, and only under a launcher."""

from lugt_mpi.network.group import Group, Neighbours, Transfer
from lugt_mpi.network.launch import connect

__all__ = ["Group", "Neighbours", "Transfer", "connect"]
