"""Find a minimiser of f + r from gradients and the prox alone: FISTA comes near, and Newton's steps settle it."""

import math
from collections.abc import Callable

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, gmres

from lugt_mpi.base.arrays import Array
from lugt_mpi.problems.proximal import Proximal
from lugt_mpi.tuning.curvature import Curvature
from lugt_mpi.tuning.minimising import SETTLED, SETTLED_IN_FLOAT32, Located, Solution, solver_scale, weight_sizes
from lugt_mpi.tuning.pooled import OverBudget, Pooled

FIRST_STRETCH = 30  # steps of FISTA; each further stretch is twice as long
NEWTON_STEPS = 10
KRYLOV_STEPS = 200
NUDGE = 1e-7  # of the largest weight: few kinks of the prox are this near, and rounding is far below


def locate_composite(pooled: Pooled, start: Curvature, x: Array, near: bool) -> Located:
    """As `locate`."""
    descent = _Descent(pooled, start, x)
    try:
        stretch = 0 if near else FIRST_STRETCH
        while math.isfinite(descent.x.sum()):
            descent.go(stretch)
            if (located := _settle(pooled, start, descent)).finding != "unknown":
                return located
            stretch = max(FIRST_STRETCH, 2 * stretch)
    except OverBudget:
        pass
    return Located("unknown")


def free_part(proximal: Proximal, point: Array, steps: Array, nudges: Array) -> Callable[[Array], Array]:
    """The prox's derivative at a point, which leaves of a direction what r lets move."""
    centre = proximal.prox(point, steps)

    def times(direction: Array) -> Array:
        reach = 1 / max(float(np.abs(direction / nudges).max()), 1e-300)
        change: Array = (proximal.prox(point + reach * direction, steps) - centre) / reach
        return change

    return times


class _Descent:
    """FISTA, which restarts when it turns uphill and halves a step that the curvature does not bear."""

    def __init__(self, pooled: Pooled, start: Curvature, x: Array) -> None:
        assert pooled.objective.proximal
        self._pooled, self.proximal = pooled, pooled.objective.proximal
        self.scale = solver_scale(start.roots) if self.proximal.rescales else np.full(len(x), start.roots.max())
        self.x, self._ahead, self._age, self._length = x, x, 0, 1.0
        self._gradient = pooled.value_and_gradient(x)[1] if x is not start.point.x else start.point.gradient

    @property
    def steps(self) -> Array:
        steps: Array = self._length / (self.scale if self.proximal.rescales else self.scale[:1]) ** 2
        return steps

    def go(self, count: int) -> None:
        for _ in range(count):
            x = self.proximal.prox(self._ahead - self.steps * self._gradient, self.steps)
            age = 0 if (self._ahead - x) / self.steps @ (x - self.x) > 0 else self._age + 1
            ahead = x + age / (age + 3) * (x - self.x)
            gradient, move = self._pooled.value_and_gradient(ahead)[1], ahead - self._ahead
            is_rounding = np.abs(move * self.scale).max() <= 1e-13 * np.abs(x * self.scale).max()
            if is_rounding or np.square(gradient - self._gradient) @ np.broadcast_to(self.steps, x.shape) <= move @ (
                move / self.steps
            ):
                self.x, self._ahead, self._age, self._gradient = x, ahead, age, gradient
                self._length *= 1.01
            else:
                self._length /= 2


def _settle(pooled: Pooled, start: Curvature, descent: _Descent) -> Located:
    """Newton's steps on x = prox(x − s ∇f(x)), for as long as they bring it closer to holding."""
    x, proximal, steps, scale, before = descent.x, descent.proximal, descent.steps, descent.scale, math.inf
    settled = SETTLED_IN_FLOAT32 if pooled.nature.single_precision else SETTLED
    for _ in range(NEWTON_STEPS):
        here = Curvature(pooled, pooled.at(x), start.roots)
        _, value, gradient, spread = here.point
        forward = x - steps * gradient
        residual = (x - proximal.prox(forward, steps)) * scale
        if not (missed := float(np.linalg.norm(residual))) < before:
            break
        largest = max(float(np.abs(x * start.roots).max()), float(np.median(spread / start.roots))) or 1.0
        free = free_part(proximal, forward, steps, NUDGE * largest / start.roots)

        def jacobian(z: Array, here: Curvature = here, free: Callable[[Array], Array] = free) -> Array:
            direction = z / scale
            product: Array = z - scale * free(direction - steps * here.times(direction[None])[0])
            return product

        operator = LinearOperator((len(x), len(x)), jacobian, dtype=float)
        rounding = 1e-15 * float(np.linalg.norm(forward * scale))
        scaled, unsolved = gmres(operator, residual, rtol=1e-5, atol=rounding, restart=KRYLOV_STEPS, maxiter=1)
        size = float(np.abs(scaled / scale * start.roots).max())
        if size <= settled * largest and (not unsolved or missed <= 1e3 * rounding):
            if not pooled.exact and here.is_small and _curves_down(np.array([*map(jacobian, np.eye(len(x)))])):
                return Located("saddle")
            x = proximal.prox(forward, steps)
            sizes = weight_sizes(np.abs(x * start.roots), max(100 * size, 1e-11 * largest), largest) / start.roots
            return Located(
                "found", Solution(x, value + float(proximal.value(x[None])[0]), sizes, size / start.roots), here
            )
        x, before = x - scaled / scale, missed
    return Located("unknown")


def _curves_down(jacobian: Array) -> bool:
    return bool(np.linalg.eigvals(jacobian).real.min() < -1e-4)
