"""What the monitor and the search know about the solution, and the method never does."""

import math
import time
from dataclasses import dataclass

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.monitor import Minimiser
from lugt_mpi.problems.quadratic import Quadratic
from lugt_mpi.results.record import Finding, ReferenceFacts
from lugt_mpi.tuning.curvature import Curvature
from lugt_mpi.tuning.minimising import Located, Solution, locate
from lugt_mpi.tuning.pooled import OverBudget, Pooled
lazy from lugt_mpi.tuning.composite import locate_composite

MOST_GRADIENTS, FEWEST_GRADIENTS = 5000, 500
CHEAP_NUMBERS = 1e9  # about a second's work, which any run can spare
CHEAP_GRADIENTS = 1000  # however small they are: on ranks, each is also a message to and from every one
RUN_SHARE = 1 / 3  # of the gradients that the run may take
WEIGHT_ACCURACY = 3  # times the fourth root of the tolerance: 0.3% by default


@dataclass(frozen=True)
class Reference:
    facts: ReferenceFacts
    solution: Solution | None
    start_roots: Array | None  # of the Hessian's diagonal at x⁰; None if that is not known
    roots: Array | None  # and at the solution
    start_nudges: Array | None  # for differences of a user's gradients
    nudges: Array | None


def gradient_budget(run_gradients: float, numbers: int, dim: int, built_in: bool) -> float:
    """What a user's gradient costs is not known, so a short run spares only what a few variables need."""
    spare = CHEAP_NUMBERS / (numbers + 30 * dim) if built_in else 150 + 30 * min(dim, 10)
    return min(MOST_GRADIENTS, max(min(spare, CHEAP_GRADIENTS), RUN_SHARE * run_gradients))


def find_reference(pooled: Pooled, wanted: bool) -> Reference:
    """If no solution is `wanted`, only the scales are measured."""
    began = time.perf_counter()
    finding: Finding = "unknown" if wanted else "not sought"
    start = solution = curvature = None
    try:
        start = Curvature(pooled, pooled.at(pooled.objective.start.astype(float)))
    except OverBudget:
        pass
    else:
        if wanted:
            near = isinstance(pooled.objective.term, Quadratic)
            finding, solution, curvature = _locate(pooled, start, start.point.x, near)
    facts = ReferenceFacts(finding, solution.value if solution else None, pooled.gradients, time.perf_counter() - began)
    start_roots = start.roots if start and start.diagonal is not None else None
    roots = curvature.roots if curvature and curvature.diagonal is not None else None
    return Reference(
        facts, solution, start_roots, roots, start.nudges if start else None, curvature.nudges if curvature else None
    )


def find_nearest(pooled: Pooled, x: Array) -> tuple[Finding, Solution | None]:
    """The minimiser that a run is about to reach. Of many, it need not be the reference."""
    try:
        start = Curvature(pooled, pooled.at(pooled.objective.start.astype(float) if pooled.exact else x))
    except OverBudget:
        return "unknown", None
    finding, solution, _ = _locate(pooled, start, x, near=True)
    return finding, solution


def _locate(pooled: Pooled, start: Curvature, x: Array, near: bool) -> Located:
    if not pooled.objective.proximal:
        return locate(pooled, start, x, near)
    return locate_composite(pooled, start, x, near)


def weight_accuracy(tol: float) -> float:
    """With a well-conditioned problem `tol` is by far the stricter test, so this one decides only where that fails."""
    return max(WEIGHT_ACCURACY * math.pow(tol, 1 / 4), 1e-12)


def minimiser_of(solution: Solution, tol: float) -> Minimiser:
    return Minimiser(solution.x, np.maximum(weight_accuracy(tol) * solution.sizes, 10 * solution.uncertainty))
