"""How long a gradient's worth of the method's work takes each agent, alone on a machine like this one."""

import copy
import resource
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.engine.compiled.switch import compiled
from lugt_mpi.engine.profile import NO_RECORDS
from lugt_mpi.engine.schedule import LOCAL, RECORD, Schedule
from lugt_mpi.engine.stepper import ArrayStepper, Stepper
from lugt_mpi.network import Group
from lugt_mpi.network.layers import Layers
from lugt_mpi.network.wires import Wires
from lugt_mpi.problems.alone import alone, entries_read
from lugt_mpi.problems.objective import Objective

SAMPLES, GRADIENT_SAMPLES = 7, 3  # their median is taken
COMPILED_SECONDS = 1e-3  # of a sample, so that the call into the kernel does not count
MOST_LOCAL_STEPS = 50  # in a sample's round; beside so many, the communicating step hardly counts
ALIKE = 0.8  # if the least work is this share of the most, times are taken to be in proportion to it


def measure_steps(arrays: ArrayStepper, schedule: Schedule, is_compiled: bool) -> Array:
    """Seconds, for all the agents and on all the ranks.

    The agents with the most and the least to read run the method, and the others lie on the line between them.
    """
    system, group = arrays.system, arrays.system.group
    with np.errstate(all="ignore"):
        sizes, own = np.zeros(system.agents), entries_read(system.objective)
        if own is None:
            own = np.array([_gradient_seconds(alone(system.objective, index)) for index in range(len(system.own))])
        sizes[system.own.start : system.own.stop] = own
        group.sum(sizes)
        most, least = int(sizes.argmax()), int(np.where(sizes > 0, sizes, np.inf).argmin())
        chosen = [most] if sizes[least] >= ALIKE * sizes[most] else [least, most]

        def measure(agent: int) -> float:
            return _step_seconds(arrays, schedule, agent, is_compiled) if agent in system.own else 0.0

        # In turn, while the other ranks sleep.
        seconds = [group.combine(measure(agent), max) for agent in chosen]
    if len(chosen) == 1:
        return np.asarray(seconds[0] * (sizes / sizes[most] if sizes[most] else 1 + sizes))
    return np.asarray(np.interp(sizes, sizes[chosen], [min(seconds), seconds[1]]))


def measure_rank_steps(arrays: ArrayStepper, schedule: Schedule, is_compiled: bool) -> Array:
    """Seconds for each rank, which steps all its agents together but hears from no other."""
    system, group = arrays.system, arrays.system.group
    layers, seconds = copy.copy(system.layers), np.zeros(group.size)
    layers.each = [layer._replace(neighbours=None) for layer in layers.each]
    with np.errstate(all="ignore"):
        seconds[group.rank] = _apart(arrays, system.objective, layers, schedule, is_compiled)
    group.sum(seconds)
    return seconds


def undisturbed_seconds(work: Callable[[], object]) -> float:
    """Processor time, which other processes do not add to. Work that sleeps, or has threads, takes its real time."""
    naps = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
    began, used = time.perf_counter(), time.process_time()
    work()
    used, taken = time.process_time() - used, time.perf_counter() - began
    return taken if resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw > naps else min(taken, used)


def _gradient_seconds(objective: Objective) -> float:
    gradient = partial(objective.gradient, objective.starting_points(1), 0)
    with objective.probing():
        return float(np.median([undisturbed_seconds(gradient) for _ in range(GRADIENT_SAMPLES)]))


def _step_seconds(arrays: ArrayStepper, schedule: Schedule, agent: int, is_compiled: bool) -> float:
    system, index = arrays.system, agent - arrays.system.own.start
    return _apart(arrays, alone(system.objective, index), system.layers.alone(index), schedule, is_compiled)


def _apart(arrays: ArrayStepper, objective: Objective, layers: Layers, schedule: Schedule, is_compiled: bool) -> float:
    one = replace(arrays.system, group=Group(), agents=objective.term.agents, objective=objective, layers=layers)
    try:
        with objective.probing():
            return _sampled(
                ArrayStepper(one, arrays.algorithm._replace(faults=None), Wires(one.group, layers)),
                schedule,
                is_compiled,
            )
    except Exception:  # a user's method need not work without the other agents
        return _gradient_seconds(objective)


def _sampled(arrays: ArrayStepper, schedule: Schedule, is_compiled: bool) -> float:
    """A user's objective is called the same number of times on any machine, since it may count or draw."""
    arrays.begin()
    stepper: Stepper = arrays
    if is_compiled:
        with suppress(InputError):
            stepper = compiled(arrays)
    # A whole period of the graph, with the mean number of local steps.
    moves = replace(schedule, every_iteration=False).moves(1, 1 + schedule.phases)
    moves = moves[(moves[:, 0] != RECORD) & (moves[:, 0] != LOCAL)]
    if schedule.local_steps > 1:
        moves = np.vstack([moves, [LOCAL, min(schedule.local_steps - 1, MOST_LOCAL_STEPS) * len(moves)]])
    block = NO_RECORDS if stepper is arrays else np.empty((0, 0, 0, 1, 1))

    def sample(repeats: int) -> tuple[float, float]:
        before, played = arrays.tally.work, np.tile(moves, (repeats, 1))
        seconds = undisturbed_seconds(partial(stepper.play, played, block, 0))
        return seconds, arrays.tally.work - before

    repeats = 1
    while sample(repeats)[0] < COMPILED_SECONDS / 2 and stepper is not arrays:
        repeats *= 4
    rates = [seconds / work for seconds, work in (sample(repeats) for _ in range(SAMPLES)) if work]
    return float(np.median(rates)) if rates else 0.0
