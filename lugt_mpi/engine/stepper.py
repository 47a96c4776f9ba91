"""Carry out the schedule's moves by calling the method on NumPy arrays."""

import copy
import time
from typing import Any, Protocol

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.memory import make_room
from lugt_mpi.engine.algorithm import Algorithm
from lugt_mpi.engine.calls import Memories, Progress, calls_of
from lugt_mpi.engine.compression import CodedMixer, Compressed
from lugt_mpi.engine.decay import FallingStep
from lugt_mpi.engine.figures import MARK_WIDTH, Tally
from lugt_mpi.engine.lossy import Lossy
from lugt_mpi.engine.mixing import Mixer
from lugt_mpi.engine.oracle import Oracle
from lugt_mpi.engine.schedule import COMMUNICATE, LOCAL, RECORD
from lugt_mpi.engine.system import System
from lugt_mpi.graphs.gossip import Exchange
from lugt_mpi.methods import Communicates
from lugt_mpi.network.wires import Wires

STATE, MEMORY = "state_", "memory_"  # how the names of saved arrays begin


class Stepper(Protocol):
    wires: Wires
    tally: Tally

    def begin(self) -> None:
        """Go to the start, by the method's `init`."""

    def look_ahead(self, done: int, rounds_left: float) -> None:
        """Hear, before each block, about how many rounds are to come."""

    def play(self, moves: Array, block: Array, row: int) -> Array:
        """Write each record into `block` from `row` on. Return its mark, with the seconds since the call."""

    def arrays(self) -> dict[str, Array]:
        """The method's state and the wrappers' memories."""

    def restore(self, arrays: dict[str, Array]) -> None: ...


class ArrayStepper:
    def __init__(self, system: System, algorithm: Algorithm, wires: Wires) -> None:
        make_room(system.numbers_per_rank * algorithm.points)
        self.system, self.algorithm, self.wires = system, algorithm, wires
        self.tally = Tally(passes_per_gradient=system.effort.gradient)
        self.state: Any = None  # the method's own named tuple
        self.recorded: list[int] = []
        self.rehearsed_shapes: dict[str, tuple[int, ...]] = {}  # of `arrays` after a step, which `init` may not show
        self._progress = Progress(self.tally)
        self._mixer = Mixer(system.group, wires, system.objective.start.dtype, self.tally)
        self.oracle = Oracle(system, self.tally, algorithm.inverse_diagonal)

    def begin(self) -> None:
        self.tally.reset()
        self._progress.forget_calls()
        self._method = copy.copy(self.algorithm.method)  # whatever it keeps on itself starts afresh too
        self._memories = Memories()
        self._connect()
        start = self.system.objective.starting_points(self.algorithm.points)
        self.state = self._method.init(start, self._grad, self._mixes[0])
        self._check_state(start.shape)
        self.recorded = [self.state._fields.index(name) for name in self.algorithm.recorded]

    def rehearse(self) -> None:
        """Open every channel and use it once, so that no round is charged for making connections."""
        self.begin()
        shape = self.state.x.shape
        for phase in range(len(self._mixes)):
            self.play(np.array([[COMMUNICATE + phase, 1]]), np.empty((0, 0, 0)), 0)
            self._check_state(shape)
        self.rehearsed_shapes = {name: array.shape for name, array in self.arrays().items()}
        self.state = None
        self.wires.forget()

    def look_ahead(self, done: int, rounds_left: float) -> None:
        pass

    def play(self, moves: Array, block: Array, row: int) -> Array:
        local, communicate, grad, clock = self._local, self._communicate, self._grad, time.perf_counter
        state, tally, began, marks = self.state, self.tally, clock(), []
        self.state = None  # or the state of this moment would stay in memory until the last move
        self._progress.forget_calls()
        targets = list(zip(self.recorded, block.swapaxes(1, 2), strict=False))
        lends = len(block) > len(targets)  # its gradients, to the monitor
        self.oracle.record = block[:, :, row - 1] if lends and row else None
        for move, times in moves.tolist():
            if move == RECORD:
                for field, target in targets:
                    target[row] = state[field]
                if self._lossy and len(targets) > 1:  # the tracker, as it will be once all is taken back
                    self._lossy.take_back(targets[1][1][row])
                if lends:
                    self.oracle.record = block[:, :, row]
                marks.append((*tally.counts(), clock() - began))
                row += 1
            elif move == LOCAL:
                for _ in range(times):
                    tally.iteration += 1
                    state = local(state, grad)
            else:
                tally.iteration += 1
                state = communicate(state, grad, self._mixes[move - COMMUNICATE])
        self.state, self.oracle.record = state, None
        return np.array(marks, dtype=float).reshape(-1, MARK_WIDTH)

    def arrays(self) -> dict[str, Array]:
        named = [(STATE + name, value) for name, value in self.state._asdict().items()]
        named += [(MEMORY + name, value) for name, value in self._memories.items()]
        return {name: np.asarray(value) for name, value in named}

    def restore(self, arrays: dict[str, Array]) -> None:
        values: dict[str, Any] = {name: array if array.ndim else array.item() for name, array in arrays.items()}
        self.state = type(self.state)(*(values[STATE + name] for name in self.state._fields))
        for name, value in values.items():
            if name.startswith(MEMORY):
                self._memories.restore(name.removeprefix(MEMORY), value)

    def _connect(self) -> None:
        """Put the features between the method and the oracle and the network."""
        system, algorithm, memories, progress = self.system, self.algorithm, self._memories, self._progress
        faults = algorithm.faults
        exchange: Exchange = self._mixer.exchange
        falling = FallingStep(self._method, algorithm.decay, self.tally).applied_to
        self._local, self._communicate = falling(self._method.local), falling(self._method.communicate)
        self._lossy = lossy = Lossy(faults, system, self._mixer, progress, memories) if faults else None
        if algorithm.compression:
            send = CodedMixer(algorithm.compression.codec, self._mixer, system.seed, progress)
            exchange = Compressed(algorithm.compression, send, system, progress, memories).exchange
        if lossy:
            exchange, first = lossy.exchange, self._method.communicates is Communicates.FIRST
            self._local = lossy.without_the_absent(self._local, False, first)
            self._communicate = lossy.without_the_absent(self._communicate, True, first)
        self._grad, self._mixes = calls_of(
            system, algorithm.wrappers, self.oracle, exchange, progress, memories, lossy.where_missed if lossy else None
        )

    def _check_state(self, shape: tuple[int, ...]) -> None:
        state, recorded = self.state, self.algorithm.recorded
        if not set(recorded) <= set(getattr(state, "_fields", ())):
            raise InputError(f"a method's state must be a named tuple with the fields {', '.join(recorded)}")
        for name, value in state._asdict().items():
            if not isinstance(value, np.ndarray | np.generic | int | float):
                raise InputError(f"the state's field {name} is a {type(value).__name__}: make it an array or a number")
            if name in recorded and np.shape(value) != shape:
                raise InputError(f"the state's field {name} must keep the shape of x, {shape}, not {np.shape(value)}")
