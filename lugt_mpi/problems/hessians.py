"""Each agent's Hessian as a matrix, and the minimiser of a quadratic that such matrices make."""

import numpy as np
lazy from scipy.linalg.lapack import dposv, dpotrf

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.base.errors import InputError
from lugt_mpi.problems.objective import BuiltInTerm, DataTerm, Objective
from lugt_mpi.problems.own import Member, OwnObjective

LARGEST_DIM = 1000  # a matrix then has 8 MB, and a solve takes some 20 ms
MISMATCH = 0.3  # of its size: a Hessian may well be an approximation
FLAT = 1e-11  # beside a unit diagonal: a tracked Hessian is no more exact than this


def hessians(objective: Objective, x: Array) -> Array:
    """(agents, points, m, m), at each agent's own points."""
    term, (_, points, dim) = objective.term, x.shape
    if isinstance(term, BuiltInTerm):
        matrices = np.stack([term.hessians_at(x[:, [point]]) for point in range(points)], axis=1)
    elif isinstance(term, OwnObjective) and (members := _own_hessians(term)):
        matrices = term.evaluate(members, x)
    else:
        matrices = _by_differences(term, x)
    matrices[..., range(dim), range(dim)] += objective.rho * objective.regularizer.bend(x)
    return matrices


def check_own_hessians(objective: Objective) -> None:
    """Near the start. A factor or a sign that is wrong would only show as a slow or diverging run."""
    if not (isinstance(term := objective.term, OwnObjective) and (members := _own_hessians(term))):
        return
    x = objective.starting_points(1) + (0.03 * random_stream(0, Stream.PROBE).random(term.dim)).astype(term.dtype)
    given, measured = term.evaluate(members, x), _by_differences(term, x)
    if (fault := term.take_fault()) and not fault.is_nan:
        raise InputError(fault.message)
    for member, own, other in zip(members, given, measured, strict=True):
        if np.linalg.norm(own - other) > MISMATCH * np.linalg.norm(other) > 0:
            raise InputError(
                f"agent {member.agent}: hessian(x) does not match the differences of gradient(x) near the "
                "starting point: correct it, or leave it out"
            )


def _own_hessians(term: OwnObjective) -> list[Member]:
    calls = {agent: call for agent, each in term.functions.items() if (call := getattr(each, "hessian", None))}
    members = [Member(agent, "hessian", call, (term.dim, term.dim)) for agent, call in calls.items()]
    return members if len(members) == term.agents else []


def _by_differences(term: DataTerm, x: Array) -> Array:
    agents, _, dim = x.shape
    nudges = np.finfo(x.dtype).eps ** (1 / 3) * np.maximum(np.abs(x), 1)[..., None] * np.eye(dim, dtype=x.dtype)
    ahead, behind = (term.gradient((x[:, :, None] + sign * nudges).reshape(agents, -1, dim)) for sign in (1, -1))
    halves = (ahead - behind).reshape(nudges.shape) / (4 * nudges.sum(axis=-1, keepdims=True))
    matrices: Array = halves + halves.swapaxes(-1, -2)
    return matrices


def minimisers(objective: Objective, matrices: Array, vectors: Array, near: Array) -> Array:
    """Of ½ yᵀ M y − vᵀ y. Where M curves down, it is turned up about `near`; where it is flat, y is least.

    An M that curves down more than f can is not yet a mean of Hessians, and gives `near`.
    """
    found, is_built_in = near.copy(), isinstance(objective.term, BuiltInTerm)
    concavity = objective.rho * objective.regularizer.concavity
    for index in np.ndindex(vectors.shape[:-1]):
        matrix, vector = matrices[index], vectors[index]
        factor, solution, failed = dposv(matrix.T, vector, lower=True)
        if not np.isfinite(matrix).all():
            found[index] = np.nan
        elif not failed and (factor.diagonal() ** 2 > FLAT * matrix.diagonal()).all():
            found[index] = solution
        elif not (is_built_in and dpotrf(matrix + (concavity + FLAT * matrix.trace()) * np.eye(len(vector)))[1]):
            found[index] = _by_eigenvalues(matrix, vector, near[index])
    return found


def _by_eigenvalues(matrix: Array, vector: Array, near: Array) -> Array:
    sizes = np.abs(matrix).max(axis=1)
    roots = np.sqrt(np.where(sizes > FLAT**2 * sizes.max(), sizes, sizes.max() or 1))
    values, basis = np.linalg.eigh(matrix / np.outer(roots, roots))
    pulls, flat = (vector / roots) @ basis, np.abs(values) < FLAT
    pulls[flat & (np.abs(pulls) < 100 * FLAT * np.linalg.norm(pulls))] = 0  # rounding
    pulls += np.where(flat, 0, np.abs(values) - values) * ((near * roots) @ basis)
    solution: Array = basis @ (pulls / np.maximum(np.abs(values), FLAT)) / roots
    return solution
