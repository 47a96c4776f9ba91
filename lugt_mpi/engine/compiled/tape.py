"""Turn a method into a list of instructions by calling it on symbols, so that no rule is written twice."""

import copy
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple, NoReturn, cast

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.engine.algorithm import Algorithm
from lugt_mpi.engine.calls import Memories, Progress, calls_of, memory_name
from lugt_mpi.engine.compiled.purity import impurity
from lugt_mpi.engine.compression import CodedExchange, Compressed
from lugt_mpi.engine.figures import Tally
from lugt_mpi.engine.oracle import Oracle
from lugt_mpi.engine.schedule import COMMUNICATE, LOCAL
from lugt_mpi.engine.system import System
from lugt_mpi.graphs.gossip import Exchange
from lugt_mpi.methods.wrappers import SVRG
from lugt_mpi.network.codecs import Quantize

# An instruction is (operation, target, three sources, channel, slot). Unused registers are −1.
COMBINE, WEIGH, GRADIENT, PROX, PACK, SEND, MIX, UNPACK, RECALL, KEEP = range(10)
TERMS = 3  # in one pass over the vectors; few rules add more at a time
NOT_LINEAR = "the method is not linear in its state and gradients"

type Coefficient = float | Array  # a column, in a search


class Tape(NamedTuple):
    """Field f of the state is read from register 2f and written to 2f + 1; after each step the two swap."""

    instructions: Array
    coefficients: Array  # (instructions, TERMS, 1); in a search, the last axis has each number of an agent
    starts: Array  # the instructions of move k lie between starts[k] and starts[k + 1]
    diagonals: Array  # WEIGH multiplies by the row that its slot names
    channels: list[tuple[int, int]]  # layer, and number of vectors
    memories: list[str]  # the vectors that RECALL and KEEP name by their slot
    registers: int

    def sends(self, move: int) -> list[int]:
        """The channel of each of its exchanges."""
        instructions = self.instructions[self.starts[move] : self.starts[move + 1]]
        channels: list[int] = instructions[instructions[:, 0] == SEND, 5].tolist()
        return channels


class Symbol:
    """A linear combination of vectors. Anything else that a method tries with one raises an error."""

    __array_ufunc__ = None

    def __init__(self, recorder: Recorder, terms: dict[int, Coefficient]) -> None:
        self._recorder, self.terms = recorder, terms

    def __add__(self, other: Symbol | int) -> Symbol:
        if not isinstance(other, Symbol):
            return self if isinstance(other, int) and not other else NotImplemented
        names = self.terms | other.terms
        return Symbol(self._recorder, {name: self.terms.get(name, 0) + other.terms.get(name, 0) for name in names})

    __radd__ = __add__

    def __mul__(self, factor: Coefficient) -> Symbol:
        if isinstance(factor, np.ndarray) and factor.ndim == 1:
            return self._recorder.weigh(self, factor)
        if not (isinstance(factor, Real) or np.shape(factor)[1:] == (1,)):
            raise TypeError("not a number")
        return Symbol(self._recorder, {name: factor * coefficient for name, coefficient in self.terms.items()})

    __rmul__ = __mul__

    def __truediv__(self, divisor: Coefficient) -> Symbol:
        return self.__mul__(1 / divisor)

    def __neg__(self) -> Symbol:
        return self * -1

    def __sub__(self, other: Symbol | int) -> Symbol:
        return self + -other

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("not an array")

    # Python would answer these for any object, and not as it does for an array.
    __array__ = __bool__ = __eq__ = __ne__ = __iadd__ = __isub__ = __imul__ = __itruediv__ = _refuse


class Instruction(NamedTuple):
    operation: int
    target: int = -1
    sources: tuple[int, ...] = ()
    coefficients: tuple[Coefficient, ...] = ()
    channel: int = 0
    slot: int = 0


class Names(NamedTuple):
    """What the instructions of all the moves refer to by a number."""

    channels: list[tuple[int, int]]
    diagonals: list[Array]
    memories: list[str]


class Recorder:
    """The instructions of one step. Values are numbered in the order in which they arise."""

    def __init__(self, fields: int, names: Names, has_prox: bool) -> None:
        self._fields, self._values, self._names, self._has_prox = fields, fields, names, has_prox
        self._code: list[Instruction] = []
        self.inputs = [Symbol(self, {field: 1}) for field in range(fields)]

    def gradient(self, x: Symbol) -> Symbol:
        return self._result(Instruction(GRADIENT, sources=(self._value(x),)))

    def prox(self, x: Symbol, step: Coefficient) -> Symbol:
        return self._result(Instruction(PROX, sources=(self._value(x),), coefficients=(step,))) if self._has_prox else x

    def weigh(self, x: Symbol, diagonal: Array) -> Symbol:
        if not any(diagonal is known for known in self._names.diagonals):
            self._names.diagonals.append(diagonal)
        slot = [known is diagonal for known in self._names.diagonals].index(True)
        return self._result(Instruction(WEIGH, sources=(self._value(x),), slot=slot))

    def exchange(self, layer: int, vectors: Sequence[Symbol]) -> list[Symbol]:
        channel = _place(self._names.channels, (layer, len(vectors)))
        for slot, value in enumerate([self._value(vector) for vector in vectors]):
            self._code.append(Instruction(PACK, sources=(value,), channel=channel, slot=slot))
        self._code.append(Instruction(SEND, channel=channel))
        return [self._result(Instruction(MIX, channel=channel, slot=slot)) for slot in range(len(vectors))]

    def coded_exchange(self, layer: int, vectors: Sequence[Symbol]) -> list[tuple[Symbol, Symbol]]:
        """With a quantizer, SEND leaves in the stack what the messages decode to."""
        weighed, channel = self.exchange(layer, vectors), _place(self._names.channels, (layer, len(vectors)))
        sent = [self._result(Instruction(UNPACK, channel=channel, slot=slot)) for slot in range(len(vectors))]
        return list(zip(sent, weighed, strict=True))

    def recall(self, name: str) -> Symbol:
        return self._result(Instruction(RECALL, slot=_place(self._names.memories, name)))

    def keep(self, name: str, x: Symbol) -> None:
        self._code.append(Instruction(KEEP, sources=(self._value(x),), slot=_place(self._names.memories, name)))

    def finish(self, state: Sequence[Symbol]) -> list[Instruction]:
        """Give each value a register, reusing those of values that are no longer needed."""
        register = {field: 2 * field for field in range(self._fields)}
        for field, symbol in enumerate(state):
            value = self._value(symbol)
            if value in register:
                value = self._emit(Instruction(COMBINE, sources=(value,), coefficients=(1,)))
            register[value] = 2 * field + 1
        last_use = {source: index for index, each in enumerate(self._code) for source in each.sources}
        busy, code = set(range(2 * self._fields)), []
        for index, each in enumerate(self._code):
            if each.target >= 0 and each.target not in register:
                register[each.target] = min(set(range(len(busy) + 1)) - busy)
                busy.add(register[each.target])
            sources = tuple(register[source] for source in each.sources)
            code.append(each._replace(target=register.get(each.target, -1), sources=sources))
            done = {register[source] for source in each.sources if last_use[source] == index}
            busy -= {freed for freed in done if freed >= 2 * self._fields}
        return code

    def _value(self, symbol: Symbol) -> int:
        """Compute a symbol, once. The newest terms go first, so y + (g⁺ − g) still cancels before it adds."""
        terms = sorted(symbol.terms.items(), key=lambda term: -term[0])
        while len(terms) > 1 or np.any(terms[0][1] != 1):
            sources, coefficients = zip(*terms[:TERMS], strict=True)
            terms[:TERMS] = [(self._emit(Instruction(COMBINE, sources=sources, coefficients=coefficients)), 1)]
        symbol.terms = dict(terms)
        return terms[0][0]

    def _result(self, instruction: Instruction) -> Symbol:
        return Symbol(self, {self._emit(instruction): 1})

    def _emit(self, instruction: Instruction) -> int:
        self._code.append(instruction._replace(target=self._values))
        self._values += 1
        return self._values - 1


class TracedMemory(NamedTuple):
    """Stands for both `Memories` and one owner's `Memory`. What has not been kept yet is 0."""

    recorder: Recorder
    owner: str = ""

    def of(self, owner: str) -> TracedMemory:
        return self._replace(owner=owner)

    def get(self, key: str, _zero: int) -> Symbol:
        return self.recorder.recall(memory_name(self.owner, key))

    def __setitem__(self, key: str, x: Symbol) -> None:
        self.recorder.keep(memory_name(self.owner, key), x)


def _place[T](known: list[T], item: T) -> int:
    if item not in known:
        known.append(item)
    return known.index(item)


def trace(system: System, algorithm: Algorithm, state: tuple[Array, ...]) -> Tape:
    """Raises InputError, with the reason, for a method that no tape can stand for."""
    compression = algorithm.compression
    if compression and not (isinstance(compression.codec, Quantize) and not compression.codec.stochastic):
        raise InputError("every compressor but quantize runs in NumPy")
    if algorithm.faults and (algorithm.faults.absent or algorithm.faults.on_loss != "undo"):
        raise InputError("absent agents, and every --on-loss but undo, run in NumPy")
    if any(isinstance(wrapper, SVRG) for wrapper in algorithm.wrappers):
        raise InputError("variance reduction runs in NumPy")
    reasons = [impurity(algorithm.method, ("local", "communicate"))]
    reasons += [impurity(wrapper, ("grad", "mix")) for wrapper in algorithm.wrappers]
    if reason := next(filter(None, reasons), None):
        raise InputError(f"the method {reason}")
    if len({np.shape(vector) for vector in state}) > 1:
        raise InputError("the method's state is not all shaped like x")

    method, names = copy.copy(algorithm.method), Names([], [], [])

    def record(move: int) -> list[Instruction]:
        recorder = Recorder(len(state), names, bool(system.objective.proximal))
        oracle, exchange = cast(Oracle, recorder), cast(Exchange, recorder.exchange)
        if compression:
            send, memories = cast(CodedExchange, recorder.coded_exchange), cast(Memories, TracedMemory(recorder))
            exchange = Compressed(compression, send, system, Progress(Tally(iteration=1)), memories).exchange
        grad, mixes = calls_of(system, algorithm.wrappers, oracle, exchange, None, Memories())
        symbols = type(state)(*recorder.inputs)  # type: ignore[arg-type]
        if move == LOCAL:
            return recorder.finish(method.local(symbols, grad))
        return recorder.finish(method.communicate(symbols, grad, mixes[move - COMMUNICATE]))

    takes_local_steps = method.local_steps > 1 or method.starts_silent
    try:
        programs = [[], record(LOCAL) if takes_local_steps else []]
        programs += [record(COMMUNICATE + phase) for phase in range(len(system.layers.phases))]
        rows = np.array([np.broadcast_to(each, system.objective.term.dim) for each in names.diagonals], dtype=float)
    except TypeError, AttributeError, ValueError:
        raise InputError(NOT_LINEAR) from None

    if algorithm.faults and any(layer for layer, _ in names.channels):
        raise InputError("lost messages of mix.swap are made good in NumPy")

    code = [each for program in programs for each in program]
    instructions = np.array(
        [(each.operation, each.target, *(*each.sources, -1, -1, -1)[:TERMS], each.channel, each.slot) for each in code]
    )
    coefficients = np.zeros((len(code), TERMS, algorithm.points))
    for index, each in enumerate(code):
        for term, coefficient in enumerate(each.coefficients):
            coefficients[index, term] = np.ravel(coefficient)
    if algorithm.points > 1:
        coefficients = np.repeat(coefficients, system.objective.term.dim, axis=2)
    starts, registers = np.cumsum([0, *map(len, programs)]), (int(instructions[:, 1].max()) | 1) + 1
    diagonals = rows.reshape(-1, system.objective.term.dim)
    return Tape(instructions, coefficients, starts, diagonals, names.channels, names.memories, registers)
