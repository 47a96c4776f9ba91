"""A timetable's legs in compiled code, to keep up with compiled steps. It gives `Timetable.play`'s very numbers."""

from pathlib import Path

import numpy as np
from numba import types

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.compiled.cache import compile_cached
from lugt_mpi.network import timetable as plain
from lugt_mpi.network.timetable import JITTERS_AT_ONCE, READING, Legs, Message, Timetable


class Player:
    """For timetables of one scenario, and legs that carry these messages."""

    def __init__(self, timetable: Timetable, messages: list[Message]) -> None:
        passages = [timetable.passage(message) for message in messages or [Message(0, 0)]]
        columns = [np.concatenate(each) for each in zip(*passages, strict=True)]
        starts = np.cumsum([0, *(len(passage.links) for passage in passages)])
        self._tables = starts, *(places.astype(np.uint32) for places in columns[:3]), *columns[3:]
        self._ready = np.empty_like(timetable.times)

    def __call__(self, timetable: Timetable, legs: Legs) -> Array:
        has_jitter, readings = bool(timetable.scenario.links.jitter), [np.empty(0)]
        at_once = 1 + (JITTERS_AT_ONCE // len(timetable.state) if has_jitter else len(legs.work))
        for first in range(0, len(legs.work), at_once):
            work, kinds, _ = legs.part(first, first + at_once)
            count = int(np.count_nonzero(kinds != READING))
            jitters = timetable.jitters(count) if has_jitter else np.empty((0, 0))
            readings.append(np.empty(len(work) - count))
            _kernel(
                work, kinds, self._tables, timetable.step_ticks, jitters, timetable.state, self._ready, readings[-1]
            )
            timetable.exchanges += count
        return np.concatenate(readings)


def _play(
    work: Array,
    kinds: Array,
    tables: tuple[Array, Array, Array, Array, Array, Array, Array],
    step_ticks: Array,
    jitters: Array,
    state: Array,
    ready: Array,
    readings: Array,
) -> int:
    starts, links, senders, receivers, on_link, latency, on_uplink = tables
    agents, read = len(ready), 0
    times, uplinks_free, links_free = state[:agents], state[agents : 2 * agents], state[2 * agents :]
    for leg in range(len(work)):
        kind = kinds[leg]
        for agent in range(agents):
            ready[agent] = times[agent] + np.rint(work[leg] * step_ticks[agent])
        if kind == READING:
            latest = 0.0
            for agent in range(agents):
                latest = max(latest, ready[agent])
            readings[read] = latest
            read += 1
            continue
        for agent in range(agents):
            times[agent] = ready[agent]
            uplinks_free[agent] = max(uplinks_free[agent], ready[agent]) + on_uplink[kind * agents + agent]
        for at in range(np.uint64(starts[kind]), np.uint64(starts[kind + 1])):
            link, sender = links[at], senders[at]
            sent = max(max(links_free[link], ready[sender]) + on_link[at], uplinks_free[sender])
            links_free[link] = sent
            arrival = sent + latency[at] + (jitters[leg - read, link] if len(jitters) else 0.0)
            times[receivers[at]] = max(times[receivers[at]], arrival)
    return read


def _signature() -> object:
    reals, ints, places = types.float64[::1], types.int64[::1], types.uint32[::1]
    tables = types.Tuple((ints, places, places, places, reals, reals, reals))
    return types.int64(reals, ints, tables, reals, types.float64[:, ::1], reals, reals, reals)


_kernel = compile_cached(_play, _signature(), [Path(__file__), Path(plain.__file__)], _nrt=False, error_model="numpy")
