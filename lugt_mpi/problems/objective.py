"""f_i = a data term + the regularizer, for all the agents of one rank."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.problems.formulas import Regularizer
from lugt_mpi.problems.own import Fault, OwnObjective
from lugt_mpi.problems.proximal import Proximal


class DataTerm(Protocol):
    agents: int
    dim: int

    def gradient(self, x: Array) -> Array:
        """A new array with each agent's gradient at each of its own points: (agents, points, dim)."""

    def total(self, points: Array) -> tuple[Array, Array]:
        """Values and gradients at (points, dim), summed over the agents."""


@runtime_checkable
class BuiltInTerm(DataTerm, Protocol):
    """A convex term whose second derivatives are known exactly."""

    def smoothness(self) -> Array:
        """Each agent's L."""

    def hessian_times(self, x: Array, directions: Array) -> Array:
        """Each agent's Hessian at the one point x, times each of its own directions: (agents, points, dim)."""

    def hessians_at(self, x: Array) -> Array:
        """A new array with each agent's at its own point: from (agents, 1, dim) to (agents, dim, dim)."""

    def hessian_diagonal(self, x: Array) -> Array:
        """Summed over the agents."""


class Batches(Protocol):
    def gradient(self, x: Array, draw: int) -> Array:
        """As for the data term, but from the minibatch with this number."""


class HeldOut(Protocol):
    columns: tuple[str, ...]

    def total(self, points: Array) -> Array:
        """This rank's part of each column at each point: (points, columns)."""


@dataclass(frozen=True)
class Objective:
    term: DataTerm
    regularizer: Regularizer
    rho: float
    start: Array  # x⁰, the same for all agents. The method's state has its dtype
    batches: Batches | None = None
    held_out: HeldOut | None = None
    proximal: Proximal | None = None  # r, which only `composite` includes
    mapping_step: float = 1.0  # 1/L

    def gradient(self, x: Array, draw: int | None = None) -> Array:
        """With `draw`, the method's gradient: from a minibatch if there are any. Without, the full one."""
        gradient = self.batches.gradient(x, draw) if self.batches and draw is not None else self.term.gradient(x)
        if self.rho:
            gradient += self.regularizer.slope(x, self.rho)
        return gradient

    def total(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.term.total(points)
        if weight := self.rho * self.term.agents:
            values += weight * self.regularizer.value(points).sum(axis=-1)
            gradients += self.regularizer.slope(points, weight)
        return values, gradients

    def composite(self, points: Array, values: Array, gradients: Array) -> tuple[Array, Array]:
        """From f and ∇f to f + r and the gradient mapping, which vanishes at a minimiser as ∇f does without r."""
        if not self.proximal:
            return values, gradients
        moved = self.proximal.prox(points - self.mapping_step * gradients, self.mapping_step)
        return values + self.proximal.value(points), (points - moved) / self.mapping_step

    def with_l2(self, weight: float) -> Objective:
        rho, (name, value, slope, bend, curvature, _) = self.rho, self.regularizer
        both = Regularizer(
            name,
            lambda x: rho * value(x) + weight * x * x / 2,
            lambda x, times: slope(x, times * rho) + times * weight * x,
            lambda x: rho * bend(x) + weight,
            rho * curvature + weight,
        )
        return replace(self, regularizer=both, rho=1.0)

    def starting_points(self, points: int) -> Array:
        return np.tile(self.start, (self.term.agents, points, 1))

    def take_fault(self) -> Fault | None:
        """The first since this was last asked."""
        return self.term.take_fault() if isinstance(self.term, OwnObjective) else None

    def probing(self) -> AbstractContextManager[None]:
        """For evaluating at points that no run would visit, where a user's objective need not be defined."""
        return self.term.probing() if isinstance(self.term, OwnObjective) else nullcontext()
