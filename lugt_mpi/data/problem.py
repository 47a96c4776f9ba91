"""Build this rank's objective from the options, and measure the problem's constants."""

import hashlib
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, squared_norms
from lugt_mpi.base.errors import InputError, from_extra, unknown
from lugt_mpi.data.generated import generate
from lugt_mpi.data.nonsmooth import NO_STEP, with_proximal_term
from lugt_mpi.data.options import ProblemOptions
from lugt_mpi.data.parts import STATE_COPIES, Parts, require_memory_for, starting_point
from lugt_mpi.network import Group
from lugt_mpi.problems.facts import Origin, ProblemFacts
from lugt_mpi.problems.formulas import LOSSES, REGULARIZERS
from lugt_mpi.problems.module_term import ModuleTerm
from lugt_mpi.problems.objective import BuiltInTerm, Objective
from lugt_mpi.problems.quadratic import Quadratic, gram_is_cheaper
lazy from lugt_mpi.data.from_model import from_model
lazy from lugt_mpi.data.from_rows import from_rows
lazy from lugt_mpi.data.from_user import from_user


class Problem(NamedTuple):
    objective: Objective
    facts: ProblemFacts


def load_problem(options: ProblemOptions, group: Group, agents: int, own: range) -> Problem:
    built_in = options.built_in
    if not options.is_own and options.problem not in LOSSES:
        raise unknown("problem", str(options.problem), LOSSES, ", or give your own as file.py:name")
    with np.errstate(all="ignore"):
        parts = _parts(options, group, agents, own)
        regularizer = REGULARIZERS[options.regularizer or ("nonconvex" if built_in else "none")]
        rho = options.rho if regularizer.curvature else 0.0
        start = starting_point(parts.start, options.x0)
        objective = Objective(parts.term, regularizer, rho, start, parts.batches, parts.held_out)
        objective = with_proximal_term(objective, options.l1, options.constraint, group)
        facts = _facts(objective, parts, group, agents)
        objective = replace(objective, mapping_step=1 / facts.smoothness)
        if options.x0 is not None:
            facts.start_digest = hashlib.sha256(options.x0.astype(float).tobytes()).hexdigest()[:16]
            facts.usual_stationarity = 0.0 if facts.noisy else _stationarity(objective, parts.start, group, agents)
        return Problem(objective, facts)


def _parts(options: ProblemOptions, group: Group, agents: int, own: range) -> Parts:
    if options.model is not None:
        group.on_each(lambda: from_extra("torch", "torch", "--model"))
        return from_model(options, group, agents, own)
    if options.is_own:
        return from_user(options, group, agents, own)
    samples, dim = options.samples, options.dim
    as_generated = options.data is None and options.test_data is None and options.partition == "iid"
    changed = options.intercept or options.standardize or options.test_fraction or options.batch_size
    if options.problem != "least-squares" or not as_generated or changed or not gram_is_cheaper(dim, samples * dim):
        return from_rows(options, group, agents, own)
    # The paper's problem. Each agent's rows are dropped as soon as they have given AᵀA, so that many agents fit.
    require_memory_for(group, samples * dim + len(own) * dim * (dim + STATE_COPIES))
    rows, reduction = generate(own, samples, dim, options.seed, "least-squares"), options.reduction or "sum"
    term = Quadratic.of_rows(
        ((each.features, each.targets) for each in rows), len(own), dim, 1.0 if reduction == "sum" else 1 / samples
    )
    return Parts(term, np.zeros(dim), Origin(name="least-squares", reduction=reduction, rows=agents * samples))


def _stationarity(objective: Objective, x: Array, group: Group, agents: int) -> float:
    """Of a run that starts at x, or 0 if f is not defined there."""
    points = (objective.proximal.prox(x, NO_STEP) if objective.proximal else x)[None].astype(float)
    with objective.probing():
        values, gradients = objective.total(points)
    group.sum(gradients)
    (gradient,) = objective.composite(points, values, gradients / agents)[1]
    return float(np.nan_to_num(gradient @ gradient, posinf=0))


def _facts(objective: Objective, parts: Parts, group: Group, agents: int) -> ProblemFacts:
    """With L, ζ₀, and the objective and its gradients at the starting point."""
    if isinstance(objective.term, ModuleTerm):
        objective = replace(objective, term=objective.term.on_sample())
    else:
        objective = replace(objective, start=objective.start.astype(float))

    def measure() -> tuple[Array, float, Array]:
        gradients = objective.gradient(objective.starting_points(1))[:, 0]
        value = float(objective.total(objective.start[None])[0][0])
        try:
            term = objective.term
            smoothness = term.smoothness() if isinstance(term, BuiltInTerm) else np.asarray(parts.smoothness)
            smoothness = smoothness + objective.rho * objective.regularizer.curvature
        except np.linalg.LinAlgError, RuntimeError:
            smoothness = np.array([np.inf])
        if not math.isfinite(value + squared_norms(gradients).sum() + smoothness.sum()):
            raise InputError(
                "the objective or its gradient is not finite at the starting point: "
                "look for huge values in the data, or check x0"
            )
        return gradients, value, smoothness

    gradients, value, smoothness = group.on_each(measure)
    mean_gradient = gradients.sum(axis=0) / agents
    group.sum(mean_gradient)
    zeta = squared_norms(gradients - mean_gradient).sum()
    values, zetas, totals, largest = group.combine((value, zeta, smoothness.sum(), smoothness.max()), np.transpose)
    largest_smoothness = float(largest.max()) or 1.0  # any step suits a constant gradient
    (initial_objective,), (mapping,) = replace(objective, mapping_step=1 / largest_smoothness).composite(
        objective.start[None], values.sum(keepdims=True) / agents, mean_gradient[None]
    )
    return ProblemFacts(
        **vars(parts.origin),
        dim=objective.term.dim,
        regularizer=objective.regularizer.name,
        rho=objective.rho,
        proximal=str(objective.proximal) if objective.proximal else None,
        smoothness=largest_smoothness,
        mean_smoothness=float(totals.sum() / agents) or 1.0,
        zeta_0=float(zetas.sum()),
        initial_objective=float(initial_objective),
        initial_stationarity=float(mapping @ mapping),
    )
