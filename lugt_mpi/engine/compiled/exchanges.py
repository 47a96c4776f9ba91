"""The channels of a tape: the arrays through which the kernel sends and mixes, and the account of what it sent."""

import ctypes
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import RankError
from lugt_mpi.engine.compiled.native import Callbacks, Clock, address, call, inlined, seconds_now, summing
from lugt_mpi.engine.compiled.quantizer import Quantizer, decode, encode
from lugt_mpi.engine.compiled.tape import Tape
from lugt_mpi.engine.compression import Compression
from lugt_mpi.engine.schedule import COMMUNICATE
from lugt_mpi.network.codecs import Quantize
from lugt_mpi.network.wires import Wires

DONE, UNSENT, WAITING, FAILED = range(4)  # how far an exchange has come when the kernel calls back
LAYER, VECTORS, LEAVES, STACK_ROWS = range(4)  # of a channel
STATUS_WORDS = 16  # more than a flag and the status of any MPI take


class Network(NamedTuple):
    channels: Array = np.empty((0, 0), np.int64)
    row_starts: Array = np.empty((0, 0), np.int64)  # with the next two, each layer's matrices in CSR form
    columns: Array = np.empty(0, np.int64)
    weights: Array = np.empty((0, 0))
    stack: Array = np.empty(0)  # one exchange is under way at a time, so all channels share it
    quantizer: Quantizer = Quantizer()
    send: int = 0  # the address of a function that takes an exchange on from its stage
    directs: Array = np.empty((0, 0), np.int64)  # for each channel, the numbers of its `Direct`, or zeros
    packings: Array = np.empty((0, 0), np.int64)  # of them all, one after another
    packing_starts: Array = np.empty(0, np.int64)
    memcpy: int = 0
    answer: Array = np.empty(0, np.int64)  # room for MPI's flag and status
    stamps: Array = np.empty((0, 0))  # of each direct exchange: the channel, the start and the end


class Exchanges:
    def __init__(
        self, tape: Tape, wires: Wires, shape: tuple[int, ...], compression: Compression | None, callbacks: Callbacks
    ) -> None:
        layers = wires.layers.each[: 1 + max((layer for layer, _ in tape.channels), default=0)]
        shares, (_, points, dim) = [layer.share for layer in layers], shape
        vectors = points * max((shares[layer].stack_rows * count for layer, count in tape.channels), default=0)
        stack, quantizer = np.zeros(vectors * dim), Quantizer()
        sent, size = stack, dim
        if compression and isinstance(compression.codec, Quantize):
            _, size, sent = quantizer = Quantizer.of(compression.codec.bits, dim, vectors)
        self._channels = [wires.open(layer, count * points * size, sent.dtype, sent) for layer, count in tape.channels]
        sends, directs = [each.timed() for each in self._channels], [each.direct() for each in self._channels]
        self._most_in_a_move = any(directs) * max(len(tape.sends(move)) for move in range(len(tape.starts) - 1))

        def send(channel: int, stage: int) -> None:
            if stage == FAILED:
                raise RankError("MPI reported an error in an exchange with the neighbours")
            (sends[channel] if stage == UNSENT else directs[channel].wait)()  # type: ignore[misc, union-attr]

        offsets = np.cumsum([0, *(len(share.columns) for share in shares)])
        table = [
            (layer, count, bool(sends[index]), shares[layer].stack_rows)
            for index, (layer, count) in enumerate(tape.channels)
        ]
        self._network = Network(
            np.array(table, dtype=np.int64).reshape(-1, 4),
            np.array([share.starts + offset for share, offset in zip(shares, offsets, strict=False)]),
            np.concatenate([share.columns for share in shares]),
            np.ascontiguousarray(np.hstack([share.weights for share in shares])),
            stack,
            quantizer,
            callbacks.address_of(send),
            np.array([each[:6] if each else [0] * 6 for each in directs], dtype=np.int64).reshape(-1, 6),
            np.vstack([np.empty((0, 3), np.int64), *(each.packing for each in directs if each)]),
            np.cumsum([0, *(len(each.packing) if each else 0 for each in directs)]),
            address(ctypes.CDLL(None).memcpy),
            np.zeros(STATUS_WORDS, np.int64),
        )

    def network_for(self, moves: Array) -> Network:
        most = self._most_in_a_move * np.count_nonzero(moves[:, 0] >= COMMUNICATE)
        return self._network._replace(stamps=np.full((most, 3), -1.0))

    def note(self, stamps: Array) -> None:
        for index, channel in enumerate(self._channels):
            channel.stamps.frombytes(stamps[:, 1:].compress(stamps[:, 0] == index, axis=0).tobytes())


@inlined
def exchange(network: Network, channel: int, shape: tuple[int, int, int], sent: int, clock: Clock) -> bool:
    """Fill the rest of the stack. `sent` exchanges have come before. False if Python raised an exception."""
    (agents, points, dim), quantizer, stamps = shape, network.quantizer, network.stamps
    per_row, is_direct = network.channels[channel, VECTORS] * points, network.directs[channel, 0] != 0
    if quantizer.bits:
        encode(quantizer, network.stack, agents * per_row, dim)
    stage = UNSENT if network.channels[channel, LEAVES] else DONE
    if is_direct:
        stamps[sent, 0], stamps[sent, 1] = channel, seconds_now(clock)
        for row in range(network.packing_starts[channel], network.packing_starts[channel + 1]):
            call(network.memcpy, network.packings[row, 0], network.packings[row, 1], network.packings[row, 2])
        stage = exchange_directly(network.directs[channel], network.answer)
    if stage != DONE and call(network.send, channel, stage, 0):
        return False
    if is_direct:
        stamps[sent, 2] = seconds_now(clock)
    if quantizer.bits:
        decode(quantizer, network.stack, network.channels[channel, STACK_ROWS] * per_row, dim)
    return True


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
