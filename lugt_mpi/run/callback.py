"""Show a user's function each recorded x̄, as the round ends."""

from collections.abc import Callable

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.system import System

type Callback = Callable[[Array, int], object]  # of x̄ and the round


class Watcher:
    def __init__(self, system: System, callback: Callback) -> None:
        self.wants_to_stop = False
        self._system, self._callback = system, callback
        self._numpy_errors = np.geterr()  # the user's, which the loop turns off

    def see(self, x: Array, round: int) -> None:
        """All ranks call this together. `x` is (agents, records, m), of the records of one round."""
        group, means = self._system.group, x.sum(axis=0)
        group.sum(means)
        means /= self._system.agents
        group.on_each(lambda: self._show(means, round))

    def _show(self, means: Array, round: int) -> None:
        for mean in means:
            if not self.wants_to_stop:
                with np.errstate(**self._numpy_errors):
                    answer = self._callback(mean, round)
                # Not just anything true: a lambda that plots or writes returns something too.
                self.wants_to_stop = answer is True or answer is np.True_
