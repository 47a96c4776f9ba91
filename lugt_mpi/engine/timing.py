"""Where each rank's time went. Only durations are combined, because clocks differ between hosts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.memory import peak_memory
from lugt_mpi.engine.asynchronous.free import FreeStepper
from lugt_mpi.engine.loop import Engine
from lugt_mpi.network.wires import DURATION_BINS, Channel
from lugt_mpi.results.record import Straggler

# A straggler computes this much longer than the typical other rank, and the excess is this share of the loop.
STRAGGLER_RATIO, STRAGGLER_SHARE = 1.5, 0.2
SHORTEST_TELLING_LOOP = 0.05  # seconds; in a shorter one, one turn of the scheduler makes a straggler


class RankTimes(NamedTuple):
    """A row of ranks.csv. Times are in seconds."""

    rank: int
    host: str
    agents: int
    neighbours: str
    loop: float
    compute: float
    communication: float
    wire: float | None
    waiting: float | None
    monitor: float
    exchanges: int
    messages: int
    bytes_sent: int
    exchange_median: float | None
    exchange_p99: float | None
    peak_memory: int | None  # bytes


@dataclass
class Totals:
    loop: float = 0.0
    compute: float = 0.0
    communication: float = 0.0
    monitor: float = 0.0
    wire: float | None = None
    waiting: float | None = None
    messages: int = 0
    bytes_sent: int = 0


def rank_times(engine: Engine, probe: bool) -> RankTimes:
    """With `probe`, time a few bare exchanges: what the run's exchanges took beyond those was waiting."""
    group, wires, channels = engine.group, engine.wires, engine.wires.channels
    method_seconds, monitor_seconds = engine.method_seconds, engine.monitor_seconds
    wire = None
    if probe and not isinstance(engine.stepper, FreeStepper):  # which waits for no one
        wire = min(
            wires.seconds, sum(each.exchanges * _bare_seconds(engine, each) for each in channels if each.exchanges)
        )
    neighbours = {rank for share, _ in wires.layers.each for rank in (*share.sources, *share.destinations)}
    return RankTimes(
        group.rank,
        group.host.name,
        wires.layers.each[0].share.own_rows,
        " ".join(map(str, sorted(neighbours))),
        method_seconds + monitor_seconds,
        method_seconds - wires.seconds,
        wires.seconds,
        wire,
        None if wire is None else wires.seconds - wire,
        monitor_seconds,
        sum(each.exchanges for each in channels),
        sum(each.exchanges * each.messages for each in channels),
        sum(each.exchanges * each.bytes_sent for each in channels),
        quantile(wires.durations, 0.5),
        quantile(wires.durations, 0.99),
        peak_memory(),
    )


def _bare_seconds(engine: Engine, channel: Channel) -> float:
    seconds = engine.wires.bare_seconds(channel)
    return max(seconds, engine.clock.link_seconds(channel.message)) if engine.clock and engine.clock.waits else seconds


def quantile(counts: Array, share: float) -> float | None:
    if not counts.any():
        return None
    above = min(np.searchsorted(np.cumsum(counts), share * counts.sum()), len(DURATION_BINS) - 1)
    return float(DURATION_BINS[above] / 1.01)  # the middle of its bin


def totals(ranks: list[RankTimes], earlier: Totals) -> Totals:
    """Mean times and summed traffic over the ranks, added to those of earlier launches."""
    count = max(1, len(ranks))
    found = Totals(
        loop=earlier.loop + sum(rank.loop for rank in ranks) / count,
        compute=earlier.compute + sum(rank.compute for rank in ranks) / count,
        communication=earlier.communication + sum(rank.communication for rank in ranks) / count,
        monitor=earlier.monitor + sum(rank.monitor for rank in ranks) / count,
        messages=earlier.messages + sum(rank.messages for rank in ranks),
        bytes_sent=earlier.bytes_sent + sum(rank.bytes_sent for rank in ranks),
    )
    # Only the last launch is probed; its share of wire time stands for the others.
    if wire := [rank.wire for rank in ranks if rank.wire is not None]:
        found.wire = found.communication * sum(wire) / (sum(rank.communication for rank in ranks) or 1)
        found.waiting = max(0.0, found.communication - found.wire)
    return found


def stragglers(ranks: list[RankTimes]) -> list[Straggler]:
    if len(ranks) < 2:
        return []
    typical = sorted(rank.compute for rank in ranks)[(len(ranks) - 1) // 2]
    return [
        Straggler(rank.rank, rank.host, rank.compute, typical)
        for rank in ranks
        if rank.compute > STRAGGLER_RATIO * typical
        and rank.compute - typical > STRAGGLER_SHARE * max(rank.loop, SHORTEST_TELLING_LOOP)
    ]
