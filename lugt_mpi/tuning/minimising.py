"""Find a minimiser of f: SciPy's L-BFGS comes near, and Newton's steps show whether it is one, and how exactly."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.sparse.linalg import LinearOperator, cg

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.problems.linear import LinearModel
from lugt_mpi.results.record import Finding
from lugt_mpi.tuning.curvature import FLAT, Curvature
from lugt_mpi.tuning.pooled import OverBudget, Pooled

RESTARTS = 8  # of L-BFGS, each with the scales of where the last one ended
NEWTON_STEPS = 60  # at a degenerate minimiser each gains only a third
SHRINKAGE = 0.8  # Newton's steps shrink at least this fast near any minimiser, and not on the way to infinity
SETTLED, SETTLED_IN_NOISE, SETTLED_IN_FLOAT32 = 1e-9, 1e-6, 1e-4  # the last step, relative to the largest weight
EVEN_SCALES = 100  # the spread of H's diagonal up to which the variables are left as they are
SADDLE_STEPS = 30  # of Lanczos, in search of negative curvature
NEARLY_FLAT, FLAT_PROBES = 1e-5, 4  # of the largest curvature; and the directions in which f is then tried
FLATTENED = 1e-12  # of a variable's curvature at the start; a classifier gets below this only by separating rows


class BeyondPrecision(Exception):
    """f slopes along a direction whose curvature rounding has swallowed, so nothing shows where that ends."""


class Solution(NamedTuple):
    x: Array
    value: float
    sizes: Array  # against which an error in each weight is judged
    uncertainty: Array  # of each weight


class Located(NamedTuple):
    finding: Finding
    solution: Solution | None = None
    curvature: Curvature | None = None  # at the solution, or as near as makes no difference


def locate(pooled: Pooled, start: Curvature, x: Array, near: bool) -> Located:
    """The minimiser that descent from x leads to. `near` says that Newton's steps alone may well find it."""
    try:
        here = start if x is start.point.x else Curvature(pooled, pooled.at(x), start.roots)
        located = _settle(pooled, start, here) if near or not here.point.gradient.any() else Located("unknown")
        for _ in range(RESTARTS):
            if located.solution or np.array_equal(x := _descend(pooled, here), here.point.x):
                break
            here = Curvature(pooled, pooled.at(x), here.roots)
            if (located := _settle(pooled, start, here)).finding == "unbounded":
                break
    except OverBudget, BeyondPrecision:
        return Located("unknown")
    return located


def solver_scale(roots: Array) -> Array:
    """Of many minimisers, unscaled variables lead to the one that a run finds, so they are kept where they can be."""
    return roots if roots.max() ** 2 > EVEN_SCALES * roots.min() ** 2 else np.full(len(roots), roots.max())


def _descend(pooled: Pooled, here: Curvature) -> Array:
    x, value, gradient, spread = here.point
    # Where a loss has saturated, its slope still shows the scale: ‖∇f‖² ≤ 2 L f.
    scale = solver_scale(np.maximum(here.roots, spread / math.sqrt(2 * abs(value) or math.inf) / 10))
    if not 0 < (length := float(np.linalg.norm(gradient / scale))) < math.inf:
        return x

    def rescaled(z: Array) -> tuple[float, Array]:
        """So that the first gradient is a unit vector, and f falls by about 1."""
        found, slope = pooled.value_and_gradient(x + z * length / scale)
        if not np.isfinite(found + slope.sum()):
            return 10.0, np.zeros(len(x))  # above the start, so that the line search backs off
        return (found - value) / length**2, slope / scale / length

    # Tighter, and it would follow separable rows to where nothing shows that f still falls.
    limits = {"gtol": 1e-7, "ftol": 1e-13, "maxiter": 300, "maxls": 40, "maxcor": 20 if len(x) < 1e5 else 5}
    moved: Array = (
        x + minimize(rescaled, np.zeros(len(x)), jac=True, method="L-BFGS-B", options=limits).x * length / scale
    )
    return moved


def _settle(pooled: Pooled, start: Curvature, here: Curvature) -> Located:
    """Take Newton's steps for as long as they shrink."""
    roots, previous, setbacks = (start if pooled.exact else here).roots, math.inf, 0
    noise = SETTLED_IN_FLOAT32 if pooled.nature.single_precision else SETTLED_IN_NOISE
    # Where x* is 0 and all agents agree on it, only the start gives a scale.
    least = 1e-3 * float((np.minimum(np.abs(pooled.objective.start), 1) * roots).max())
    for _ in range(NEWTON_STEPS):
        x, value, gradient, spread = here.point
        if not np.isfinite(value + gradient.sum()):
            break
        if _separates(pooled, start, here):
            return Located("unbounded")
        step, convex = _newton_step(pooled, here)
        size, weights = float(np.abs(step * roots).max()), np.abs((x - step) * roots)
        largest = max(float(weights.max()), float(np.median(spread / roots)), least) or 1.0
        shrinks = size <= SHRINKAGE * previous
        if size <= SETTLED * largest or (size <= noise * largest and not shrinks):
            if not convex or not _curves_up(pooled, here) or _falls_where_flat(pooled, here, largest):
                return Located("saddle")
            error = size * (size / previous if shrinks and previous < math.inf else 1)
            sizes = weight_sizes(weights, max(100 * error, 1e-11 * largest), largest)
            return Located("found", Solution(x - step, value, sizes / roots, error / roots), here)
        if not convex or (setbacks := setbacks + (not shrinks)) > 2:
            break
        here, previous = Curvature(pooled, pooled.at(x - step), here.roots), size
        if not here.point.value <= value + 1e-9 * max(abs(value), abs(start.point.value)) + noise * size * largest:
            break
    else:
        return Located("unknown")
    return Located("unbounded" if setbacks > 2 and _may_separate(pooled) else "unknown")


def weight_sizes(weights: Array, negligible: float, largest: float) -> Array:
    """Each weight's own size, or for a small one the median's. Neither an offset nor one huge column changes those."""
    telling = np.sort(weights[weights > negligible])
    return np.maximum(weights, telling[(len(telling) - 1) // 2] if len(telling) else largest)


def _newton_step(pooled: Pooled, here: Curvature) -> tuple[Array, bool]:
    """The shortest solution of H d = ∇f, and whether H was seen to be semidefinite."""
    x, _, gradient, spread = here.point
    scale = solver_scale(here.roots)
    flat = _flatness(pooled)
    if here.is_small:
        values, vectors = here.modes(scale, x, 0)
        top, parts = max(np.abs(values).max(), 1e-300), vectors @ (gradient / scale)
        # Along a flat direction, a slope that rounding can explain is none.
        eps = np.finfo(np.float32 if pooled.nature.single_precision else float).eps
        rounding = 100 * eps * (top * np.linalg.norm(x * scale) + np.linalg.norm(spread / scale))
        parts[(values < flat * top) & (np.abs(parts) < rounding)] = 0
        if pooled.exact and parts[np.abs(values) < flat * top].any():
            raise BeyondPrecision
        return (parts / np.maximum(np.abs(values), flat * top)) @ vectors / scale, values[0] > -1e3 * flat * top

    def times(vector: Array) -> Array:
        product: Array = here.times(vector[None] / scale)[0] / scale + flat * vector
        return product

    hessian = LinearOperator((len(x), len(x)), times, dtype=float)
    accuracy = 1e-3 if pooled.nature.single_precision else 1e-6
    step, _ = cg(hessian, gradient / scale, rtol=accuracy, maxiter=int(min(pooled.budget, 1e9)))
    return step / scale, bool(step @ (gradient / scale) >= 0)


def _flatness(pooled: Pooled) -> float:
    """The share of the largest curvature below which one cannot be told from 0."""
    return FLAT if pooled.exact else 1e-6 if pooled.nature.single_precision else 1e-9


def _curves_up(pooled: Pooled, here: Curvature) -> bool:
    if here.is_small or (pooled.exact and pooled.objective.regularizer.bend(here.point.x).min() >= 0):
        return True
    start = random_stream(0, Stream.PROBE).standard_normal(pooled.dim)
    values = here.modes(solver_scale(here.roots), start, SADDLE_STEPS).values
    return bool(values[0] >= -1e3 * _flatness(pooled) * np.abs(values).max())


def _falls_where_flat(pooled: Pooled, here: Curvature, size: float) -> bool:
    """With no curvature, only values tell a minimum from a point such as x³'s. A built-in loss has none of those."""
    if pooled.exact:
        return False
    x, value, *_ = here.point
    scale, random = solver_scale(here.roots), random_stream(0, Stream.PROBE)
    values, vectors = here.modes(scale, random.standard_normal(pooled.dim), SADDLE_STEPS)
    flat = vectors[values <= NEARLY_FLAT * np.abs(values).max()]
    if not len(flat):
        return False
    if not here.is_small and len(flat) == len(values):  # Lanczos ends at once where H is 0
        flat = random.standard_normal((FLAT_PROBES, pooled.dim))
    directions = random.standard_normal((FLAT_PROBES, len(flat))) @ flat
    directions *= size / np.abs(directions).max(axis=1, keepdims=True) / scale
    noise = (1e-5 if pooled.nature.single_precision else 1e-11) * abs(value) + 1e-18 * size**2
    probes = (x + reach * direction for reach in (0.3, -0.3, 0.01, -0.01) for direction in directions)
    return any(pooled.value_and_gradient(probe)[0] < value - noise for probe in probes)


def _may_separate(pooled: Pooled) -> bool:
    """Either regularizer stops a classifier's weights in the end, since the loss's pull fades exponentially."""
    term = pooled.objective.term
    return isinstance(term, LinearModel) and term.loss.correct is not None and not pooled.objective.rho


def _separates(pooled: Pooled, start: Curvature, here: Curvature) -> bool:
    if not _may_separate(pooled) or start.diagonal is None or here.diagonal is None:
        return False
    return bool((here.diagonal < FLATTENED * start.diagonal).any())
