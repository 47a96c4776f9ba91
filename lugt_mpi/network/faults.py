"""Which messages are lost and which agents are absent: seeded coins, the same on any layout of ranks."""

from typing import Literal, NamedTuple

from lugt_mpi.base.arrays import Array, Stream, uniform_rows
from lugt_mpi.graphs.arcs import Arcs

COINS_AT_ONCE = 1 << 14


class Faults(NamedTuple):
    arcs: Arcs
    loss: Array  # the chance for a message on each arc
    absent: float  # the chance for an agent in a round
    on_loss: Literal["undo", "own-value", "stale"]

    @property
    def usable(self) -> float:
        """The mean chance that an edge works in both directions."""
        return float(((1 - self.loss.mean()) * (1 - self.absent)) ** 2)

    def losses(self, seed: int) -> "Coins":
        """By the number of the exchange, for each arc."""
        return Coins(seed, Stream.LOSS, self.loss, len(self.loss))

    def absences(self, seed: int) -> "Coins":
        """By the number of the round, for each agent."""
        return Coins(seed, Stream.ABSENCE, self.absent, self.arcs.agents)


class Coins:
    """An endless table of them, of which some rows are drawn at a time."""

    def __init__(self, seed: int, purpose: Stream, chances: Array | float, width: int) -> None:
        self._seed, self._purpose, self._chances, self._width = seed, purpose, chances, width
        self._rows = range(0)

    def __getitem__(self, row: int) -> Array:
        if row not in self._rows:
            self._rows = range(row, row + 1 + COINS_AT_ONCE // self._width)
            self._fallen = uniform_rows(self._seed, self._purpose, (), self._rows, self._width) < self._chances
        fallen: Array = self._fallen[row - self._rows.start]
        return fallen
