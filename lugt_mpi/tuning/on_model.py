"""The search on a model: candidates race until the first meets the tolerance."""

import math
from dataclasses import replace

import numpy as np

from lugt_mpi.base.arrays import squared_norms
from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.compiled.switch import Jit
from lugt_mpi.engine.stopping import Tolerance
from lugt_mpi.engine.system import System
from lugt_mpi.methods import METHODS
from lugt_mpi.problems.objective import BuiltInTerm
from lugt_mpi.tuning.forecast import Flow
from lugt_mpi.tuning.model import Model
from lugt_mpi.tuning.race import Outcome, SearchHost, Track
from lugt_mpi.tuning.reference import weight_accuracy
from lugt_mpi.tuning.rules import NEVER, ToTolerance
from lugt_mpi.tuning.search import Grid, Search, Steps, tuning_of
from lugt_mpi.tuning.task import Found, Task, safe_step

# In this many rounds, and times 1/(1 − λ), a step within a few percent of instability has shown its rate.
LONGEST_RACE, LONGEST_RACE_BY_GAP = 1500, 50
RACE_WITH_MOMENTUM = 3  # times as long, as for any method of a user: slow swings hide its rate
RACE_TO_A_FLOOR = 500  # rounds, after which a biased method's error is compared
SETTLING = 25  # times 1/(1 − λ) rounds; until then the graph's slow modes can hide beneath the others
SETTLING_WITH_MOMENTUM = 500  # rounds; with much of it the error swings and rises for long, and then wins
SLOWEST_ENTRANT = 16  # times the rounds to hope for; smaller steps are raced only if the smallest wins

AROUND_LIKELY = 16  # the first race goes this far below the step that a method expects
FINE, FINEST = 2 ** (1 / 10), 1.012  # between neighbouring steps, after a race with a factor of 2
CHEAP_RACE = 5e7  # multiplications for one candidate; past this, two races of 5 cost less than one of 19
SHORT_RUN = 120  # rounds. Such runs have a sharp optimum, and a third race costs them little
WITH_PARAMETERS = (Grid(1.3, 2, 2, 1 / 14, 2), Grid(1.1, 2, 2, 1 / 40, 2), Grid(1.04, 2, 2, 1 / 100, 2))
# The best step often lies just short of instability. A reduced model lacks some stiff directions, and a curved problem
# may be stiffer on the way to its solution, so each of these takes a little off.
REDUCED_MARGIN, CURVED_MARGIN = 0.96, 0.96
FAR_FROM_UNSTABLE = 1.6  # if a step this much larger is still stable, no margin is needed


class ModelSearch:
    def __init__(self, task: Task, model: Model, system: System, jit: Jit, host: SearchHost) -> None:
        """`system` holds the model's agents, on the ranks that race."""
        self._task, self._model, self._system, self._jit, self._host = task, model, system, jit, host
        self._flow = Flow(task, model)
        method = task.recipe.method
        goes_by_rate = method in METHODS.values() and not task.has_floor
        self._is_plain = goes_by_rate and not method.accelerated
        longest = RACE_TO_A_FLOOR if task.has_floor else max(LONGEST_RACE, LONGEST_RACE_BY_GAP / system.layers.gap)
        longest *= 1 if self._is_plain or task.has_floor or method.second_order else RACE_WITH_MOMENTUM
        ends_sooner = task.rounds is not None and task.rounds <= longest
        self._horizon = max(2, int(task.rounds or 0) if ends_sooner else int(longest))
        self._descent = self._is_plain * self._flow.rounds_at(1) if goes_by_rate and not ends_sooner else None
        lowest = safe_step(system.layers.gap, task.recipe.local_steps, model.largest_smoothness)
        if not task.has_floor:
            lowest = max(lowest, self._flow.step_for(SLOWEST_ENTRANT * self._flow.hoped_for))
        steps = Steps(min(lowest, 1 / model.smoothness), model.smoothness, task.largest_step_on_a_model)
        if likely := method.likely_step(task.recipe.constants):
            steps = Steps(likely / AROUND_LIKELY, 2 / likely, math.inf)
        self._search = Search(self._track(), host, steps, task.ranges)

    def find(self) -> Found:
        task, model, flow = self._task, self._model, self._flow
        self._compile_if_the_run_will(flow.fewest_rounds)
        best = self._search.from_scratch(2, self._rules(trailing=1, races_after=2))
        self._compile_if_the_run_will(self._expected_rounds(best))
        best = self._refine_parameters(best) if task.ranges else self._refine_step(best)

        values = dict(zip(task.names, best.winner.values, strict=True))
        if STEP in values and self._host.search.largest_stable < FAR_FROM_UNSTABLE * values[STEP]:
            margin = (REDUCED_MARGIN if model.is_reduced else 1) * (CURVED_MARGIN if model.is_curved else 1)
            values[STEP] = float(f"{margin * values[STEP]:.3g}")
        tuning = replace(tuning_of(self._host.search), on_model=True)
        if not task.recipe.method.accelerated:
            tuning.step_sum, tuning.rounds_with_exact_average = flow.step_sum, flow.rounds_with_exact_average
        if task.tolerance.tol and not task.has_floor:
            tuning.expected_rounds = self._expected_rounds(best)
        if self._system.group.size == 1:
            tuning.exchanges = 0
        return Found(values, tuning)

    def _refine_step(self, best: Outcome) -> Outcome:
        task, system = self._task, self._system
        power = 3 if task.recipe.method.second_order else 2
        work = best.rounds * task.recipe.local_steps * system.agents * system.objective.term.dim**power
        for ratio, reach in [(FINE, 9)] if work < CHEAP_RACE else [(FINE**3.3, 2), (FINE, 2)]:
            below = reach
            if self._is_plain:
                slowest_useful = self._flow.step_for(self._expected_rounds(best))
                below = int(np.clip(math.log(best.winner.values[0] / slowest_useful, ratio) + 1, 0, reach))
            best = self._search.near(best, Grid(ratio, below, reach), self._rules(reach, 0, best.winner.arrival))
        if best.winner.arrival < SHORT_RUN:
            return self._search.climb(best, Grid(FINEST, 5, 5), self._rules(5, 0))
        return best

    def _refine_parameters(self, best: Outcome) -> Outcome:
        for done, grid in enumerate(WITH_PARAMETERS, start=1):
            best = self._search.climb(best, grid, self._rules(0, len(WITH_PARAMETERS) - done))
        return best

    def _rules(self, trailing: int, races_after: int, to_beat: float = NEVER) -> ToTolerance:
        task = self._task
        horizon = int(min(self._horizon, to_beat + 1))
        settling = math.inf if task.has_floor else SETTLING / task.system.layers.gap
        if not self._is_plain:
            settling = max(settling, SETTLING_WITH_MOMENTUM)
        return ToTolerance(horizon, races_after * horizon, settling, None if task.ranges else trailing, self._descent)

    def _expected_rounds(self, best: Outcome) -> float:
        if best.winner.arrival < NEVER:
            return best.winner.arrival
        return self._flow.rounds_from(best) if self._descent is None else best.winner.score

    def _compile_if_the_run_will(self, rounds: float) -> None:
        """Numba's import is then paid anyway."""
        task = self._task
        if isinstance(task.system.objective.term, BuiltInTerm) and not task.has_floor:
            rounds = rounds if task.rounds is None else min(rounds, task.rounds)
            is_wrapped = bool(task.recipe.compression or task.recipe.faults)
            self._jit.used |= self._jit.pays(task.system, task.recipe.local_steps, 1, rounds, is_wrapped)

    def _track(self) -> Track:
        task, model, system = self._task, self._model, self._system
        gradients = system.objective.gradient(system.objective.starting_points(1))[:, 0]
        (value,), _ = system.objective.total(model.start[None])
        means = np.append(gradients.sum(axis=0), [squared_norms(gradients).sum(), value]) / system.agents
        system.group.sum(means)
        minimiser = model.minimiser(weight_accuracy(task.target))
        begins_there = (np.abs(model.start - minimiser.x) <= minimiser.allowance).all()
        head_start, tol = task.tolerance.head_start, task.tolerance.tol
        is_done = math.isinf(head_start) or (begins_there and (not tol or head_start * tol >= 1))
        stationarity = math.inf if is_done else head_start * float(squared_norms(means[:-2]))
        recipe = replace(task.recipe, preconditioner=model.preconditioner)
        return Track(
            system, recipe, task.names, Tolerance(task.target, stationarity, *means[-2:]), minimiser, self._jit
        )
