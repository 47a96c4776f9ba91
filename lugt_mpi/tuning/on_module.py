"""The search for a PyTorch module: short runs of one candidate each, judged by the loss.

Side by side they would save no work, and each would need the memory of a run.
"""

import math
from dataclasses import dataclass

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.compiled.switch import Jit
from lugt_mpi.tuning.race import Race, SearchHost, Track
from lugt_mpi.tuning.rules import NEVER, Curves, Rules, Standing
from lugt_mpi.tuning.search import tuning_of
from lugt_mpi.tuning.task import Found, Task

HIGHEST, LOWEST = 1.0, 0.01  # SGD's usual steps. The curvature at the start says little, but it can widen this range
COARSE, FINE = 10**0.5, 2.0  # between steps
SHORT, LONG = 1 / 8, 1 / 2  # of the run's rounds
FEWEST_STEPS = 40  # in a race, unless the run has fewer; a network takes about this long to leave its first plateau
STAND_IN_STEPS = 1000  # for a run that has no budget
MOST_MOVES = 5  # from a start near a minimum, a smaller step is always a little better
RECORDS = 4  # in a race
SHARES = (0.15, 0.85)  # of a parameter's range, which are tried beside its middle


@dataclass(frozen=True)
class Alone:
    """Rules for one candidate, which runs until it diverges or the race ends."""

    horizon: int
    rounds_after: int
    records_per_doubling = 0

    @property
    def stride(self) -> int:
        return math.ceil(self.horizon / RECORDS)

    def next_lap(self, lap: int) -> int:
        return min(self.horizon, lap + self.stride)

    def for_heats(self) -> Rules:
        return self

    def judge(self, curves: Curves, candidates: Array) -> tuple[Standing, list[int]]:
        """By the last two records, since one can fall on a spike, or just before it."""
        diverged = bool(curves.diverged()[0])
        loss = NEVER if diverged else float(curves.between(curves.objective, 0.7, 1).mean())
        return Standing(NEVER, loss, candidates[0].tolist()), [] if diverged else [0]


class Trials:
    """Races that the host's notes already hold are not run again, which is how a search resumes."""

    def __init__(self, task: Task, jit: Jit, host: SearchHost) -> None:
        self._task, self._jit, self._host = task, jit, host
        self._losses: dict[tuple[float, ...], float] = {}

    def best(self, candidates: list[dict[str, float]], rules: Alone) -> dict[str, float]:
        """Of equals, the first."""
        rounded = [{name: float(f"{value:.3g}") for name, value in each.items()} for each in candidates]
        return min(rounded, key=lambda each: self._loss(each, rules))

    def climb(self, best: dict[str, float], ratio: float, rules: Alone) -> dict[str, float]:
        """Move the step by this factor for as long as that is better, or is on the way down from divergence."""
        for _ in range(MOST_MOVES):
            moved = self.best([best, best | {STEP: best[STEP] * ratio}], rules)
            if ratio < 1 and self._loss(moved, rules) >= NEVER:
                moved = self.best([best | {STEP: best[STEP] * ratio}], rules)
            if moved == best:
                break
            best = moved
        return best

    def _loss(self, candidate: dict[str, float], rules: Alone) -> float:
        task, finished = self._task, self._host.search.finished
        values = [candidate[name] for name in task.names]
        if (key := (rules.horizon, *values)) not in self._losses:
            if len(self._losses) == len(finished):
                tolerance = task.tolerance._replace(tol=task.target)
                track = Track(task.system, task.recipe, task.names, tolerance, None, self._jit, rules.stride)
                finished.append(Race(track, rules, np.array([values]), self._host).run())
            self._losses[key] = finished[len(self._losses)].winner.score
        return self._losses[key]


def search_module(task: Task, jit: Jit, host: SearchHost) -> Found:
    local_steps, trials = task.recipe.local_steps, Trials(task, jit, host)
    rounds = max(1, math.ceil(STAND_IN_STEPS / local_steps) if task.rounds is None else task.rounds)
    first, second = (min(rounds, math.ceil(max(share * rounds, FEWEST_STEPS / local_steps))) for share in (SHORT, LONG))
    short, long = Alone(first, 2 * first + 3 * second), Alone(second, second)

    best = {name: float(bounds.at(np.array(0.5))) for name, bounds in task.ranges.items()}
    if STEP in task.names:
        steps = _ladder(task)
        best = trials.best([best | {STEP: step} for step in steps], short)
        if best[STEP] < 1.1 * steps[0] or best[STEP] > steps[-1] / 1.1:
            best = trials.climb(best, 1 / COARSE if best[STEP] < 1.1 * steps[0] else COARSE, short)
    for name, bounds in task.ranges.items():
        best = trials.best([best, *(best | {name: value} for value in bounds.at(np.array(SHARES)).tolist())], short)
    if STEP in task.names:  # with noise the best step falls as the budget grows, so look below first
        lower = trials.climb(best, 1 / FINE, long)
        best = trials.climb(best, FINE, long) if lower == best else lower
    return Found(best, tuning_of(host.search))


def _ladder(task: Task) -> list[float]:
    """In rising order. It reaches 1/L, since above that a network may die, and all dead ones have the same loss."""
    lowest = min(LOWEST, 1 / task.smoothness.largest)
    return [HIGHEST / COARSE**power for power in range(round(math.log(HIGHEST / lowest, COARSE)), -1, -1)]
