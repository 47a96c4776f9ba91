"""The trials of `advise`, which write nothing: bare exchanges, searches, and runs that wait for no described link."""

import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lugt_mpi.config import Config
from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.compiled.switch import Jit
from lugt_mpi.engine.figures import Figures
from lugt_mpi.engine.loop import Engine, Requests
from lugt_mpi.engine.stopping import Status, Verdict
from lugt_mpi.network import Group
from lugt_mpi.network.order import Order
from lugt_mpi.network.wires import Channel, Wires
from lugt_mpi.results.record import Options
from lugt_mpi.run import Session, choice
from lugt_mpi.run.assembly import Assembly, assemble
from lugt_mpi.run.notes import AttemptNotes
from lugt_mpi.run.preparation import prepare
from lugt_mpi.run.setting import Setting
from lugt_mpi.run.verdict import Judge
from lugt_mpi.tuning.pooled import require_no_fault
from lugt_mpi.tuning.race import SearchInterrupted

LARGE_MESSAGE = 1 << 15  # numbers; long enough that its time is mostly bandwidth
# Bare exchanges come in bursts. On busy cores two ranks can get stuck running in turn, until a nap shifts them.
PROBE_SECONDS, FEWEST_BURSTS, MOST_BURSTS, PAIRS_IN_BURST, NAP_SECONDS = 1.0, 2, 40, 4, 0.005
MOST_CUTS = 5  # of a step that fails on the real problem


class LinkSpeed(NamedTuple):
    latency: float
    bandwidth: float  # bits a second; infinite if it is too high to measure


class Arrival(NamedTuple):
    rounds: float  # infinite if there was none
    parameters: dict[str, float]


class Trial:
    """The supervisor of such a run."""

    def __init__(self, setting: Setting, session: Session, assembly: Assembly) -> None:
        self.attempt = AttemptNotes()
        self._judge = Judge(setting, assembly.monitor, self.attempt, setting.searches_step)
        self._max_time, self._session = setting.config.max_time, session

    def review(self, figures: Figures | None) -> Verdict:
        return self._judge.review(figures)

    def requests(self, rounds_done: int) -> Requests:
        return Requests(self._session.interrupts.requested(self._max_time), False)

    def save(self, engine: Engine) -> None:
        raise SearchInterrupted


@contextmanager
def prepared(
    options: Options, session: Session, preconditioned: bool = False, order: Order | None = None
) -> Iterator[Setting]:
    """Agents that never wait are simulated, with the step times of `order` if there is one."""
    config = Config.of(options | {"clock": "simulated"} if options.get("asynchronous") else options)
    if session.group.anyone(session.interrupts.requested(config.max_time)):
        raise SearchInterrupted
    with prepare(config, session.group, session.shared, order.step_seconds.tolist() if order else None) as setting:
        yield setting.preconditioned() if preconditioned else setting


def rows_between_ranks(setting: Setting) -> list[int]:
    """For each layer, the most that one rank sends another in an exchange."""
    rows = np.array([max(share.sources.values(), default=0) for share, _ in setting.system.layers.each], dtype=float)
    setting.group.maximum(rows)
    return [int(each) for each in rows]


def measure_link(setting: Setting) -> LinkSpeed:
    """From bare exchanges of a short and of a long message between the ranks."""
    rows = rows_between_ranks(setting)
    group, layer = setting.group, int(np.argmax(rows))
    wires, width = Wires(group, setting.system.layers), max(2, LARGE_MESSAGE // rows[layer])
    short, long = wires.open(layer, 1), wires.open(layer, width)
    with _on_one_core(group.rank):
        latency = _least_seconds(group, short)
        longer = _least_seconds(group, long) - latency
    wires.close()
    bits = 8 * rows[layer] * (long.message.size - short.message.size)
    return LinkSpeed(latency, bits / longer if longer > 0.05 * latency else math.inf)


def _least_seconds(group: Group, channel: Channel) -> float:
    """Other load only ever adds time. A pair of exchanges takes a round trip, even if the ranks are out of step."""

    def burst() -> float:
        seconds = np.full(1, math.inf if channel.transfer else 0.0)
        time.sleep(NAP_SECONDS)
        group.barrier()
        for _ in range(PAIRS_IN_BURST):
            if channel.transfer:
                began = time.perf_counter()
                channel.transfer()
                channel.transfer()
                seconds[0] = min(seconds[0], (time.perf_counter() - began) / 2)
        group.maximum(seconds)
        return float(seconds[0])

    seconds, bursts = burst(), 1
    while bursts < np.clip(PROBE_SECONDS / (2 * PAIRS_IN_BURST * seconds), FEWEST_BURSTS, MOST_BURSTS):
        seconds, bursts = min(seconds, burst()), bursts + 1
    return seconds


@contextmanager
def _on_one_core(rank: int) -> Iterator[None]:
    """Beside a busy process, Linux would put two ranks on the other core, where each exchange takes a time slice."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[rank % len(cores)]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def run_to_tolerance(
    setting: Setting, session: Session, parameters: Mapping[str, float], compiled: bool, most_rounds: int
) -> Arrival:
    """A searched step that diverges or swings is cut, as in a run."""
    setting, parameters, group = replace(setting, scenario=None), dict(parameters), setting.group
    for cuts in range(MOST_CUTS + 1):
        assembly = assemble(setting, parameters, Jit("on" if compiled else "off"), None)
        trial = Trial(setting, session, assembly)
        with assembly.engine as engine:
            status = engine.run(most_rounds, trial)
        require_no_fault(group, setting.system.objective, nan_excused=True)
        if status is Status.CONVERGED:
            return Arrival(group.broadcast(trial.attempt.trend.reached)["round"], parameters)
        swinging = status is Status.STALLED and group.anyone(trial.attempt.trend.swinging)
        smaller = choice.smaller_step(setting, parameters, cuts)
        if not (smaller and (swinging or status is Status.DIVERGED)):
            break
        parameters[STEP] = smaller
    return Arrival(math.inf, parameters)
