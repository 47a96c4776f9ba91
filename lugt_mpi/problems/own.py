"""A user's own objective."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.base.errors import InputError

POWER_STEPS = 20
GRADIENT_TOLERANCE = 1e-3


class AgentObjective(Protocol):
    """One agent's f_i. It also has `dim` or a starting point `x0`, and may have `smoothness`, its L."""

    def value(self, x: Array) -> float: ...
    def gradient(self, x: Array) -> Array: ...


class OwnObjective:
    """The objects that `make(agent, agents)` returns for the agents of this rank."""

    def __init__(self, make: Callable[[int, int], AgentObjective], own: range, agents: int, seed: int) -> None:
        if not callable(make):
            raise InputError("--problem must name a function or class that takes (agent, agents)")
        self._own, self._seed = own, seed
        self._functions: list[Any] = [make(agent, agents) for agent in own]
        starts = [_start_of(function, agent) for agent, function in self._each()]
        self.start = starts[0]
        self.agents, self.dim = len(own), len(self.start)
        self.dims = {len(start) for start in starts}

    def gradient(self, x: Array) -> Array:
        return self._at_each_point(x, lambda agent, function, point: function.gradient(point))

    def total(self, points: Array) -> tuple[Array, Array]:
        values = [sum(float(function.value(point.copy())) for function in self._functions) for point in points]
        gradients = self.gradient(np.broadcast_to(points, (self.agents, *points.shape)))
        return np.array(values), gradients.sum(axis=0)

    def smoothness(self, start: Array) -> Array:
        """As given, or else the curvature near the start, by power iteration on differences of gradients."""
        found = []
        for agent, function in self._each():
            curvature = getattr(function, "smoothness", None)
            if curvature is None:
                point, direction = self._probe(agent, start)
                nudge, gradient = 1e-4 * max(1.0, float(np.linalg.norm(point))), np.array(function.gradient(point))
                for _ in range(POWER_STEPS):
                    change = (function.gradient(point + nudge * direction) - gradient) / nudge
                    if not (curvature := float(np.linalg.norm(change))) > 0:
                        break
                    direction = change / curvature
            found.append(curvature)
        return np.array(found, dtype=float)

    def check_gradients(self, start: Array) -> None:
        """Compare with central differences, near the start but not at it, where wrong terms often vanish."""
        for agent, function in self._each():
            point, direction = self._probe(agent, start)
            gradient = np.array(function.gradient(point.copy()), dtype=float)
            if gradient.shape != start.shape or np.size(function.value(point.copy())) != 1:
                raise InputError(
                    f"agent {agent}: value(x) must return a number and gradient(x) the shape {start.shape}, "
                    f"but the gradient has the shape {gradient.shape}"
                )
            size = float(np.linalg.norm(gradient))
            for along in (direction, gradient / size if size else -direction):
                claimed = float(gradient @ along)
                measured = [
                    float(function.value(point + nudge * along) - function.value(point - nudge * along)) / (2 * nudge)
                    for nudge in 10.0 ** np.arange(-8, 0)
                ]
                closest = min(measured, key=lambda slope: np.nan_to_num(abs(slope - claimed), nan=np.inf))
                # Nudges below the value's precision all measure 0, which must not excuse a gradient of 0.
                closest = closest or measured[-3]
                if not abs(closest - claimed) <= GRADIENT_TOLERANCE * max(abs(claimed), size / len(start) ** 0.5):
                    raise InputError(
                        f"agent {agent}: gradient(x) does not match value(x). Near the starting point it gives a "
                        f"slope of {claimed:.6g} where finite differences give {closest:.6g}: correct one of the two"
                    )

    def batches(self, size: int) -> "OwnBatches":
        if not all(hasattr(function, "batch_gradient") for function in self._functions):
            raise InputError("--batch-size needs the objective to define batch_gradient(x, size, random)")
        return OwnBatches(self, size)

    def batch_gradient(self, x: Array, size: int, draw: int) -> Array:
        def one(agent: int, function: Any, point: Array) -> Any:
            return function.batch_gradient(point, size, random_stream(self._seed, Stream.BATCH, agent, draw))

        return self._at_each_point(x, one)

    def _each(self) -> "zip[tuple[int, Any]]":
        return zip(self._own, self._functions, strict=True)

    def _at_each_point(self, x: Array, evaluate: Callable[[int, Any, Array], Any]) -> Array:
        result = np.full(x.shape, np.nan)
        for index, (agent, function) in enumerate(self._each()):
            for place, point in enumerate(x[index]):
                if np.isfinite(point).all():  # a diverged candidate is not the user's to handle
                    try:
                        result[index, place] = evaluate(agent, function, point.copy())
                    except OverflowError:
                        continue
        return result

    def _probe(self, agent: int, start: Array) -> tuple[Array, Array]:
        offset, direction = random_stream(self._seed, Stream.PROBE, agent).standard_normal((2, self.dim))
        return start + 0.03 * offset * np.where(start == 0, 1, np.abs(start)), direction / np.linalg.norm(direction)


class OwnBatches:
    def __init__(self, objective: OwnObjective, size: int) -> None:
        self._objective, self._size = objective, size

    def gradient(self, x: Array, draw: int) -> Array:
        return self._objective.batch_gradient(x, self._size, draw)


def _start_of(function: Any, agent: int) -> Array:
    if not (hasattr(function, "value") and hasattr(function, "gradient")):
        raise InputError(f"agent {agent}: the objective must have the methods value(x) and gradient(x)")
    given = getattr(function, "x0", None)
    if given is None and not hasattr(function, "dim"):
        raise InputError(f"agent {agent}: the objective must have `dim`, or a starting point `x0`")
    start = np.zeros(function.dim) if given is None else np.array(given, dtype=float)
    if start.ndim != 1 or not start.size or not np.isfinite(start).all():
        raise InputError(f"agent {agent}: x0 must be a flat vector of finite numbers")
    return start
