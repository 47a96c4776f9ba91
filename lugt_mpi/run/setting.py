"""All that a run has before it has a step size. No layer below this one knows the options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lugt_mpi.base.errors import UnsuitedError
from lugt_mpi.config import Config
from lugt_mpi.engine.algorithm import STEP, Recipe
from lugt_mpi.engine.monitor import Minimiser
from lugt_mpi.engine.stopping import Tolerance
from lugt_mpi.engine.system import System
from lugt_mpi.graphs.facts import NetworkFacts
from lugt_mpi.graphs.links import Scenario
from lugt_mpi.methods import LUGT
from lugt_mpi.methods.dgd import LocalDGD
from lugt_mpi.methods.momentum import DSGDMomentum
from lugt_mpi.methods.parameters import Range
from lugt_mpi.network import Group
from lugt_mpi.problems.facts import ProblemFacts
from lugt_mpi.run.budget import takes_samples
from lugt_mpi.tuning.study import Study
from lugt_mpi.tuning.task import Smoothness

if TYPE_CHECKING:
    from lugt_mpi.graphs.topology import Topology

FLOAT32_TOLERANCE = 1e-10  # the square of what gradients with 7 digits can still resolve
STATIONARY = 1e-24  # ‖∇f‖² over the agents' own: below this, their gradients cancel to rounding


@dataclass(frozen=True)
class Setting:
    config: Config
    system: System
    problem: ProblemFacts
    network: NetworkFacts
    topology: Topology | None  # on rank 0
    study: Study
    recipe: Recipe
    ranges: Mapping[str, Range]  # of the parameters that are to be searched
    scenario: Scenario | None = None  # the network that is simulated or emulated
    budget_notes: Sequence[str] = ()

    @property
    def group(self) -> Group:
        return self.system.group

    @property
    def method_name(self) -> str:
        return method_name(self.config.method)

    @property
    def is_lu_gt(self) -> bool:
        return issubclass(self.recipe.method, LUGT)

    @property
    def searches_step(self) -> bool:
        return STEP not in self.recipe.known

    @property
    def runs_free(self) -> bool:
        """Whether real timing decides what each agent hears."""
        return bool(self.recipe.order) and self.config.clock == "real" and self.system.agents == self.group.size > 1

    @property
    def noisy(self) -> bool:
        samples = takes_samples(self.config, self.system, self.problem)
        return (samples and not self.recipe.reduces_variance) or self.problem.noisy

    @property
    def has_floor(self) -> bool:
        """Whether the error settles at a level that rises with the step, through bias or noise."""
        method, averages = self.recipe.method, self.system.layers.gap == 1
        is_gradient_descent = issubclass(method, LocalDGD | DSGDMomentum) and self.recipe.local_steps == 1 and averages
        return (
            self.noisy or self.loses_naively or (method.biased and not is_gradient_descent and self.system.agents > 1)
        )

    @property
    def loses_naively(self) -> bool:
        faults = self.recipe.faults
        return bool(faults and faults.on_loss != "undo" and faults.loss.any())

    @property
    def tol(self) -> float:
        tol = self.config.tol
        return max(tol, FLOAT32_TOLERANCE) if tol and self.problem.single_precision else tol

    @property
    def gradient_size(self) -> float:
        """The mean of ‖∇f_i(x⁰)‖²."""
        return self.problem.initial_stationarity + self.problem.zeta_0 / self.system.agents

    @cached_property
    def minimiser(self) -> Minimiser | None:
        return self.study.minimiser(self.tol) if self.tol else None

    @cached_property
    def tolerance(self) -> Tolerance:
        """A start at the solution has no gradient to be relative to."""
        at_the_start, minimiser, start = self.problem.initial_stationarity, self.minimiser, self.system.objective.start
        stationarity = max(at_the_start, self.problem.usual_stationarity)  # a warm start does not tighten the tolerance
        if minimiser and (np.abs(start - minimiser.x) <= minimiser.allowance).all():
            stationarity = max(stationarity, self.study.stationarity_within(minimiser.allowance))
        elif stationarity < STATIONARY * self.gradient_size:
            stationarity = self.gradient_size
        head_start = stationarity / at_the_start if at_the_start else np.inf
        return Tolerance(self.tol, stationarity, self.gradient_size, self.problem.initial_objective, head_start)

    @property
    def smoothness(self) -> Smoothness:
        if self.recipe.preconditioner is not None:
            return Smoothness(*self.study.rescaled_smoothness)
        return Smoothness(self.problem.smoothness, self.problem.mean_smoothness)

    def preconditioned(self) -> Setting:
        if self.study.diagonal is None:
            raise UnsuitedError(
                "--precondition diagonal would take too many gradients to measure this objective's scales: "
                "rescale its variables yourself, and drop the option"
            )
        return replace(self, recipe=replace(self.recipe, preconditioner=self.study.diagonal))


def method_name(method: object) -> str:
    return method if isinstance(method, str) else getattr(method, "__name__", str(method))
