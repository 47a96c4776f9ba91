"""A model of many agents as a few that mix as slowly. If the agents are alike, the same step suits both."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.system import System
from lugt_mpi.graphs.arcs import Arcs, Weights
from lugt_mpi.methods import METHODS, Needs
from lugt_mpi.tuning.forecast import Flow
from lugt_mpi.tuning.model import Model, largest_curvature
from lugt_mpi.tuning.task import Task

if TYPE_CHECKING:
    from lugt_mpi.graphs.mixing import Mixing

AGENTS, FEWEST_AGENTS = 12, 48  # of a miniature, and of a model that gains from one
DEAR, VERY_DEAR = 5e7, 1e9  # multiplications for one candidate: a search on all agents then takes 1 s, and 20 s
CANDIDATES = 50  # a model that is so many times cheaper than the problem costs less than half the run
HARMLESS = 0.01  # step × T_o × L below which no agent's own stiffness limits the step
WIDE = 3  # each agent alone must forget its value so many times as fast as the slowest mode does
FLAT = 1e-9  # of the largest curvature


class Limits(NamedTuple):
    """Curvatures are relative to those of the mean, in any direction."""

    least: float  # of an agent
    most: float
    kept: float  # the share of the step that must be left, if it is cut to be safe from the stiffest agent


STRICT, LOOSE = Limits(1 / 3, 3, 0.95), Limits(0, 6, 0.7)  # for a dear search, and for a very dear one
WEAK = 0.6  # a region with less curvature sets its own pace. So may an agent with less on average


class Miniature:
    """All ranks make it together."""

    def __init__(self, task: Task, model: Model, kept: float) -> None:
        """Each agent is the mean of a run of consecutive ones, since a graph's slow modes feel only such means."""
        system, self._task, self._kept = task.system, task, kept
        edges, own = np.linspace(0, system.agents, AGENTS + 1), np.arange(system.own.start, system.own.stop)
        overlaps = np.minimum(edges[1:, None], own + 1) - np.maximum(edges[:-1, None], own)
        shares = np.maximum(overlaps, 0) * AGENTS / system.agents
        hessians, gradients = np.tensordot(shares, model.hessians, 1), shares @ model.gradients
        system.group.sum(hessians)
        system.group.sum(gradients)
        # The stopping rule adds up the disagreement of all the agents.
        self.model = replace(model, hessians=hessians, gradients=gradients * np.sqrt(system.agents / AGENTS))

    def for_all_agents(self, values: dict[str, float], largest_stable: float) -> dict[str, float] | None:
        """What won here, unless it lies so near instability that the stiffest single agent decides."""
        model, step = self.model, values[STEP]
        safe = largest_stable * largest_curvature(model.hessians, model.preconditioner) / model.largest_smoothness
        if step <= max(safe, HARMLESS / self._task.recipe.local_steps / model.largest_smoothness):
            return values
        return values | {STEP: float(f"{safe:.3g}")} if safe >= self._kept * step else None


def miniature_of(task: Task, model: Model) -> Miniature | None:
    """None if racing all the agents is cheap, or if a few cannot stand for them."""
    system, recipe, method = task.system, task.recipe, task.recipe.method
    numbers = system.agents * len(model.start) ** 2
    work = min(Flow(task, model).hoped_for, task.rounds or np.inf) * recipe.local_steps * numbers
    if system.agents < FEWEST_AGENTS or work < DEAR or task.numbers > CANDIDATES * numbers:
        return None
    feels_more_than_w = recipe.faults or recipe.order or recipe.compression or method.needs is Needs.EDGES
    is_plain = method in METHODS.values() and not (method.accelerated or task.has_floor or task.ranges)
    if feels_more_than_w or not is_plain or not system.group.from_root(lambda: _slow_modes_are_wide(system)):
        return None
    limits = LOOSE if work >= VERY_DEAR else STRICT
    miniature = Miniature(task, model, limits.kept)
    own, merged = _relative_curvatures(model), _relative_curvatures(miniature.model)
    are_alike = limits.least <= own.min() and own.max() <= limits.most and min(merged.min(), *own.mean(axis=1)) >= WEAK
    return miniature if system.group.combine(bool(are_alike), all) else None


def with_the_same_ends(mixing: Mixing) -> Mixing:
    """For a miniature: a W with the same second and lowest eigenvalue, and with cosines as its eigenvectors."""
    (_, lowest, second), ((used,),) = mixing.spectrum, mixing.layers
    assert lowest is not None
    assert second is not None
    assert mixing.matrix
    cosines: Array = np.cos(np.pi * np.outer(np.arange(AGENTS) + 0.5, np.arange(AGENTS)) / AGENTS)
    vectors = cosines / np.linalg.norm(cosines, axis=0)
    dense = vectors * np.append(1, 1 - np.geomspace(1 - second, 1 - lowest, AGENTS - 1)) @ vectors.T
    arcs = Arcs(AGENTS, *np.nonzero(~np.eye(AGENTS, dtype=bool)))
    matrix = Weights.with_row_sums(1.0, arcs, dense[arcs.receivers, arcs.senders])
    laziness = used.on_arcs.sum() / mixing.matrix.on_arcs.sum()
    return mixing._replace(layers=[(matrix.lazy(laziness),)], matrix=matrix)


def _slow_modes_are_wide(system: System) -> bool:
    """Those of one symmetric W, which exact gossip, whose rate is 0, does not use. On a star they are single leaves."""
    mixing = system.layers.mixing
    if not (mixing and mixing.matrix and mixing.rate and mixing.spectrum.second is not None):
        return False
    return bool(1 - mixing.matrix.diagonal.max() > WIDE * (1 - mixing.spectrum.second))


def _relative_curvatures(model: Model) -> Array:
    """Each agent's, in the directions in which the mean is not flat."""
    roots = np.sqrt(np.maximum(np.diag(model.mean_hessian), 1e-300))
    values, vectors = np.linalg.eigh(model.mean_hessian / np.outer(roots, roots))
    curved = values > FLAT * values[-1]
    if not curved.any():
        return np.zeros((len(model.hessians), 1))
    whitening = vectors[:, curved] / np.sqrt(values[curved]) / roots[:, None]
    return np.maximum(np.linalg.eigvalsh(whitening.T @ model.hessians @ whitening), 0)
