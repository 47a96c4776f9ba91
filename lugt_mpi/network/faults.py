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

    def losses(self, seed: int) -> Coins:
        """By the number of the exchange, for each arc."""
        return Coins(seed, Stream.LOSS, self.loss, len(self.loss))

    def absences(self, seed: int) -> Coins:
        """By the number of the round, for each agent."""
        return Coins(seed, Stream.ABSENCE, self.absent, self.arcs.agents)


class Coins:
    """An endless table of them, of which some rows are drawn at a time."""

    def __init__(self, seed: int, purpose: Stream, chances: Array | float, width: int) -> None:
        self._seed, self._purpose, self._chances, self._width = seed, purpose, chances, width
        self._at_once, self._ready = 1 + COINS_AT_ONCE // width, -1

    def __getitem__(self, row: int) -> Array:
        group, place = divmod(int(row), self._at_once)
        if group != self._ready:
            self._ready, self._fallen = group, self.group(group)
        fallen: Array = self._fallen[place]
        return fallen

    def group(self, number: int) -> Array:
        rows = range(number * self._at_once, (number + 1) * self._at_once)
        return uniform_rows(self._seed, self._purpose, (), rows, self._width) < self._chances
