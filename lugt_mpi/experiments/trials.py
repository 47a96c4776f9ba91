"""Short runs that write nothing: how long a round takes on these links, and how many rounds a step needs."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lugt_mpi.engine.compiled.switch import Jit
from lugt_mpi.engine.figures import Figures
from lugt_mpi.engine.loop import Engine, Requests
from lugt_mpi.engine.stopping import Status, Verdict
from lugt_mpi.network.wires import Wires
from lugt_mpi.run import Session
from lugt_mpi.run.assembly import Assembly, assemble
from lugt_mpi.run.notes import AttemptNotes
from lugt_mpi.run.setting import Setting
from lugt_mpi.run.verdict import Judge
from lugt_mpi.tuning.pooled import require_no_fault
from lugt_mpi.tuning.race import SearchInterrupted

LARGE_MESSAGE = 1 << 15  # numbers; long enough that its time is mostly bandwidth
FEWEST_TIMED, MOST_TIMED = 2, 500  # rounds


class LinkSpeed(NamedTuple):
    latency: float
    bandwidth: float  # bits a second; infinite if it is too high to measure


class RoundCost(NamedTuple):
    seconds: float
    compute: float
    exchanges: float
    compiled: bool


class Arrival(NamedTuple):
    rounds: float
    seconds: float


class Trial:
    """The supervisor of such a run."""

    def __init__(self, setting: Setting, session: Session, assembly: Assembly | None = None) -> None:
        """With no `assembly` to judge, every round that is asked for is run."""
        self.attempt = AttemptNotes()
        self._judge = Judge(setting, assembly.monitor, self.attempt) if assembly else None
        self._max_time, self._session = setting.config.max_time, session

    def review(self, figures: Figures | None) -> Verdict:
        return self._judge.review(figures) if self._judge else Verdict()

    def requests(self, rounds_done: int) -> Requests:
        return Requests(self._session.interrupts.requested(self._max_time), False)

    def save(self, engine: Engine) -> None:
        raise SearchInterrupted


def measure_link(setting: Setting) -> LinkSpeed:
    """The typical one of a described network; else from bare exchanges of a short and of a long message."""
    if links := setting.network.links:
        latency, bandwidth = links.latency, links.bandwidth
        return LinkSpeed(latency.median if latency else 0.0, bandwidth.median if bandwidth else math.inf)
    group, layers = setting.group, setting.system.layers
    wires = Wires(group, layers)
    rows = np.array([max(layers.each[0].share.sources.values(), default=1)], dtype=float)
    group.maximum(rows)
    width = max(2, LARGE_MESSAGE // int(rows[0]))
    channels = [wires.open(0, numbers) for numbers in (1, width)]
    seconds = np.array([wires.bare_seconds(channel) for channel in channels])
    wires.close()
    group.maximum(seconds)
    bits, longer = 8 * channels[1].stack.itemsize * rows[0] * (width - 1), seconds[1] - seconds[0]
    return LinkSpeed(float(seconds[0]), float(bits / longer) if longer > 0.05 * seconds[0] else math.inf)


def time_rounds(
    setting: Setting, session: Session, parameters: Mapping[str, float], compiled: bool, seconds: float
) -> RoundCost:
    """Real rounds on the real links, for about so many `seconds`."""
    group, trial = setting.group, Trial(setting, session)
    engine, stepper, *_ = assemble(setting, parameters, Jit("on" if compiled else "off"), None)
    with engine:
        engine.run(1, trial)  # to warm up
        before = np.array([engine.method_seconds, engine.wires.seconds, stepper.tally.exchanges])
        warm_up = np.array([engine.method_seconds])
        group.maximum(warm_up)
        engine.run(1 + int(np.clip(seconds / warm_up[0], FEWEST_TIMED, MOST_TIMED)), trial)
        after = np.array([engine.method_seconds, engine.wires.seconds, stepper.tally.exchanges])
    per_round = (after - before) / max(1, engine.position.round - 1) / group.size
    group.sum(per_round)
    total, communication, exchanges = group.broadcast(per_round.tolist())
    return RoundCost(max(total, 1e-9), total - communication, exchanges, stepper.compiled_from is not None)


def run_to_tolerance(
    setting: Setting, session: Session, parameters: Mapping[str, float], compiled: bool, most_rounds: int
) -> Arrival | None:
    """On links that are not slowed down."""
    fast = replace(setting, scenario=None)
    assembly = assemble(fast, parameters, Jit("on" if compiled else setting.config.jit), None)
    trial = Trial(fast, session, assembly)
    with assembly.engine as engine:
        status = engine.run(most_rounds, trial)
    require_no_fault(setting.group, setting.system.objective, nan_excused=True)
    reached = setting.group.broadcast(trial.attempt.trend.reached)
    return Arrival(reached["round"], reached["seconds"]) if status is Status.CONVERGED else None
