"""The search where no model can serve: successive halving on the problem itself, within the run's own budget."""

import itertools
from dataclasses import replace

from lugt_mpi.engine.compiled.switch import Jit
from lugt_mpi.problems.module_term import ModuleTerm
from lugt_mpi.problems.objective import BuiltInTerm
from lugt_mpi.tuning.on_module import search_module
from lugt_mpi.tuning.race import SearchHost, Track
from lugt_mpi.tuning.rules import NEVER, ByLoss, on_record
from lugt_mpi.tuning.search import Grid, Search, Steps, tuning_of
from lugt_mpi.tuning.task import Found, Task, safe_step

STAND_IN_BUDGET, STAND_IN_BY_GAP = 1000, 40  # rounds, and times 1/(1 − λ), for a run that has no budget
LAPS = (1 / 8, 1 / 4, 1 / 2, 1)  # of the run's rounds, after a coarse race of half the first
LAP_COST = 0.45  # of the run's, so that all the laps stay below twice that
SHORT_BUDGET = 300  # rounds; in a longer run the best step lies further below the coarse race's
MONITOR_GRADIENTS = 1.5  # what a run's monitor adds to a round, in full gradients
# A candidate's round, beside that of a run with minibatches, whose monitor takes full gradients.
# The candidates of a built-in problem share their batch.
BUILT_IN_BATCH_COST, OWN_BATCH_COST = 0.2, 0.4
DEAR_RECORD = 1e7  # numbers in a full gradient; from here on, frequent records would cost more than the race
SCHEDULED_GRID = Grid(1.7, below=4, above=2, share=1 / 14, shares=1)


def search_problem(task: Task, jit: Jit, host: SearchHost) -> Found:
    system, recipe, gap = task.system, task.recipe, task.system.layers.gap
    if isinstance(system.objective.term, ModuleTerm):
        return search_module(task, jit, host)
    track = Track(system, recipe, task.names, task.tolerance._replace(tol=task.target), None, jit)
    steps = Steps(safe_step(gap, recipe.local_steps, task.smoothness.largest), task.smoothness.mean, task.largest_step)
    search, fine = Search(track, host, steps, task.ranges), _laps(task)
    coarse = replace(fine, laps=(max(2, fine.laps[0] // 2),), places=(), rounds_after=fine.horizon)
    rough = search.from_scratch(3, coarse)
    if recipe.decay:  # a step that trails while it is still large may win once it has fallen, so none drops out
        whole = replace(fine, laps=(on_record(max(2, _budget(task)), fine.records_per_doubling),), places=())
        best = search.near(rough, SCHEDULED_GRID, whole).winner
    else:
        best = search.near(rough, _fine_grid(task), fine).winner

    tuning = tuning_of(host.search)
    if best.arrival < NEVER and task.tolerance.tol and not task.has_floor:
        tuning.expected_rounds = best.arrival
    return Found(dict(zip(task.names, best.values, strict=True)), tuning)


def stand_in_budget(gap: float) -> float:
    return max(STAND_IN_BUDGET, STAND_IN_BY_GAP / gap)


def _budget(task: Task) -> float:
    return stand_in_budget(task.system.layers.gap) if task.rounds is None else task.rounds


def _laps(task: Task) -> ByLoss:
    """Each has places for as many candidates as its share of the cost pays for."""
    budget = _budget(task)
    # For each doubling of the rounds. Noise needs a mean over several.
    records = 16 if task.noisy and task.numbers < DEAR_RECORD else 4
    laps = sorted({on_record(max(2, share * budget), records) for share in LAPS})
    places = (int(LAP_COST * budget / _round_cost(task) / (end - start)) for start, end in itertools.pairwise(laps))
    worth_running = tuple(itertools.takewhile(lambda count: count > 1, places))
    return ByLoss(tuple(laps[: len(worth_running) + 1]), worth_running, 0, task.noisy, records)


def _round_cost(task: Task) -> float:
    objective, local_steps = task.system.objective, task.recipe.local_steps
    if not objective.batches:
        return local_steps / (local_steps + MONITOR_GRADIENTS)
    return BUILT_IN_BATCH_COST if isinstance(objective.term, BuiltInTerm) else OWN_BATCH_COST


def _fine_grid(task: Task) -> Grid:
    """With noise the best step falls as the budget grows, so the short race has found too large a one."""
    if not task.system.objective.batches:
        ratio, below, above = 1.45, 2, 2
    elif not task.noisy:  # the variance is reduced, but not yet in the short race
        ratio, below, above = 1.33, 3, 4
    elif _round_cost(task) == BUILT_IN_BATCH_COST:
        ratio, below, above = 1.33, 8 if task.rounds is not None and task.rounds <= SHORT_BUDGET else 12, 1
    else:
        ratio, below, above = 1.5, 6, 1
    return Grid(ratio, below, above, share=1 / 14, shares=1)
