"""Carry out the schedule's moves by running a method's tape in the kernel."""

import ctypes
import time

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.compiled import kernel
from lugt_mpi.engine.compiled.draws import NEXT, always, drawn_by
from lugt_mpi.engine.compiled.exchanges import Exchanges
from lugt_mpi.engine.compiled.losses import Losses, losses_of
from lugt_mpi.engine.compiled.native import Callbacks, address
from lugt_mpi.engine.compiled.proof import prove
from lugt_mpi.engine.compiled.tape import Tape
from lugt_mpi.engine.compiled.terms import terms_of
from lugt_mpi.engine.schedule import COMMUNICATE, RECORD
from lugt_mpi.engine.stepper import MEMORY, STATE, ArrayStepper
from lugt_mpi.problems.batches import Minibatches


class CompiledStepper:
    """Takes over from an array stepper, which first shows what each move does and what it costs."""

    def __init__(self, tape: Tape, arrays: ArrayStepper) -> None:
        self.wires, self.tally = arrays.wires, arrays.tally
        system, algorithm, x = arrays.system, arrays.algorithm, arrays.state.x
        self._names, self._shape = [STATE + name for name in arrays.state._fields], x.shape
        self._registers, self._bank, self._recorded = np.zeros((tape.registers, x.size)), 0, np.array(arrays.recorded)
        self._program = tape.instructions, tape.coefficients, tape.starts, tape.diagonals
        self._clock = address(ctypes.CDLL(None).clock_gettime), time.CLOCK_MONOTONIC, np.zeros(2, dtype=np.int64)
        self._callbacks = callbacks = Callbacks()
        self._exchanges = Exchanges(tape, self.wires, x.shape, algorithm.compression, callbacks)

        self._terms = terms_of(system.objective, algorithm.inverse_diagonal)
        if isinstance(system.objective.batches, Minibatches):
            self._batches = drawn_by(system.objective.batches.sampler.group, callbacks)
        else:
            self._batches = always(np.arange(len(self._terms.targets)))

        self._memories = np.zeros((len(tape.memories), x.size))
        self._losses, named = Losses(), dict(zip(tape.memories, self._memories.reshape(-1, *x.shape), strict=True))
        if algorithm.faults:
            sizes = [tape.channels[channel][1] for channel in tape.sends(COMMUNICATE)]
            self._losses, named = losses_of(algorithm.faults, system, sizes, algorithm.points, callbacks)
        self._remembered = {MEMORY + name: array for name, array in named.items()}

        self._costs = np.zeros((len(tape.starts), len(self.tally.counts())), dtype=np.int64)  # until they are known
        self._costs = prove(self, arrays, np.flatnonzero(np.diff(tape.starts)))
        self.restore(state := arrays.arrays())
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
        seconds, network = np.empty(np.count_nonzero(moves[:, 0] == RECORD)), self._exchanges.network_for(moves)
        snapshots = block.reshape(*block.shape[:3], self._shape[1] * self._shape[2])
        self._batches.numbers[NEXT], self._losses.coins.numbers[NEXT] = self.tally.gradients, self.tally.exchanges
        began = time.clock_gettime(time.CLOCK_MONOTONIC)
        self._bank = kernel.play(
            moves,
            self._program,
            self._terms,
            self._batches,
            network,
            self._losses,
            self._registers,
            self._bank,
            self._memories,
            self._shape,
            (self._recorded[: len(block)], snapshots, row, seconds),
            self._clock,
        )
        self._callbacks.raise_failure()
        self._exchanges.note(network.stamps)
        return seconds - began
