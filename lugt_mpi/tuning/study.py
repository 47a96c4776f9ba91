"""All that is worked out about one problem, once, for every run on it. All ranks make each call together."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from lugt_mpi.base.arrays import Array, squared_norms
from lugt_mpi.engine.monitor import Minimiser
from lugt_mpi.engine.system import System
from lugt_mpi.network import Group
from lugt_mpi.problems.facts import ProblemFacts
from lugt_mpi.problems.objective import BuiltInTerm, Objective
from lugt_mpi.problems.proximal import Shrinkage
from lugt_mpi.results.record import Finding, ReferenceFacts
from lugt_mpi.tuning import scaling
from lugt_mpi.tuning.minimising import EVEN_SCALES, Solution
from lugt_mpi.tuning.model import Model, Size, agents_smoothness, build_model, find_basis
from lugt_mpi.tuning.pooled import Budget, Nature, Pooled, on_pooled
from lugt_mpi.tuning.reference import (
    FEWEST_GRADIENTS,
    Reference,
    find_nearest,
    find_reference,
    gradient_budget,
    minimiser_of,
)

WORTH_TRYING = 100  # with fewer gradients than this, no minimiser of more variables than this is confirmed


def budget_for(objective: Objective, facts: ProblemFacts, agents: int, run_gradients: float) -> float:
    numbers, built_in = _numbers(objective, facts, agents), isinstance(objective.term, BuiltInTerm)
    return 0 if facts.noisy else gradient_budget(run_gradients, numbers, facts.dim, built_in)


def _numbers(objective: Objective, facts: ProblemFacts, agents: int) -> int:
    per_variable = facts.dim if isinstance(objective.term, BuiltInTerm) else 1
    return facts.entries_per_gradient or agents * facts.dim * per_variable


def study_of(
    group: Group, objective: Objective, facts: ProblemFacts, agents: int, budget: float, sought: bool
) -> Study:
    if isinstance(objective.term, BuiltInTerm):
        # It curves most at 0, and from a warm start, where it may be flat, its scales would be misjudged.
        objective = replace(objective, start=np.zeros_like(objective.start))
    nature = Nature(facts.mean_smoothness, _numbers(objective, facts, agents), facts.single_precision)
    unsought: Finding | None = None
    if not sought or facts.noisy:
        unsought = "not sought"
    elif budget < WORTH_TRYING and facts.dim > WORTH_TRYING:
        unsought = "too dear"
    return Study(group, objective, agents, nature, budget, unsought)


class Study:
    def __init__(
        self, group: Group, objective: Objective, agents: int, nature: Nature, budget: float, unsought: Finding | None
    ):
        """`budget` is in gradients of each agent. `unsought` says why only the scales are measured, if that is so."""
        self._group, self._objective, self._agents = group, objective, agents
        self._nature, self._budget, self._unsought = nature, budget, unsought
        self._models: dict[tuple[bool, Size | None], Model] = {}
        self.listener: Callable[[int], None] = lambda gradients: None
        self.seconds = 0.0  # in all that has been worked out so far

    @cached_property
    def reference(self) -> Reference:
        return self._measure(lambda pooled: find_reference(pooled, not self._unsought), self._budget)

    @property
    def solution(self) -> Solution | None:
        return None if self._unsought else self.reference.solution

    @property
    def facts(self) -> ReferenceFacts:
        return ReferenceFacts(self._unsought) if self._unsought else self.reference.facts

    @cached_property
    def diagonal(self) -> Array | None:
        """Of the Hessian; None if finding it would cost too much."""
        diagonal = scaling.diagonal_of(self.reference, isinstance(self._objective.term, BuiltInTerm))
        return None if diagonal is None else diagonal + self._ball_weight

    @cached_property
    def _ball_weight(self) -> float:
        ball, solution = self._objective.proximal, self.solution
        if not (solution and isinstance(ball, Shrinkage) and math.isfinite(ball.radius)):
            return 0.0
        return self._measure(lambda pooled: ball.multiplier(solution.x, pooled.value_and_gradient(solution.x)[1]))

    @cached_property
    def _as_felt(self) -> Objective:
        """The smooth objective that a run near the solution behaves as if it had."""
        if not self._ball_weight:
            return self._objective
        assert isinstance(self._objective.proximal, Shrinkage)
        rest = Shrinkage(self._objective.proximal.l1)
        return replace(self._objective.with_l2(self._ball_weight), proximal=rest)

    @property
    def spread(self) -> float:
        return 1.0 if self.diagonal is None else float(self.diagonal.max() / self.diagonal.min())

    @cached_property
    def needs_rescaling(self) -> bool:
        if (diagonal := self.diagonal) is None or self.spread <= EVEN_SCALES:
            return False
        if self.spread >= scaling.UNEVEN_SCALES or not self.solution:
            return self.spread >= scaling.UNEVEN_SCALES
        return self._measure(lambda pooled: scaling.rescaling_gains(pooled, self.reference, diagonal), as_felt=True)

    @cached_property
    def rescaled_smoothness(self) -> tuple[float, float]:
        """The largest and the mean of the agents' L at the start. With a unit diagonal, none is taken below 1."""
        assert self.diagonal is not None
        start, scale, nudges = self._objective.start.astype(float), np.sqrt(self.diagonal), self.reference.start_nudges
        each = np.maximum(self._measure(lambda pooled: agents_smoothness(pooled, start, scale, nudges)), 1)
        return float(each.max()), float(each.mean())

    def minimiser(self, tol: float) -> Minimiser | None:
        return minimiser_of(self.solution, tol) if self.solution else None

    def stationarity_within(self, allowance: Array) -> float:
        """About ‖∇f‖² at that distance from the solution."""
        roots = self.reference.roots
        return float(squared_norms((self._nature.smoothness if roots is None else roots**2) * allowance))

    @property
    def numbers(self) -> int:
        return self._nature.numbers

    def model(self, system: System, preconditioned: bool, reduced: Size | None) -> Model:
        if (key := (preconditioned, reduced)) not in self._models:
            reference, diagonal = self.reference, self.diagonal if preconditioned else None
            basis = (
                self._measure(lambda pooled: find_basis(pooled, reference, diagonal, reduced), as_felt=True)
                if reduced
                else None
            )
            began = time.perf_counter()
            self._models[key] = build_model(replace(system, objective=self._as_felt), reference, diagonal, basis)
            self.seconds += time.perf_counter() - began
        return self._models[key]

    def nearest(self, x: Array) -> tuple[Finding, Solution | None]:
        return self._measure(lambda pooled: find_nearest(pooled, x), max(self._budget, FEWEST_GRADIENTS))

    def on_pooled[T](self, work: Callable[[Pooled], T], budget: float = math.inf, as_felt: bool = False) -> T:
        objective = self._as_felt if as_felt else self._objective
        return on_pooled(self._group, objective, self._agents, self._nature, work, Budget(budget, self.listener))

    def _measure[T](self, work: Callable[[Pooled], T], budget: float = math.inf, as_felt: bool = False) -> T:
        began = time.perf_counter()
        found = self.on_pooled(work, budget, as_felt)
        self.seconds += time.perf_counter() - began
        return found
