"""Carry out the schedule's moves by running a method's tape in the kernel."""

import ctypes
import time

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.base.errors import InputError, RankError
from lugt_mpi.engine.compiled import kernel
from lugt_mpi.engine.compiled.draws import NEXT, always, drawn_by
from lugt_mpi.engine.compiled.losses import Losses, losses_of
from lugt_mpi.engine.compiled.native import Callbacks, address
from lugt_mpi.engine.compiled.quantizer import Quantizer
from lugt_mpi.engine.compiled.tape import Tape
from lugt_mpi.engine.compiled.terms import terms_of
from lugt_mpi.engine.compression import Compression
from lugt_mpi.engine.schedule import COMMUNICATE, RECORD
from lugt_mpi.engine.stepper import MEMORY, STATE, ArrayStepper
from lugt_mpi.network.codecs import Quantize
from lugt_mpi.problems.batches import Minibatches

STATUS_WORDS = 16  # more than a flag and the status of any MPI take
NO_RECORDS = np.empty((0, 0, 0, 1, 1))
AGREEMENT = 1e-9  # of a field's largest entry: rounding stays far below this, and any other rule far above


class CompiledStepper:
    """Takes over from an array stepper, which first shows what each move does and what it costs."""

    def __init__(self, tape: Tape, arrays: ArrayStepper) -> None:
        self.wires, self.tally = arrays.wires, arrays.tally
        self._names, self._shape = [STATE + name for name in arrays.state._fields], arrays.state.x.shape
        self._registers, self._bank = np.zeros((tape.registers, arrays.state.x.size)), 0
        self._recorded, self._terms = (
            np.array(arrays.recorded),
            terms_of(arrays.system.objective, arrays.algorithm.inverse_diagonal),
        )
        self._program = tape.instructions, tape.coefficients, tape.starts, tape.diagonals
        self._clock = address(ctypes.CDLL(None).clock_gettime), time.CLOCK_MONOTONIC, np.zeros(2, dtype=np.int64)
        self._callbacks, batches = Callbacks(), arrays.system.objective.batches
        self._batches = (
            drawn_by(batches.sampler.group, self._callbacks)
            if isinstance(batches, Minibatches)
            else always(np.arange(len(self._terms.targets)))
        )
        self._connect(tape, arrays.algorithm.compression)
        self._memories = np.zeros((len(tape.memories), arrays.state.x.size))
        self._losses, named = Losses(), dict(zip(tape.memories, self._memories.reshape(-1, *self._shape), strict=True))
        if faults := arrays.algorithm.faults:
            sizes = [tape.channels[channel][1] for channel in tape.sends(COMMUNICATE)]
            self._losses, named = losses_of(faults, arrays.system, sizes, self._shape[1], self._callbacks)
        self._remembered = {MEMORY + name: array for name, array in named.items()}

        state = {name: np.zeros_like(array) for name, array in self._remembered.items()} | arrays.arrays()
        counts = self.tally.counts()
        try:
            self._costs = self._prove(tape, arrays)
        finally:
            arrays.restore(state)
            self.tally.reset(counts)
            self.wires.forget()
        self.restore(state)
        # What `init` left in the wrappers' memories belongs in a checkpoint, though no step reads it.
        self._remembered |= {name: array for name, array in state.items() if name not in self.arrays()}

    def begin(self) -> None:
        raise NotImplementedError("a run begins in NumPy")

    def look_ahead(self, done: int, rounds_left: float) -> None:
        pass

    def play(self, moves: Array, block: Array, row: int) -> Array:
        seconds = self._run(moves, block, row)
        counts = np.cumsum(self._costs[moves[:, 0]] * moves[:, 1:], axis=0) + self.tally.counts()
        self.tally.reset(counts[-1].tolist())
        return np.column_stack([counts[moves[:, 0] == RECORD], seconds])

    def arrays(self) -> dict[str, Array]:
        held = self._registers[self._bank :: 2]
        state = {name: vector.reshape(self._shape) for name, vector in zip(self._names, held, strict=False)}
        return state | self._remembered

    def restore(self, arrays: dict[str, Array]) -> None:
        for name, register in self.arrays().items():
            register[...] = arrays[name]

    def _run(self, moves: Array, block: Array, row: int) -> Array:
        """The seconds at each record."""
        seconds = np.empty(np.count_nonzero(moves[:, 0] == RECORD))
        record = self._recorded[: len(block)], block.reshape(*block.shape[:3], self._shape[1] * self._shape[2]), row
        most = self._most_exchanges * np.count_nonzero(moves[:, 0] >= COMMUNICATE) if self._directs.any() else 0
        stamps = np.full((most, 3), -1.0)  # the channel, the start and the end
        self._batches.numbers[NEXT], self._losses.coins.numbers[NEXT] = self.tally.gradients, self.tally.exchanges
        began = time.clock_gettime(time.CLOCK_MONOTONIC)
        self._bank = kernel.play(
            moves,
            self._program,
            self._network,
            (self._directs, self._answer, stamps),
            self._terms,
            self._batches,
            self._quantizer,
            self._losses,
            self._memories,
            self._registers,
            self._bank,
            self._shape,
            (*record, seconds),
            self._clock,
        )
        self._callbacks.raise_failure()
        for index, channel in enumerate(self._channels if most else ()):
            channel.stamps.frombytes(stamps[:, 1:].compress(stamps[:, 0] == index, axis=0).tobytes())
        return seconds - began

    def _prove(self, tape: Tape, arrays: ArrayStepper) -> Array:
        """Play each move both ways from a random state, and return what NumPy's counted."""
        system, scale = arrays.system, np.maximum(np.abs(arrays.state.x).max(axis=0), 1e-3)
        random = random_stream(0, Stream.PROBE, system.own.start)
        arrays.restore(
            {
                name: scale * random.random(array.shape)
                if array.ndim > 1
                else random.integers(2, size=len(array)).astype(array.dtype)
                for name, array in self.arrays().items()
            }
        )
        costs, agrees = np.zeros((len(tape.starts) - 1, len(self.tally.counts())), dtype=np.int64), True
        for move in np.flatnonzero(np.diff(tape.starts)):
            self.restore(arrays.arrays())
            self.tally.reset()
            arrays.play(np.array([[move, 1]]), NO_RECORDS, 0)
            costs[move] = self.tally.counts()
            self.tally.reset()
            self._run(np.array([[move, 1]]), NO_RECORDS, 0)
            expected = arrays.arrays()
            for name, found in self.arrays().items():
                size = max(np.abs(expected[name]).max(), scale.max())
                agrees &= not (np.abs(np.subtract(found, expected[name], dtype=float)) > AGREEMENT * size).any()
        if not system.group.combine(agrees, all):
            raise InputError("the method's tape does not take the steps that it takes in NumPy")
        return costs

    def _connect(self, tape: Tape, compression: Compression | None) -> None:
        """One exchange is under way at a time, so all channels share one stack."""
        layers = self.wires.layers.each[: 1 + max((layer for layer, _ in tape.channels), default=0)]
        shares, (_, points, dim) = [layer.share for layer in layers], self._shape
        vectors = points * max((shares[layer].stack_rows * count for layer, count in tape.channels), default=0)
        stack, self._quantizer = np.zeros(vectors * dim), Quantizer()
        sent, size = stack, dim
        if compression and isinstance(compression.codec, Quantize):
            _, size, sent = self._quantizer = Quantizer.of(compression.codec.bits, dim, vectors)
        self._channels = [
            self.wires.open(layer, count * points * size, sent.dtype, sent) for layer, count in tape.channels
        ]
        sends, directs = [each.timed() for each in self._channels], [each.direct() for each in self._channels]
        self._directs = np.array([each[:-1] if each else [0] * 6 for each in directs], dtype=np.int64).reshape(-1, 6)
        self._most_exchanges = max(len(tape.sends(move)) for move in range(len(tape.starts) - 1))
        self._answer = np.zeros(STATUS_WORDS, np.int64)

        def send(channel: int, stage: int) -> None:
            if stage == kernel.FAILED:
                raise RankError("MPI reported an error in an exchange with the neighbours")
            (sends[channel] if stage == kernel.UNSENT else directs[channel].wait)()  # type: ignore[misc, union-attr]

        offsets = np.cumsum([0, *(len(share.columns) for share in shares)])
        table = [
            (layer, count, bool(sends[index]), shares[layer].stack_rows)
            for index, (layer, count) in enumerate(tape.channels)
        ]
        self._network = (
            np.array(table, dtype=np.int64).reshape(-1, 4),
            np.array([share.starts + offset for share, offset in zip(shares, offsets, strict=False)]),
            np.concatenate([share.columns for share in shares]),
            np.ascontiguousarray(np.hstack([share.weights for share in shares])),
            stack,
            self._callbacks.address_of(send),
        )
