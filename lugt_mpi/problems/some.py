"""Gradients for some of a rank's agents, each of which has come to its own minibatch."""

from functools import cache, partial

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.problems.alone import alone
from lugt_mpi.problems.objective import Objective
from lugt_mpi.problems.own import OwnObjective


class SomeGradients:
    def __init__(self, objective: Objective) -> None:
        self._objective, self._is_own = objective, isinstance(objective.term, OwnObjective)
        self._alone = cache(partial(alone, objective))

    def __call__(self, x: Array, wanted: Array | None, draws: Array) -> Array:
        """`wanted` is a mask, or None for all. The other rows mean nothing."""
        objective = self._objective
        if not (objective.batches or self._is_own):  # one product for all is quicker than picking rows
            return objective.gradient(x)
        wanted, gradients = np.ones(len(x), bool) if wanted is None else wanted, np.zeros_like(x)
        draws = draws.astype(np.int64) * bool(objective.batches)
        for draw in set(draws[wanted].tolist()):
            these = wanted & (draws == draw)
            if self._is_own or 2 * these.sum() > len(x):  # a user's function is not called at NaN
                gradients[these] = objective.gradient(np.where(these[:, None, None], x, np.nan), draw)[these]
            else:
                for index in np.flatnonzero(these).tolist():
                    gradients[index] = self._alone(index).gradient(x[index : index + 1], draw)[0]
        return gradients
