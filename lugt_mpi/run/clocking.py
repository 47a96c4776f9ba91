"""What a run's clock has come to; or, if ranks outnumber cores and it had none, what a core each would take."""

from pathlib import Path

import numpy as np

from lugt_mpi import results
from lugt_mpi.base.arrays import Array
from lugt_mpi.base.files import atomic
from lugt_mpi.engine.clock import Clock
from lugt_mpi.engine.outlook import Outlook
from lugt_mpi.engine.profile import profile_of
from lugt_mpi.engine.step_times import measure_steps
from lugt_mpi.engine.stepper import ArrayStepper
from lugt_mpi.network.order import Order
from lugt_mpi.network.wires import Wires
from lugt_mpi.results.record import Estimate, Modelled, PaceFacts
from lugt_mpi.run.assembly import Assembly
from lugt_mpi.run.setting import Setting
lazy from lugt_mpi.run.scenario import scenario_on, span_of

ASSUMED_LATENCY, ASSUMED_BANDWIDTH = 1e-4, 1e9  # gigabit Ethernet


def modelled(setting: Setting, clock: Clock) -> Modelled:
    """On rank 0."""
    assert setting.topology
    pace, facts, steps = clock.outlook.pace(clock.scenario, clock.step_seconds), None, span_of(clock.step_seconds)
    if pace:
        kind, agents = pace.culprit
        names = list(map(setting.topology.name_of, agents))
        facts = PaceFacts(kind, list(agents), names, pace.share, pace.as_slow, pace.computing)
    assert steps
    return Modelled(clock.seconds, steps, clock.scenario.gradient_seconds is None, facts)


def estimate(setting: Setting, assembly: Assembly) -> Estimate | None:
    """All ranks call this, and rank 0 has the answer."""
    system, engine = setting.system, assembly.engine
    arrays = ArrayStepper(system, assembly.algorithm, Wires(system.group, system.layers, "simulated"))
    outlook = Outlook(profile_of(arrays), engine.schedule)
    steps = measure_steps(arrays, engine.schedule, assembly.stepper.compiled_from is not None)
    if not (setting.topology and system.layers.mixing):
        return None
    scenario = scenario_on(setting.topology, system.layers.mixing, ASSUMED_LATENCY, ASSUMED_BANDWIDTH)
    return Estimate(outlook.seconds(scenario, steps, engine.position.round), ASSUMED_LATENCY, ASSUMED_BANDWIDTH)


def modelled_order(order: Order, rounds: int) -> Modelled:
    steps = span_of(order.step_seconds)
    assert steps
    return Modelled(float(order.seconds(rounds)), steps, order.scenario.gradient_seconds is None, None)


def write_links(setting: Setting, step_seconds: Array, folder: Path) -> None:
    assert setting.topology
    assert setting.scenario
    links = setting.scenario.links
    with atomic(folder / results.LINKS) as file:
        np.savez(
            file,
            sender=links.arcs.senders,
            receiver=links.arcs.receivers,
            latency=links.latency,
            bandwidth=links.bandwidth,
            gradient_time=step_seconds,
            coordinates=setting.topology.coordinates(),
        )
