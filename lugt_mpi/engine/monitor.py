"""Measure a block of recorded iterates at once, so that no round waits for a global reduction."""

import math
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, squared_norms
from lugt_mpi.engine.figures import Figures, Work
from lugt_mpi.engine.system import System
from lugt_mpi.problems.module_term import ModuleTerm
from lugt_mpi.problems.quadratic import Quadratic

BLOCK_BYTES = 4 << 20  # a block this size is still in the cache when it is measured
MOST_RECORDS = 2048  # more would save nothing, and delay the verdict
CANCELLATION = 1e-13  # times the size of f: a difference of two values that is below this is rounding


class Minimiser(NamedTuple):
    x: Array
    allowance: Array  # how far each weight may be from it in a run that has converged


class Optimum(NamedTuple):
    """The reference solution."""

    x: Array
    value: float
    size: float  # of the values of f that a run passes


class Tracker(NamedTuple):
    """Of a method whose state has `y` and `g`, with mean(y) = scale · mean(g)."""

    scale: float
    preconditioner: Array | float = 1.0  # g is the gradient divided by this


class Monitor:
    """It reads copies of the state, and nothing that it computes reaches the method.

    This one measures only what the tolerance needs.
    """

    fields = 1
    _compared = 1  # so many of the fields have their spread over the agents measured

    def __init__(self, system: System, points: int, minimiser: Minimiser | None) -> None:
        self.minimiser = minimiser
        self._group, self._objective, self._agents, self._points = system.group, system.objective, system.agents, points
        self.capacity = min(MOST_RECORDS, max(1, BLOCK_BYTES // (8 * self.fields * points * system.numbers_per_rank)))
        self._storage = self._means = self._squares = np.empty(0)
        # A module's blocks are of one record, in its own dtype, and none is kept once it has been measured.
        self._is_lean = isinstance(self._objective.term, ModuleTerm)
        if self._is_lean:
            self.capacity = 1

    @property
    def latest_mean(self) -> Array:
        """x̄ at the last record that was measured."""
        mean: Array = self._means[-1]
        return mean

    def blank_block(self, records: int) -> Array:
        """Room for (fields, agents, records, points, m)."""
        term = self._objective.term
        self._means = self._squares = np.empty(0)  # of the last block; they are as large as the state
        shape = self.fields, term.agents, records, self._points, term.dim
        if self._is_lean:
            return np.empty(shape, self._objective.start.dtype)
        if (size := math.prod(shape)) > self._storage.size:
            self._storage = np.empty(size)
        return self._storage[:size].reshape(shape)

    def measure(self, block: Array, work: Work) -> Figures | None:
        """On rank 0. The block is used up."""
        fields, own, records, points, dim = block.shape
        block = block.reshape(fields, own, records * points, dim)
        compared = block[: self._compared]
        means = _over_agents(compared)
        self._group.sum(means)
        means /= self._agents
        self._means = means[0]

        values, gradients = self._objective.total(means[0])
        further = self._further_sums(block, means)
        # From the deviations themselves: a difference of two sums of squares would stop at 1e-16.
        compared -= means[:, None]
        np.square(compared, out=compared)
        squares = compared[:, 0] if own == 1 else _over_agents(compared)
        self._squares = squares[0]
        spreads, weighted = np.einsum("fpj->fp", squares), self._weighted_spread()
        if not self._sum_to_root([values, gradients, spreads, weighted, *further.values()]):
            return None

        for total in (values, gradients, spreads):
            total /= self._agents
        values, gradients = self._objective.composite(means[0], values, gradients)
        measures = np.array([values, squared_norms(gradients), spreads[0], squared_norms(means[0])], dtype=float)
        objective, stationarity, consensus_error, mean_norm = measures.reshape(-1, records, points)
        return Figures(
            work,
            objective,
            stationarity,
            consensus_error,
            mean_norm,
            deviation=self._deviation(weighted),
            further=self._further_columns(further, means, values, gradients, spreads),
        )

    def measure_deviation(self) -> Array | None:
        """Of the latest block again, after the minimiser has changed."""
        weighted = self._weighted_spread()
        return self._deviation(weighted) if self._sum_to_root([weighted]) else None

    def _further_sums(self, block: Array, means: Array) -> dict[str, Array]:
        return {}

    def _further_columns(
        self, sums: dict[str, Array], means: Array, values: Array, gradients: Array, spreads: Array
    ) -> dict[str, Array]:
        return {}

    def _weighted_spread(self) -> Array:
        return self._squares @ self.minimiser.allowance**-2.0 if self.minimiser else np.zeros(0)

    def _deviation(self, weighted_spread: Array) -> Array | None:
        """No agent's weight is further from the minimiser than the mean's is, plus all the spread about the mean."""
        if not self.minimiser:
            return None
        of_the_mean = (np.abs(self._means - self.minimiser.x) / self.minimiser.allowance).max(axis=1)
        deviation: Array = (of_the_mean + np.sqrt(weighted_spread)).reshape(-1, self._points)
        return deviation

    def _sum_to_root(self, sums: list[Array]) -> bool:
        """In place, and all in one reduction."""
        if self._group.size > 1:
            packed = np.concatenate([values.ravel() for values in sums], dtype=sums[0].dtype)
            self._group.sum_to_root(packed)
            for values in sums:
                values[...], packed = packed[: values.size].reshape(values.shape), packed[values.size :]
        return self._group.is_root


class FullMonitor(Monitor):
    """Measures every column of a run's history.

    A record has x, y and g. Without a tracker it has x and, if gradients are dear, room for the one that the method
    goes on to take at that x. The monitor computes those that the stepper has left NaN.
    """

    def __init__(
        self, system: System, minimiser: Minimiser | None, optimum: Optimum | None, tracker: Tracker | None
    ) -> None:
        tracker = None if isinstance(system.objective.term, ModuleTerm) else tracker
        self.fields, self._compared = (3, 2) if tracker else (1, 1)
        super().__init__(system, 1, minimiser)
        self._optimum, self._tracker = optimum, tracker
        objective = system.objective
        self._borrows = not (tracker or objective.batches or isinstance(objective.term, Quadratic | ModuleTerm))
        self.fields += self._borrows

    def blank_block(self, records: int) -> Array:
        block = super().blank_block(records)
        if self._borrows:
            block[1] = np.nan
        return block

    def _further_sums(self, block: Array, means: Array) -> dict[str, Array]:
        objective, sums = self._objective, {}
        if self._tracker:
            sums["tracked"] = _over_agents(block[2:])[0]
        if self._borrows:
            sums["own_gradient"] = own = _over_agents(block[1:])[0]
            if (missing := np.isnan(own[:, 0])).any():
                own[missing] = objective.gradient(block[0].compress(missing, axis=1)).sum(axis=0)
        elif (not self._tracker or objective.batches) and not self._is_lean:
            sums["own_gradient"] = objective.gradient(block[0]).sum(axis=0)
        if objective.held_out:
            sums["held_out"] = objective.held_out.total(means[0])
        return sums

    def _further_columns(
        self, sums: dict[str, Array], means: Array, values: Array, gradients: Array, spreads: Array
    ) -> dict[str, Array]:
        n, tracker, held_out, columns = self._agents, self._tracker, self._objective.held_out, {}
        if "own_gradient" in sums:
            columns["mean_gradient"] = squared_norms(sums["own_gradient"]) / n**2
        elif tracker:
            columns["mean_gradient"] = squared_norms(sums["tracked"] * tracker.preconditioner) / n**2
        if tracker:
            columns["tracker_consensus_error"] = spreads[1]
            columns["tracking_drift"] = np.sqrt(squared_norms(means[1] - tracker.scale / n * sums["tracked"]))
        if held_out:
            columns.update(zip(held_out.columns, sums["held_out"].T, strict=True))
        if self._optimum:
            errors, gap = means[0] - self._optimum.x, values - self._optimum.value
            # Near x* the trapezoid rule gives the gap to many more digits than the difference does.
            trapezoid = np.einsum("pj,pj->p", gradients, errors) / 2
            agree = np.abs(gap - trapezoid) <= CANCELLATION * self._optimum.size
            columns["objective_gap"], columns["distance"] = np.where(agree, trapezoid, gap), squared_norms(errors)
        return columns


def _over_agents(fields: Array) -> Array:
    """The sum over the second axis, as a product, which is several times quicker than `sum`."""
    count, agents, *rest = fields.shape
    if agents == 1:
        return fields[:, 0].copy()
    sums: Array = (np.ones(agents, fields.dtype) @ fields.reshape(count, agents, -1)).reshape(count, *rest)
    return sums
