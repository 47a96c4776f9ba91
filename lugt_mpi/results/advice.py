"""What `advise` finds."""

from dataclasses import dataclass
from typing import NamedTuple


class Choice(NamedTuple):
    """The options in which candidates differ."""

    method: str
    gossip: str
    local_steps: int
    compress: str | None = None
    asynchronous: bool = False

    def __str__(self) -> str:
        compressed = f", compressed by {self.compress}" if self.compress else ""
        method = "asynchronous " * self.asynchronous + self.method
        return f"{method} with T_o = {self.local_steps} and {self.gossip} gossip{compressed}"

    @property
    def family(self) -> Choice:
        """The same for all that differ only in T_o and compression."""
        return self._replace(local_steps=1, compress=None)

    @property
    def uncompressed(self) -> Choice:
        return self._replace(compress=None)


@dataclass(frozen=True, kw_only=True)
class Candidate:
    choice: Choice
    step_size: float
    parameters: dict[str, float]  # that were searched with the step
    preconditioned: bool
    compiled: bool
    rounds: float  # infinite if it did not reach the tolerance
    confirmed: bool  # the rounds were counted in a run to the tolerance, not forecast
    seconds: float
    seconds_per_round: float
    compute_per_round: float  # of the slowest agent, or rank
    exchanges_per_round: float


@dataclass(frozen=True)
class Map:
    """The soonest candidate if all links were alike. The tables have a row for each latency."""

    latency: list[float]
    bandwidth: list[float]
    winner: list[list[int]]  # places in the ranking
    seconds: list[list[float]]


@dataclass(frozen=True, kw_only=True)
class Advice:
    ranked: list[Candidate]
    shortlist: list[Candidate]  # the first of them, each at its best T_o and compression
    ruled_out: dict[Choice, float]  # with no search, because they would take at least these seconds
    plain: Candidate | None  # LU-GT with its defaults, if it can run
    tuned: Candidate | None  # and at its best T_o
    map: Map
    command: str  # that runs the first
    latency: float
    bandwidth: float
    clock: str  # measured, emulated or simulated
    oversubscribed: bool
