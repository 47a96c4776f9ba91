"""Put together the engine of a run."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.errors import UnsuitedError
from lugt_mpi.engine.algorithm import STEP, Algorithm
from lugt_mpi.engine.asynchronous.agents import AsynchronousStepper
from lugt_mpi.engine.asynchronous.engines import FollowingEngine, FreeEngine, SimulatedEngine, TransitMonitor
from lugt_mpi.engine.asynchronous.free import FreeStepper
from lugt_mpi.engine.asynchronous.ordered import OrderedStepper
from lugt_mpi.engine.clock import Clock, ClockOptions
from lugt_mpi.engine.compiled.switch import Jit, SwitchingStepper
from lugt_mpi.engine.loop import Engine
from lugt_mpi.engine.monitor import FullMonitor, Optimum, Tracker
from lugt_mpi.engine.schedule import Schedule
from lugt_mpi.engine.stepper import ArrayStepper
from lugt_mpi.engine.timeline import traced_exchanges
from lugt_mpi.methods.parameters import middles
from lugt_mpi.network.order import Order
from lugt_mpi.network.wires import Wires
from lugt_mpi.run.setting import Setting


class Assembly(NamedTuple):
    engine: Engine
    stepper: SwitchingStepper | AsynchronousStepper
    monitor: FullMonitor
    algorithm: Algorithm


def assemble(setting: Setting, parameters: Mapping[str, float], jit: Jit, expected_rounds: float | None) -> Assembly:
    config, system, recipe, solution = setting.config, setting.system, setting.recipe, setting.study.solution
    algorithm = recipe.algorithm(system, parameters)
    schedule = replace(
        recipe.schedule(system),
        record_every=config.record_every or 1,
        every_iteration=config.every_iteration,
        last_round=config.most_rounds,
    )
    scale, diagonal = algorithm.method.tracker_scale, recipe.preconditioner
    tracker = None if scale is None else Tracker(scale, 1.0 if diagonal is None else diagonal)
    optimum = None
    if solution:
        optimum = Optimum(solution.x, solution.value, max(abs(solution.value), abs(setting.problem.initial_objective)))
    monitor = (TransitMonitor if recipe.order else FullMonitor)(system, setting.minimiser, optimum, tracker)

    # Expecting many rounds makes long blocks, in which a searched step would swing unseen.
    expected = (expected_rounds or 0) if setting.tol or setting.searches_step else math.inf
    if recipe.order:
        agents, kind = _never_waiting(setting, algorithm, recipe.order)
        return Assembly(kind(system.group, agents, schedule, monitor, expected), agents, monitor, algorithm)
    stepper, clock = _waiting(setting, algorithm, schedule, jit)
    return Assembly(Engine(system.group, stepper, schedule, monitor, expected, clock), stepper, monitor, algorithm)


def _waiting(
    setting: Setting, algorithm: Algorithm, schedule: Schedule, jit: Jit
) -> tuple[SwitchingStepper, Clock | None]:
    config, system, scenario = setting.config, setting.system, setting.scenario
    arrays = ArrayStepper(system, algorithm, Wires(system.group, system.layers, config.clock if scenario else None))
    with np.errstate(all="ignore"):
        arrays.rehearse()
    stepper = SwitchingStepper(arrays, jit)
    if not scenario:
        return stepper, None
    waits = config.clock == "real"
    traced = traced_exchanges(system.agents, len(scenario.links.latency)) if config.timeline and not waits else 0
    return stepper, Clock(ClockOptions(scenario, waits, traced), arrays, stepper, schedule)


def _never_waiting(setting: Setting, algorithm: Algorithm, order: Order) -> tuple[AsynchronousStepper, type[Engine]]:
    config, system = setting.config, setting.system
    wires = Wires(system.group, system.layers)
    if setting.runs_free:
        return FreeStepper(system, algorithm, order, wires, config.emulated), FreeEngine
    kind = SimulatedEngine if config.clock == "simulated" else FollowingEngine if config.emulated else Engine
    return OrderedStepper(system, algorithm, order, wires), kind


def require_compilable(setting: Setting) -> None:
    """For `--jit on`, before anything is written or searched."""
    system = setting.system
    algorithm = setting.recipe.algorithm(system, {STEP: 1 / setting.problem.smoothness, **middles(setting.ranges)})
    stepper = SwitchingStepper(ArrayStepper(system, algorithm, Wires(system.group, system.layers)), Jit("on"))
    with np.errstate(all="ignore"):
        stepper.begin()
        stepper.compile(0)
    stepper.wires.close()
    if stepper.obstacle:
        raise UnsuitedError(f"cannot compile the steps of {setting.method_name}: {stepper.obstacle}. Or use --jit off")
