"""The compiled interpreter of tapes. It knows no method, and makes each exchange as it is told to."""

from pathlib import Path

import numba
import numpy as np
from numba import types

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine import lossy, schedule
from lugt_mpi.engine.compiled.cache import compile_cached
from lugt_mpi.engine.compiled.draws import Draws, always, next_draw
from lugt_mpi.engine.compiled.exchanges import LAYER, VECTORS, Network, exchange, mix
from lugt_mpi.engine.compiled.gradients import gradient
from lugt_mpi.engine.compiled.losses import Losses, take_back, toss, undo
from lugt_mpi.engine.compiled.native import OPTIONS, Clock, copy, inlined, seconds_now
from lugt_mpi.engine.compiled.tape import COMBINE, GRADIENT, KEEP, PACK, PROX, RECALL, SEND, UNPACK, WEIGH
from lugt_mpi.engine.compiled.terms import Terms
from lugt_mpi.engine.schedule import RECORD
from lugt_mpi.network import codecs
from lugt_mpi.problems import formulas

ZERO = np.int64(0)  # for a plain 0, Numba compiles a second copy of each function that is given it

clamp = inlined(formulas.clamp)


@inlined
def combine(registers: Array, instruction: Array, bank: int, coefficients: Array) -> None:
    out, first = registers[instruction[1] ^ bank], registers[instruction[2] ^ bank]
    a, b, c = coefficients[0, 0], coefficients[1, 0], coefficients[2, 0]
    if instruction[3] < 0:
        for j in range(len(out)):
            out[j] = a * first[j]
        return
    second = registers[instruction[3] ^ bank]
    if instruction[4] < 0:
        for j in range(len(out)):
            out[j] = a * first[j] + b * second[j]
        return
    third = registers[instruction[4] ^ bank]
    for j in range(len(out)):
        out[j] = a * first[j] + b * second[j] + c * third[j]


@inlined
def combine_candidates(registers: Array, instruction: Array, bank: int, coefficients: Array) -> None:
    """With a coefficient for each number of an agent. A source that is not used repeats the first, times 0."""
    a, b, c = coefficients[0], coefficients[1], coefficients[2]
    for at in range(0, registers.shape[1], len(a)):
        out, first = registers[instruction[1] ^ bank, at:], registers[instruction[2] ^ bank, at:]
        second = first if instruction[3] < 0 else registers[instruction[3] ^ bank, at:]
        third = first if instruction[4] < 0 else registers[instruction[4] ^ bank, at:]
        for j in range(len(a)):
            out[j] = a[j] * first[j] + b[j] * second[j] + c[j] * third[j]


@inlined
def weigh(source: Array, diagonal: Array, out: Array) -> None:
    dim = len(diagonal)
    for first in range(0, len(source), dim):
        for j in range(dim):
            out[first + j] = source[first + j] * diagonal[j]


@inlined
def prox(terms: Terms, source: Array, steps: Array, out: Array) -> None:
    """`steps` has one number, or in a search one for each number of an agent."""
    l1, low, high = terms.l1, terms.low, terms.high
    for first in range(0, len(source), len(l1)):
        step, given, shrunk = steps[first % len(steps)], source[first:], out[first:]
        for j in range(len(l1)):
            shrunk[j] = clamp(given[j] - clamp(given[j], -step * l1[j], step * l1[j]), low, high)


@inlined
def lend(x: Array, gradient: Array, records: Array, row: int) -> None:
    """Give the monitor a gradient, if it is the one at that record's x."""
    _, agents, _, width = records.shape
    for agent in range(agents):
        recorded, own = records[0, agent, row], x[agent * width :]
        for j in range(width):
            if recorded[j] != own[j]:
                return
    for agent in range(agents):
        copy(gradient[agent * width :], records[1, agent, row], width)


def _play(
    moves: Array,
    program: tuple[Array, Array, Array, Array],
    terms: Terms,
    batches: Draws,
    network: Network,
    losses: Losses,
    registers: Array,
    bank: int,
    memories: Array,
    shape: tuple[int, int, int],
    record: tuple[Array, Array, int, Array],
    clock: Clock,
) -> int:
    """Return the bank that now holds the state, or −1 if an exchange raised an exception."""
    instructions, coefficients, starts, diagonals = program
    fields, snapshots, first_row, seconds = record
    (agents, points, dim), stack, is_lossy = shape, network.stack, len(losses.owes) > 0
    width, recorded, sent, tossed = points * dim, 0, ZERO, ZERO
    for index in range(len(moves)):
        move, times = moves[index, 0], moves[index, 1]
        if move == RECORD:
            for place in range(len(fields)):
                for agent in range(agents):
                    vector = registers[2 * fields[place] + bank, agent * width :]
                    copy(vector, snapshots[place, agent, first_row + recorded], width)
            if is_lossy and len(fields) > 1:
                take_back(losses, snapshots[1], first_row + recorded)
            seconds[recorded] = seconds_now(clock)
            recorded += 1
            continue
        for _ in range(times):
            mixed = ZERO
            for at in range(starts[move], starts[move + 1]):
                instruction = instructions[at]
                operation, channel, slot = instruction[0], instruction[5], instruction[6]
                target, source = instruction[1] ^ bank, instruction[2] ^ bank
                if operation == COMBINE and points == 1:
                    combine(registers, instruction, bank, coefficients[at])
                elif operation == COMBINE:
                    combine_candidates(registers, instruction, bank, coefficients[at])
                elif operation == GRADIENT:
                    gradient(terms, batches.window[next_draw(batches)], shape, registers[source], registers[target])
                    if len(snapshots) > len(fields) and first_row + recorded:
                        lend(registers[source], registers[target], snapshots, first_row + recorded - 1)
                elif operation == PROX:
                    prox(terms, registers[source], coefficients[at, 0], registers[target])
                elif operation == WEIGH:
                    weigh(registers[source], diagonals[slot], registers[target])
                elif operation == RECALL:
                    copy(memories[slot], registers[target], agents * width)
                elif operation == KEEP:
                    copy(registers[source], memories[slot], agents * width)
                elif operation == SEND:
                    if not exchange(network, channel, shape, sent, clock):
                        return -1
                    sent, tossed = sent + 1, toss(losses) if is_lossy else ZERO
                else:
                    stride, vectors = network.channels[channel, VECTORS] * width, stack[slot * width :]
                    if operation == PACK:
                        for agent in range(agents):
                            copy(registers[source, agent * width :], vectors[agent * stride :], width)
                    elif operation == UNPACK:
                        for agent in range(agents):
                            copy(vectors[agent * stride :], registers[target, agent * width :], width)
                    else:
                        starts_of_rows = network.row_starts[network.channels[channel, LAYER]]
                        matrix = network.weights[slot % len(network.weights)]
                        mix(starts_of_rows, network.columns, matrix, vectors, stride, width, registers[target])
                        if is_lossy:
                            undo(losses, tossed, mixed, vectors, stride, registers[target])
                        mixed += 1
            bank ^= 1
    return bank


def _signature() -> object:
    ints, reals, word = types.int64, types.float64, types.int64
    return word(
        ints[:, ::1],
        types.Tuple((ints[:, ::1], reals[:, :, ::1], ints[::1], reals[:, ::1])),
        *map(numba.typeof, (Terms(0, 0, 0.0), always(np.empty(0)), Network(), Losses())),
        reals[:, ::1],
        word,
        reals[:, ::1],
        types.UniTuple(word, 3),
        types.Tuple((ints[::1], reals[:, :, :, ::1], word, reals[::1])),
        types.Tuple((word, word, ints[::1])),
    )


SOURCES = [Path(str(module.__file__)) for module in (formulas, schedule, codecs, lossy)]
SOURCES += sorted(Path(__file__).parent.glob("*.py"))
play = compile_cached(_play, _signature(), SOURCES, **OPTIONS | {"no_cpython_wrapper": False})
