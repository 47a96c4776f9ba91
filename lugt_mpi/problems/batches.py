"""Minibatches: which rows each holds, and their gradients for a linear model."""

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.problems.linear import LinearModel

DRAWS_AT_ONCE = 32


class Sampler:
    """Each agent walks through shuffles of its rows, or with `replaces` draws every row afresh.

    An agent with no more rows than a batch uses them all.
    Batch number d of agent i depends only on (seed, i, d), so a checkpoint needs only to count the draws.
    """

    def __init__(self, counts: Array, size: int, agents: range, seed: int, replaces: bool = False) -> None:
        self.sizes = np.minimum(counts, size)
        self._counts, self._offsets = counts, np.repeat(np.cumsum(counts) - counts, self.sizes)
        self._agents, self._seed, self._replaces = agents, seed, replaces
        self._shuffles: dict[int, tuple[int, Array]] = {}
        self._ready: tuple[int, Array] | None = None

    def rows(self, draw: int) -> Array:
        """Among this rank's rows: one agent's batch after another."""
        group, place = divmod(draw, DRAWS_AT_ONCE)
        if self._ready is None or self._ready[0] != group:
            self._ready = group, self.group(group)
        rows: Array = self._ready[1][place]
        return rows

    def group(self, number: int) -> Array:
        """The `rows` of DRAWS_AT_ONCE draws."""
        rows: Array = np.hstack([self._own_rows(index, number) for index in range(len(self._agents))])
        rows += self._offsets
        return rows

    def _own_rows(self, index: int, group: int) -> Array:
        """One agent's rows for each draw of a group, which lies in one series of shuffles."""
        count, size = int(self._counts[index]), int(self.sizes[index])
        if size == count:
            return np.tile(np.arange(count), (DRAWS_AT_ONCE, 1))
        if self._replaces:
            random = random_stream(self._seed, Stream.BATCH, self._agents[index], group)
            return random.integers(count, size=(DRAWS_AT_ONCE, size))
        per_shuffle = count // size
        per_series = DRAWS_AT_ONCE * max(1, per_shuffle // DRAWS_AT_ONCE)
        series, first = divmod(group * DRAWS_AT_ONCE, per_series)
        if self._shuffles.get(index, (None,))[0] != series:
            random = random_stream(self._seed, Stream.BATCH, self._agents[index], series)
            shuffles = np.empty((-(-per_series // per_shuffle), count), int)
            shuffles[:] = np.arange(count)
            random.permuted(shuffles, axis=1, out=shuffles)
            self._shuffles[index] = series, shuffles[:, : per_shuffle * size].reshape(-1, size)
        return self._shuffles[index][1][first : first + DRAWS_AT_ONCE]


class Minibatches:
    def __init__(self, model: LinearModel, size: int, agents: range, seed: int, replaces: bool = False) -> None:
        self.model, self.size, self.agents, self.seed, self.replaces = model, size, agents, seed, replaces
        self.sampler = Sampler(model.counts, size, agents, seed, replaces)
        self._scale = model.scale * (model.counts / np.maximum(self.sampler.sizes, 1))[:, None, None]
        self._batch: LinearModel | None = None

    def gradient(self, x: Array, draw: int) -> Array:
        model, rows, sizes = self.model, self.sampler.rows(draw), self.sampler.sizes
        if batch := self._batch:
            model.features.take(rows, 0, batch.features, "clip")
            model.targets.take(rows, 0, batch.targets, "clip")
            return batch.gradient(x)
        batch = LinearModel(model.loss, model.features[rows], model.targets[rows], sizes, self._scale)
        if batch.holds_views and model.features.flags.c_contiguous:  # then it can be filled again
            self._batch = batch
        return batch.gradient(x)
