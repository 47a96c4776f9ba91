"""The compiled interpreter of tapes. It knows no method, and makes each exchange as it is told to."""

from pathlib import Path

import numba
import numpy as np
from numba import types

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine import lossy, schedule
from lugt_mpi.engine.compiled.cache import compile_cached
from lugt_mpi.engine.compiled.draws import Draws, always, next_draw
from lugt_mpi.engine.compiled.gradients import gradient
from lugt_mpi.engine.compiled.losses import Losses, take_back, toss, undo
from lugt_mpi.engine.compiled.native import OPTIONS, call, copy, inlined, summing
from lugt_mpi.engine.compiled.quantizer import Quantizer, decode, encode
from lugt_mpi.engine.compiled.tape import COMBINE, GRADIENT, KEEP, PACK, PROX, RECALL, SEND, UNPACK, WEIGH
from lugt_mpi.engine.compiled.terms import Terms
from lugt_mpi.engine.schedule import RECORD
from lugt_mpi.network import codecs
from lugt_mpi.problems import formulas

DONE, UNSENT, WAITING, FAILED = range(4)  # how far an exchange has come when the kernel calls back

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


@summing
def mix(starts: Array, columns: Array, weights: Array, stack: Array, stride: int, width: int, out: Array) -> None:
    for agent in range(len(starts) - 1):
        row, first = out[agent * width :], starts[agent]
        weight, source = weights[first], stack[columns[first] * stride :]
        for j in range(width):
            row[j] = weight * source[j]
        for k in range(first + 1, starts[agent + 1]):
            weight, source = weights[k], stack[columns[k] * stride :]
            for j in range(width):
                row[j] += weight * source[j]


@inlined
def seconds_now(clock: tuple[int, int, Array]) -> float:
    read, clock_id, now = clock
    call(read, clock_id, np.int64(now.ctypes.data), 0)
    seconds: float = now[0] + 1e-9 * now[1]
    return seconds


@inlined
def exchange_directly(direct: Array, answer: Array) -> int:
    """`direct` has the numbers of a `Direct`. `answer` is room for a flag and a status."""
    start, test, request, give_way, polls, turns = direct[0], direct[1], direct[2], direct[3], direct[4], direct[5]
    flag = np.int64(answer.ctypes.data)
    if call(start, request, 0, 0):
        return FAILED
    for _ in range(turns):
        for _ in range(polls):
            if call(test, request, flag, flag + 8):
                return FAILED
            if answer[0]:
                return DONE
        if give_way:
            call(give_way, 0, 0, 0)
    return WAITING


def _play(
    moves: Array,
    program: tuple[Array, Array, Array, Array],
    network: tuple[Array, Array, Array, Array, Array, int],
    sending: tuple[Array, Array, Array],
    terms: Terms,
    batches: Draws,
    quantizer: Quantizer,
    losses: Losses,
    memories: Array,
    registers: Array,
    bank: int,
    shape: tuple[int, int, int],
    record: tuple[Array, Array, int, Array],
    clock: tuple[int, int, Array],
) -> int:
    """Return the bank that now holds the state, or −1 if an exchange raised an exception."""
    instructions, coefficients, starts, diagonals = program
    channels, row_starts, columns, weights, stack, send = network
    fields, snapshots, first_row, seconds = record
    directs, answer, stamps = sending
    agents, points, dim = shape
    width, recorded, sent, tossed, is_lossy = points * dim, 0, 0, 0, len(losses.owes) > 0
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
            mixed = 0
            for at in range(starts[move], starts[move + 1]):
                instruction = instructions[at]
                operation, target, source = instruction[0], instruction[1] ^ bank, instruction[2] ^ bank
                if operation == COMBINE:
                    if points == 1:
                        combine(registers, instruction, bank, coefficients[at])
                    else:
                        combine_candidates(registers, instruction, bank, coefficients[at])
                    continue
                if operation == GRADIENT:
                    gradient(terms, batches.window[next_draw(batches)], shape, registers[source], registers[target])
                    if len(snapshots) > len(fields) and first_row + recorded:
                        lend(registers[source], registers[target], snapshots, first_row + recorded - 1)
                    continue
                if operation == PROX:
                    prox(terms, registers[source], coefficients[at, 0], registers[target])
                    continue
                channel, slot = instruction[5], instruction[6]
                if operation == WEIGH:
                    weigh(registers[source], diagonals[slot], registers[target])
                    continue
                if operation == RECALL:
                    copy(memories[slot], registers[target], agents * width)
                    continue
                if operation == KEEP:
                    copy(registers[source], memories[slot], agents * width)
                    continue
                layer, count = channels[channel, 0], channels[channel, 1]
                stride = count * width
                if operation == PACK:
                    for agent in range(agents):
                        copy(registers[source, agent * width :], stack[agent * stride + slot * width :], width)
                elif operation == UNPACK:
                    for agent in range(agents):
                        copy(stack[agent * stride + slot * width :], registers[target, agent * width :], width)
                elif operation == SEND:
                    if quantizer.bits:
                        encode(quantizer, stack, agents * count * points, dim)
                    stage, is_direct = UNSENT if channels[channel, 2] else DONE, directs[channel, 0] != 0
                    if is_direct:
                        stamps[sent, 0], stamps[sent, 1] = channel, seconds_now(clock)
                        stage = exchange_directly(directs[channel], answer)
                    if stage != DONE and call(send, channel, stage, 0):
                        return -1
                    if is_direct:
                        stamps[sent, 2] = seconds_now(clock)
                        sent += 1
                    if quantizer.bits:
                        decode(quantizer, stack, channels[channel, 3] * count * points, dim)
                    if is_lossy:
                        tossed = toss(losses)
                else:
                    matrix = weights[slot % len(weights)]
                    mix(row_starts[layer], columns, matrix, stack[slot * width :], stride, width, registers[target])
                    if is_lossy:
                        undo(losses, tossed, mixed, stack[slot * width :], stride, registers[target])
                    mixed += 1
            bank ^= 1
    return bank


def _signature() -> object:
    ints, reals, word = types.int64, types.float64, types.int64
    return word(
        ints[:, ::1],
        types.Tuple((ints[:, ::1], reals[:, :, ::1], ints[::1], reals[:, ::1])),
        types.Tuple((ints[:, ::1], ints[:, ::1], ints[::1], reals[:, ::1], reals[::1], word)),
        types.Tuple((ints[:, ::1], ints[::1], reals[:, ::1])),
        numba.typeof(Terms(0, 0, 0.0)),
        numba.typeof(always(np.empty(0))),
        numba.typeof(Quantizer()),
        numba.typeof(Losses()),
        reals[:, ::1],
        reals[:, ::1],
        word,
        types.UniTuple(word, 3),
        types.Tuple((ints[::1], reals[:, :, :, ::1], word, reals[::1])),
        types.Tuple((word, word, ints[::1])),
    )


SOURCES = [Path(str(module.__file__)) for module in (formulas, schedule, codecs, lossy)]
SOURCES += sorted(Path(__file__).parent.glob("*.py"))
play = compile_cached(_play, _signature(), SOURCES, **OPTIONS)
