"""How long a run with minibatches or a schedule lasts, and how often it is measured, unless the options say."""

import math
from dataclasses import replace
from typing import NamedTuple

from lugt_mpi.base.errors import InputError
from lugt_mpi.base.units import counted
from lugt_mpi.config import Config
from lugt_mpi.engine.system import System
from lugt_mpi.problems.facts import ProblemFacts
lazy from lugt_mpi.tuning.on_problem import stand_in_budget

EPOCHS = 20  # what papers give a small network
MODULE_STEPS = 1000  # at least, since an epoch of few rows is a few steps
MONITOR_SHARE = 0.1  # of the method's own work
FEWEST_RECORDS = 10  # for a curve. A module's run does without: its records are what costs
FORWARD = 0.4  # of a gradient
OWN_BATCHES_IN_A_PASS = 10  # a guess, for an objective that brings its own data
CALL_ENTRIES = 50_000  # of A: NumPy's calls for one batch take as long as reading so many


class Budget(NamedTuple):
    config: Config  # with the rounds and the records settled
    notes: list[str]  # for the summary


def settle_budget(config: Config, system: System, problem: ProblemFacts, local_steps: int) -> Budget:
    batch = system.effort.gradient
    # SVRG takes two batches, or with a chance of one batch's share a full gradient.
    batches_in_a_round = local_steps * (3 - 2 * batch if config.variance_reduction else 1)
    epochs_in_a_round = batches_in_a_round * batch
    knows_epochs = problem.rows is not None or not config.batch_size
    rounds, notes, how = config.rounds, [], ""
    if isinstance(config.epochs, float):
        if not knows_epochs:
            raise InputError("--epochs needs to know the rows: give your objective --data, or give --rounds")
        rounds = _rounds_for(config.epochs, epochs_in_a_round)
    elif rounds is None and config.epochs is None and _needs_budget(config, system, problem):
        least = MODULE_STEPS / local_steps if problem.model_digest else stand_in_budget(system.layers.gap)
        rounds = max(math.ceil(least), _rounds_for(EPOCHS, epochs_in_a_round) if knows_epochs else 0)
        how = ", as neither --rounds nor --epochs is given"
    if rounds is None and config.tol and config.schedule == "cosine":
        raise InputError("--schedule cosine needs to know when the run ends: give --rounds, or --epochs a number")
    if rounds is not None and config.rounds is None:
        epochs = f", or {rounds * epochs_in_a_round:,.4g} epochs" * knows_epochs
        notes.append(f"{counted(rounds, 'round')}{epochs}{how}")

    every = config.record_every or 1
    if config.record_every is None and not config.every_iteration:
        every = math.ceil(_steps_in_a_record(system, problem) / (MONITOR_SHARE * batches_in_a_round))
        if rounds is not None and not problem.model_digest:
            every = max(1, min(every, rounds // FEWEST_RECORDS))
        notes += [f"measured every {every:,} rounds, to keep the monitor cheap (--record-every)"] * (every > 1)
    # No reference solution is known for a module, so its run cannot be found to have converged.
    tol = 0.0 if problem.model_digest and rounds is not None and not config.is_set("tol") else config.tol
    return Budget(replace(config, rounds=rounds, epochs=None, record_every=every, tol=tol), notes)


def takes_samples(config: Config, system: System, problem: ProblemFacts) -> bool:
    """Batches that hold all the rows have no noise, though a module's dropout still does."""
    return bool(config.batch_size and (problem.rows is None or system.effort.gradient < 1 or problem.model_digest))


def _rounds_for(epochs: float, epochs_in_a_round: float) -> int:
    return max(1, math.ceil(round(epochs / epochs_in_a_round, 9)))


def _needs_budget(config: Config, system: System, problem: ProblemFacts) -> bool:
    """Noise keeps a run from its tolerance, and a schedule is searched for a given length. --tol 0 has a budget."""
    noisy = takes_samples(config, system, problem) and not config.variance_reduction
    return bool(problem.model_digest or (config.tol and (noisy or config.schedule != "constant")))


def _steps_in_a_record(system: System, problem: ProblemFacts) -> float:
    """By counts and never by a clock, so that the same options always give the same history."""
    if problem.rows is None:
        return (2 + FORWARD) * OWN_BATCHES_IN_A_PASS
    batch, tested = system.effort.gradient, FORWARD * problem.test_rows / problem.rows
    if problem.monitored_rows:
        return (problem.monitored_rows / problem.rows + tested) / batch
    if problem.entries_per_gradient:  # a block of records shares one reading of A, which makes each half as dear
        return (2 + tested) / 2 / (batch + CALL_ENTRIES / problem.entries_per_gradient)
    return (2 + FORWARD + tested) / batch
