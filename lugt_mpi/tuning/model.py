"""A small quadratic stand-in for the problem near its solution, on which a round costs next to nothing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, random_stream, squared_norms
from lugt_mpi.engine.monitor import Minimiser
from lugt_mpi.engine.system import System
from lugt_mpi.network import Group
from lugt_mpi.problems.formulas import REGULARIZERS
from lugt_mpi.problems.objective import Objective
from lugt_mpi.problems.quadratic import Quadratic
from lugt_mpi.tuning.curvature import FLAT, Curvature, Modes, lanczos
from lugt_mpi.tuning.pooled import Pooled, own_gradients, own_products
from lugt_mpi.tuning.reference import Reference

VARIABLES = 24  # a problem with no more keeps its own, and a quadratic one is then its own model
LANCZOS_STEPS = 60
POWER_STEPS = 20
STIFFEST_AGENTS = 64  # only these are asked for their stiff direction, which is as long as x
SAME_CURVATURE = 0.02  # less than a margin would cost
SAME = 1e-8  # a direction that adds no more than this to the others is left out


class Size(NamedTuple):
    """Of a reduced model."""

    variables: int
    bands: int  # of them follow the mean Hessian's spectrum; the rest, where single agents are stiff


COARSE, FINE = Size(16, 6), Size(32, 20)  # momentum makes a method feel all of the spectrum, not just its ends


@dataclass(frozen=True)
class Model:
    """Agent i is the quadratic with Hessian BᵀH_iB and gradient Bᵀ∇f_i(x*) at the centre, for a basis B."""

    hessians: Array  # of this rank's agents, as are the gradients
    gradients: Array
    mean_hessian: Array
    start: Array
    centre: Array
    allowance: Array  # for a relative accuracy of 1
    preconditioner: Array | None  # that is still to be applied; a reduced model has it in its basis
    largest_smoothness: float  # of any agent, as the method sees it
    is_reduced: bool
    is_curved: bool  # the problem is not quadratic, so its Hessian is another on the way to the solution

    def objective(self) -> Objective:
        """Its least value is 0."""
        pulls = self.hessians @ self.centre
        constant = float(((pulls / 2 - self.gradients) @ self.centre).sum())
        term = Quadratic(self.hessians, (pulls - self.gradients)[:, None], constant)
        return Objective(term, REGULARIZERS["none"], 0.0, self.start)

    def on_root(self, group: Group) -> Model | None:
        """With all the agents."""
        parts = list(group.stream((self.hessians, self.gradients)))
        hessians, gradients = (np.concatenate(each) for each in zip(*parts, strict=True)) if parts else (None, None)
        return None if hessians is None or gradients is None else replace(self, hessians=hessians, gradients=gradients)

    def minimiser(self, accuracy: float) -> Minimiser:
        """Along a flat direction a run stays where it began."""
        values, vectors = self._modes
        flat = vectors[values <= FLAT * values[-1]]
        return Minimiser(self.centre + flat.T @ (flat @ self._error) / self._scale, accuracy * self.allowance)

    @property
    def smoothness(self) -> float:
        """Of f."""
        return float(self._modes.values[-1]) or 1.0

    @property
    def convexity(self) -> float:
        """Of f, in the directions that are not flat."""
        values = self._modes.values
        return float(values[values > FLAT * values[-1]].min(initial=self.smoothness))

    def flow_errors(self, tol: float, accuracy: float) -> tuple[Array, Array]:
        """Times along the gradient flow, and its error at each, where 1 meets both tests."""
        times = np.geomspace(1e-2, 1e16, 1000) / self.smoothness
        errors, gradients = self._flow(np.append(0.0, times))
        stationarity = squared_norms(gradients[1:]) / max(squared_norms(gradients[0]), 1e-300)
        return times, np.maximum(stationarity / tol, np.abs(errors[1:] / (accuracy * self.allowance)).max(axis=1) ** 2)

    def _flow(self, times: Array) -> tuple[Array, Array]:
        """x − x* and ∇f along the gradient flow. Time is what the steps of gradient descent add up to."""
        values, vectors = self._modes
        parts = np.exp(-np.outer(times, values)) * np.where(values > FLAT * values[-1], vectors @ self._error, 0)
        return parts @ vectors / self._scale, (parts * values) @ vectors * self._scale

    @property
    def _scale(self) -> Array:
        return np.ones(len(self.start)) if self.preconditioner is None else np.sqrt(self.preconditioner)

    @property
    def _error(self) -> Array:
        error: Array = (self.start - self.centre) * self._scale
        return error

    @cached_property
    def _modes(self) -> Modes:
        values, vectors = np.linalg.eigh(self.mean_hessian / np.outer(self._scale, self._scale))
        return Modes(np.maximum(values, 0), vectors.T)


def build_model(system: System, reference: Reference, preconditioner: Array | None, basis: Array | None) -> Model:
    """`basis` has orthonormal rows in the preconditioned variables; None keeps the problem's own."""
    assert reference.solution
    group, objective, x = system.group, system.objective, reference.solution.x
    start, centre = objective.start.astype(float), x
    if basis is None:
        directions = np.eye(len(x))
    else:
        scale = np.ones(len(x)) if preconditioner is None else np.sqrt(preconditioner)
        directions, start, centre, preconditioner = basis / scale, 0 * basis[:, 0], basis @ ((x - start) * scale), None

    with np.errstate(all="ignore"), objective.probing():
        # One direction at a time, since they may be long.
        rows = [own_products(objective, x, each[None], reference.nudges)[:, 0] @ directions.T for each in directions]
        hessians, gradients = np.nan_to_num(np.stack(rows, axis=1)), own_gradients(objective, x) @ directions.T
    hessians = (hessians + hessians.swapaxes(1, 2)) / 2
    means = np.vstack([hessians.sum(axis=0), gradients.sum(axis=0)]) / system.agents
    group.sum(means)
    largest = np.array([largest_curvature(hessians, preconditioner)])
    group.maximum(largest)
    allowance = 1 / np.abs(directions / reference.solution.sizes).max(axis=1)
    gradients, smoothness = gradients - means[-1], float(largest[0]) or 1.0
    there, here = reference.roots, reference.start_roots
    is_curved = there is None or here is None or not np.allclose(here, there, rtol=SAME_CURVATURE, atol=0)
    return Model(
        hessians,
        gradients,
        means[:-1],
        start,
        centre,
        allowance,
        preconditioner,
        smoothness,
        basis is not None,
        is_curved,
    )


def largest_curvature(hessians: Array, preconditioner: Array | None) -> float:
    roots = np.ones(hessians.shape[1]) if preconditioner is None else np.sqrt(preconditioner)
    return float(np.linalg.eigvalsh(hessians / np.outer(roots, roots))[:, -1].max())


def find_basis(pooled: Pooled, reference: Reference, preconditioner: Array | None, size: Size) -> Array:
    scale = np.ones(pooled.dim) if preconditioner is None else np.sqrt(preconditioner)
    assert reference.solution
    x = reference.solution.x
    curvature = Curvature(pooled, pooled.at(x), reference.roots)
    probe = random_stream(0, Stream.PROBE).standard_normal(pooled.dim)
    error = (pooled.objective.start - x) * scale
    error = error if error.any() else probe
    free = _free_variables(pooled.objective, curvature)
    if free.all() or not free.any():
        modes = curvature.modes(scale, error, LANCZOS_STEPS)
    else:
        error = free * (error if (free * error).any() else probe)
        modes = lanczos(lambda z: free * curvature.times(z[None] / scale)[0] / scale, error, LANCZOS_STEPS)
    bands = _bands(modes, error, size.bands)

    least = 0.0
    if pooled.agents > STIFFEST_AGENTS:
        least = float(np.sort(agents_smoothness(pooled, x, scale, reference.nudges))[-STIFFEST_AGENTS]) * (1 - 1e-9)
    stiff = pooled.each_agent(POWER_STEPS, _stiffest, x, scale, reference.nudges, least)
    # The stiffest agents are the first to become unstable, so theirs count most.
    directions = stiff[:, 1:] * (stiff[:, :1] / max(stiff[:, 0].max(), 1e-300)) ** 2
    directions -= directions @ bands.T @ bands
    _, weights, leading = np.linalg.svd(directions, full_matrices=False)
    return np.vstack([bands, leading[weights > SAME][: size.variables - len(bands)]])


def agents_smoothness(pooled: Pooled, x: Array, scale: Array, nudges: Array | None) -> Array:
    """Each one's L at x, in the variables scale · x."""
    return pooled.each_agent(POWER_STEPS, _stiffest, x, scale, nudges, None)[:, 0]


def _free_variables(objective: Objective, curvature: Curvature) -> Array:
    """Those that a proximal term does not hold in place. Near the solution only they can be slow."""
    x, _, gradient, _ = curvature.point
    if not objective.proximal:
        return np.ones(len(x), bool)
    step = objective.mapping_step
    nudge = 1e-6 * (np.abs(x).max() or step * np.abs(gradient).max())
    below, above = (objective.proximal.prox(x - step * gradient + each, step) for each in (-nudge, nudge))
    free: Array = below != above
    return free


def _bands(modes: Modes, error: Array, count: int) -> Array:
    """The start's error, split by the logarithm of the curvature. So the model starts exactly as the problem does."""
    values, vectors = modes
    parts = vectors @ error
    telling = (values > FLAT * values[-1]) & (np.abs(parts) > SAME * np.linalg.norm(error))
    if not telling.any():
        return np.array([error / np.linalg.norm(error)])
    logs = np.log(values[telling])
    # Narrow at both ends, where the slowest and the stiffest directions decide.
    edges = logs[0] + (logs[-1] - logs[0]) * (1 - np.cos(np.pi * np.arange(1, count) / count)) / 2
    band = np.searchsorted(edges + 1e-6, logs) + (logs > logs[-1] - 1e-6)  # the stiffest has one to itself
    sums = np.array([parts[telling][band == each] @ vectors[telling][band == each] for each in np.unique(band)])
    bands: Array = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return bands


def _stiffest(objective: Objective, x: Array, scale: Array, nudges: Array | None, least: float | None) -> Array:
    """By power iteration, each agent's largest eigenvalue; or, for those with at `least` that, its vector too."""
    vectors = np.tile(random_stream(0, Stream.PROBE).standard_normal(len(x)), (objective.term.agents, 1, 1))
    for _ in range(POWER_STEPS):
        vectors = np.nan_to_num(own_products(objective, x, vectors / scale, nudges) / scale)
        values = np.linalg.norm(vectors, axis=-1, keepdims=True)
        vectors /= np.maximum(values, 1e-300)
    rows: Array = values[:, 0] if least is None else np.hstack([values[:, 0], vectors[:, 0]])[values[:, 0, 0] >= least]
    return rows
