"""One run, from a Config to a folder of results."""

from lugt_mpi.run.session import Observer, Session
from lugt_mpi.run.start import resume, run

__all__ = ["Observer", "Session", "resume", "run"]
