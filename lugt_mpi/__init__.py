"""Decentralized optimization on real MPI ranks. Importing this package starts nothing."""

from typing import TYPE_CHECKING, Any

from lugt_mpi.base.errors import InputError, RankError

if TYPE_CHECKING:
    from lugt_mpi.api import Result, Sweep, load, resume, solve, sweep

__all__ = ["InputError", "RankError", "Result", "Sweep", "load", "resume", "solve", "sweep"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name in __all__:
        from lugt_mpi import api

        return getattr(api, name)
    raise AttributeError(f"module 'lugt_mpi' has no attribute {name!r}")
