"""Minibatch gradients."""

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.problems.linear import LinearModel

DRAWS_AT_ONCE = 32


class Minibatches:
    """Each agent walks through shuffles of its rows; one with fewer rows than a batch uses them all.

    Batch number d of agent i depends only on (seed, i, d), so a checkpoint needs only to count the draws.
    """

    def __init__(self, model: LinearModel, size: int, agents: range, seed: int) -> None:
        self._model, self._agents, self._seed = model, agents, seed
        self.model, self.size = model, size
        self._sizes = np.minimum(model.counts, size)
        self._scale = model.scale * (model.counts / np.maximum(self._sizes, 1))[:, None, None]
        self._shuffles: dict[int, tuple[int, Array]] = {}
        self._ready: tuple[int, Array] | None = None

    def gradient(self, x: Array, draw: int) -> Array:
        group, place = divmod(draw, DRAWS_AT_ONCE)
        if self._ready is None or self._ready[0] != group:
            draws = group * DRAWS_AT_ONCE + np.arange(DRAWS_AT_ONCE)
            self._ready = group, np.hstack([self._rows(index, draws) for index in range(len(self._agents))])
        rows, model = self._ready[1][place], self._model
        return LinearModel(model.loss, model.features[rows], model.targets[rows], self._sizes, self._scale).gradient(x)

    def _rows(self, index: int, draws: Array) -> Array:
        """One agent's rows for each of these draws, which lie in one series of shuffles."""
        count, size = int(self._model.counts[index]), int(self._sizes[index])
        if size == count:
            return np.tile(self._model.starts[index] + np.arange(count), (len(draws), 1))
        per_shuffle = count // size
        per_series = DRAWS_AT_ONCE * max(1, per_shuffle // DRAWS_AT_ONCE)
        series, places = int(draws[0]) // per_series, draws % per_series
        if self._shuffles.get(index, (None,))[0] != series:
            random = random_stream(self._seed, Stream.BATCH, self._agents[index], series)
            shuffles = random.permuted(np.tile(np.arange(count), (-(-per_series // per_shuffle), 1)), axis=1)
            self._shuffles[index] = series, shuffles[:, : per_shuffle * size].reshape(-1, size)
        rows: Array = self._model.starts[index] + self._shuffles[index][1][places]
        return rows
