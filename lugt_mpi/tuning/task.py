"""What a search is asked for, and what it gives back."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from lugt_mpi.engine.algorithm import STEP, Recipe
from lugt_mpi.engine.stopping import Tolerance
from lugt_mpi.engine.system import System
from lugt_mpi.methods.parameters import Range
from lugt_mpi.problems.objective import BuiltInTerm
from lugt_mpi.results.record import Tuning

DEFAULT_TARGET, LOWEST_TARGET = 1e-16, 1e-24  # for a run with no tolerance; and what rounding lets a race reach
# Times 1/L at the start. Far larger steps leap to where a loss is flat, and only an l2 regularizer pulls them back.
LARGEST_STEP, LARGEST_WITH_L2 = 30, 100


class Smoothness(NamedTuple):
    """Of the agents' L at the start, as the method sees it."""

    largest: float
    mean: float


@dataclass(frozen=True)
class Task:
    system: System
    recipe: Recipe
    ranges: Mapping[str, Range]
    tolerance: Tolerance
    rounds: int | None  # the run's budget, if it has one
    smoothness: Smoothness
    noisy: bool
    has_floor: bool
    numbers: int  # that a full gradient of all the agents reads

    @property
    def names(self) -> tuple[str, ...]:
        return (*[STEP] * (STEP not in self.recipe.known), *self.ranges)

    @property
    def target(self) -> float:
        return max(self.tolerance.tol or DEFAULT_TARGET, LOWEST_TARGET)

    @property
    def largest_step(self) -> float:
        return (
            LARGEST_WITH_L2 if self.system.objective.regularizer.name == "l2" else LARGEST_STEP
        ) / self.smoothness.mean

    @property
    def largest_step_on_a_model(self) -> float:
        """A classifier's slopes are bounded, so l2 soon undoes any leap, and only the solution's curvature counts."""
        objective = self.system.objective
        is_pulled_back = objective.regularizer.name == "l2" and objective.rho > 0
        return math.inf if is_pulled_back and isinstance(objective.term, BuiltInTerm) else self.largest_step


class Found(NamedTuple):
    values: dict[str, float]
    tuning: Tuning


def safe_step(gap: float, local_steps: int, smoothness: float) -> float:
    """A rule of thumb that fits the paper's Table I."""
    return gap / (2 * local_steps * smoothness)
