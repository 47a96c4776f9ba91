"""A user's own objective, called so that nothing it does or returns can corrupt a run."""

import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.base.errors import InputError

FAR_OUT = 1e15  # times the start's size. Only a diverging run gets there, and libraries may overflow unseen


class AgentObjective(Protocol):
    """One agent's f_i. It also has `dim` or a starting point `x0`, and may have `smoothness` and `metrics`."""

    def value(self, x: Array) -> float: ...
    def gradient(self, x: Array) -> Array: ...


class Fault(NamedTuple):
    """Something that a user's objective returned and should not have."""

    message: str
    is_nan: bool  # then the point may be to blame, for lying outside the objective's domain


class Member(NamedTuple):
    """One function of one agent."""

    agent: int
    name: str
    call: Callable[[Array], ArrayLike]
    shape: tuple[int, ...]  # of what it must return


class OwnObjective:
    """The user's objects for the agents of this rank.

    A bad return value is not raised, since the other ranks would be left waiting. It becomes NaN, and leaves a fault.
    """

    def __init__(self, functions: dict[int, AgentObjective], counts: Array | None = None) -> None:
        """`counts` are of each agent's rows, if those came from --data."""
        self.functions = functions
        self.counts = np.zeros(len(functions), int) if counts is None else counts
        starts = [_start_of(function, agent) for agent, function in self.functions.items()]
        self.start = starts[0]
        self.agents, self.dim = len(functions), len(self.start)
        self.dims = {len(start) for start in starts}
        self.values = [Member(agent, "value", each.value, ()) for agent, each in self.functions.items()]
        self.gradients = [
            Member(agent, "gradient", each.gradient, (self.dim,)) for agent, each in self.functions.items()
        ]
        self.dtype: type[np.floating] = np.float64  # of the points that the user's functions get
        self._fault: Fault | None = None
        self._probing = False
        self._far_out = FAR_OUT * (1 + float(np.abs(self.start).max()))

    def gradient(self, x: Array) -> Array:
        return self.evaluate(self.gradients, x)

    def total(self, points: Array) -> tuple[Array, Array]:
        everywhere = np.broadcast_to(points, (self.agents, *points.shape))
        values, gradients = self.evaluate(self.values, everywhere), self.gradient(everywhere)
        return values.sum(axis=0), gradients.sum(axis=0)

    def take_fault(self) -> Fault | None:
        fault, self._fault = self._fault, None
        return fault

    @contextmanager
    def probing(self) -> Iterator[None]:
        self._probing = True
        try:
            yield
        finally:
            self._probing = False

    def evaluate(self, members: list[Member], x: Array) -> Array:
        """Each member at each of its own points. A point that is not finite is not the user's to handle."""
        results = np.full((*x.shape[:2], *members[0].shape), np.nan, x.dtype)
        out_of_range: list[str] = []
        with np.errstate(over="call", under="call", call=lambda kind, _: out_of_range.append(kind)):
            for index, place in zip(*np.nonzero(np.isfinite(x).all(axis=-1)), strict=True):
                out_of_range.clear()
                result = self._call(members[index], x[index, place])
                excused = self._probing or out_of_range
                if not excused and np.isnan(result).any() and np.abs(x[index, place]).max() < self._far_out:
                    self._note(members[index], x[index, place], "NaN", "make it defined there", is_nan=True)
                results[index, place] = result
        return results

    def _call(self, member: Member, point: Array) -> Array:
        try:
            returned = member.call(point.astype(self.dtype))  # a copy, which it may change
        except OverflowError:
            return np.array(np.inf)
        except Exception:
            if not self._probing:
                raise
            return np.array(np.nan)
        try:
            result = np.asarray(returned)
        except ValueError:  # ragged
            result = np.array(None)
        if result.dtype.kind not in "fiu":
            found = reprlib.repr(returned)
        elif result.shape == member.shape or (result.size == 1 and not member.shape):
            return result.reshape(member.shape)
        else:
            found = f"the shape {result.shape}" if result.ndim else f"the number {result}"
        wanted = f"real numbers in the shape {member.shape}" if member.shape else "one real number"
        self._note(member, point, found, f"it must return {wanted}", is_nan=False)
        return np.array(np.nan)

    def _note(self, member: Member, point: Array, found: str, cure: str, is_nan: bool) -> None:
        if self._fault is None or (self._fault.is_nan and not is_nan):
            where = np.array2string(point, precision=4, threshold=6, max_line_width=200)
            self._fault = Fault(
                f"agent {member.agent}: {member.name}(x) returned {found} at x = {where}: {cure}", is_nan
            )


class OwnBatches:
    def __init__(self, objective: OwnObjective, size: int, seed: int) -> None:
        self._objective, self.size, self._seed = objective, size, seed
        self._functions = {agent: getattr(each, "batch_gradient", None) for agent, each in objective.functions.items()}
        if not all(self._functions.values()):
            raise InputError("--batch-size needs the objective to define batch_gradient(x, size, random)")

    def gradient(self, x: Array, draw: int) -> Array:
        return self._objective.evaluate([self._member(agent, draw) for agent in self._functions], x)

    def _member(self, agent: int, draw: int) -> Member:
        def call(point: Array) -> ArrayLike:
            batch_gradient = self._functions[agent]
            assert batch_gradient
            gradient: ArrayLike = batch_gradient(point, self.size, random_stream(self._seed, Stream.BATCH, agent, draw))
            return gradient

        return Member(agent, "batch_gradient", call, (self._objective.dim,))


def _start_of(function: AgentObjective, agent: int) -> Array:
    if not (hasattr(function, "value") and hasattr(function, "gradient")):
        raise InputError(f"agent {agent}: the objective must have the methods value(x) and gradient(x)")
    given, dim = getattr(function, "x0", None), getattr(function, "dim", None)
    if given is None and dim is None:
        raise InputError(f"agent {agent}: the objective must have `dim`, or a starting point `x0`")
    start = np.zeros(dim or 0) if given is None else np.array(given, dtype=float)
    if start.ndim != 1 or not start.size or not np.isfinite(start).all():
        raise InputError(f"agent {agent}: x0 must be a flat vector of finite numbers")
    return start
