"""Find a step size by racing candidates on the real problem, all in the same messages."""

from lugt_mpi.tuning.race import Logbook, SearchInterrupted
from lugt_mpi.tuning.search import Found, Search, candidates_at_once

__all__ = ["Found", "Logbook", "Search", "SearchInterrupted", "candidates_at_once"]
