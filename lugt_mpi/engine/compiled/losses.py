"""Lost messages for the kernel: the rule `undo` of `Lossy`, arc by arc."""

from typing import NamedTuple

import numba
import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.calls import memory_name
from lugt_mpi.engine.compiled.draws import Draws, always, drawn_by, next_draw
from lugt_mpi.engine.compiled.native import OPTIONS, Callbacks
from lugt_mpi.engine.lossy import COUNTS, LOST, SENT, Incoming, Place
from lugt_mpi.engine.system import System
from lugt_mpi.network.faults import Faults

NO_ARCS = np.empty(0, np.int64)


class Losses(NamedTuple):
    coins: Draws = always(NO_ARCS)
    incoming: Incoming = Incoming(NO_ARCS, NO_ARCS, NO_ARCS, NO_ARCS, np.empty(0))
    owes: Array = np.empty((0, 0), bool)  # for each vector that a step mixes, and each incoming arc
    pending: Array = np.empty((0, 0, 0))
    counts: Array = np.zeros(4, np.int64)


def losses_of(
    faults: Faults, system: System, sizes: list[int], points: int, callbacks: Callbacks
) -> tuple[Losses, dict[str, Array]]:
    """For a step whose exchanges have so many vectors. With its arrays under the names that `Lossy` gives them."""
    places = [Place.of(call, slot) for call, size in enumerate(sizes) for slot in range(size)]
    incoming, dim = Incoming.of(faults, system), system.objective.term.dim
    owes, counts = np.zeros((len(places), len(incoming.arcs)), bool), np.zeros(4, np.int64)
    pending = np.zeros((*owes.shape, points * dim))
    named = {memory_name(COUNTS, "counts"): counts}
    for index, place in enumerate(places):
        named[memory_name(place.owner, place.owes)] = owes[index]
        named[memory_name(place.owner, place.pending)] = pending[index].reshape(-1, points, dim)
    return Losses(drawn_by(faults.losses(system.seed).group, callbacks), incoming, owes, pending, counts), named


@numba.njit(**OPTIONS)
def toss(losses: Losses) -> int:
    """The coins of the next exchange, as their place in the window."""
    place: int = next_draw(losses.coins)
    for is_lost in losses.coins.window[place]:
        losses.counts[SENT] += 1
        losses.counts[LOST] += is_lost
    return place


@numba.njit(**OPTIONS)
def undo(losses: Losses, tossed: int, vector: int, stack: Array, stride: int, mixed: Array) -> None:
    arcs, opposite, rows, columns, weights = losses.incoming
    lost, owes, width = losses.coins.window[tossed], losses.owes[vector], losses.pending.shape[2]
    for arc in range(len(arcs)):
        if not (lost[arcs[arc]] or lost[opposite[arc]] or owes[arc]):
            continue
        own, heard, weight = stack[rows[arc] * stride :], stack[columns[arc] * stride :], weights[arc]
        row, pending = mixed[rows[arc] * width :], losses.pending[vector, arc]
        if lost[arcs[arc]]:
            for j in range(width):
                row[j] -= weight * (heard[j] - own[j])
            continue
        for j in range(width if owes[arc] else 0):
            row[j] -= pending[j]
        owes[arc] = lost[opposite[arc]]
        for j in range(width if owes[arc] else 0):
            pending[j] = weight * (heard[j] - own[j])


@numba.njit(**OPTIONS)
def take_back(losses: Losses, trackers: Array, record: int) -> None:
    """From a record of the tracker, which is the last vector that was mixed."""
    for arc, agent in enumerate(losses.incoming.rows):
        for j in range(trackers.shape[2] if losses.owes[-1, arc] else 0):
            trackers[agent, record, j] -= losses.pending[-1, arc, j]
