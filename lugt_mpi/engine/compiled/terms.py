"""The built-in objectives as the plain arrays that the kernel reads."""

import math
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, is_sparse
from lugt_mpi.base.errors import InputError
from lugt_mpi.problems.linear import LinearModel
from lugt_mpi.problems.objective import Objective
from lugt_mpi.problems.proximal import Shrinkage
from lugt_mpi.problems.quadratic import Quadratic

GRAM, SQUARES, LOGISTIC, SOFTMAX = range(4)
LOSS_CODES = {"least-squares": SQUARES, "logistic": LOGISTIC, "softmax": SOFTMAX}
NONE, NONCONVEX, L2 = range(3)
REGULARIZER_CODES = {"none": NONE, "nonconvex": NONCONVEX, "l2": L2}
LARGEST_DENSE = 8000  # entries of an agent's rows; past this BLAS is quicker than the kernel
MANY_ENTRIES = 10_000  # on a rank; past this, reading the rows costs more than calling NumPy


class Terms(NamedTuple):
    loss: int
    regularizer: int
    rho: float
    scale: float = 1.0
    hessians: Array = np.empty((0, 0, 0))
    linear: Array = np.empty((0, 0, 0))
    agent_starts: Array = np.empty(0, dtype=np.int64)
    row_starts: Array = np.empty(0, dtype=np.uint64)  # unsigned indices need no check for a negative one
    columns: Array = np.empty(0, dtype=np.uint32)
    entries: Array = np.empty(0)
    targets: Array = np.empty((0, 0))
    scores: Array = np.empty(0)  # room for one row's
    l1: Array = np.empty(0)  # for each variable, over the preconditioner
    low: float = -math.inf
    high: float = math.inf


def require_compilable(objective: Objective, points: int) -> None:
    term = objective.term
    if objective.batches or not isinstance(term, Quadratic | LinearModel):
        raise InputError("minibatches and your own objectives run in NumPy")
    if isinstance(objective.proximal, Shrinkage) and math.isfinite(objective.proximal.radius):
        raise InputError("the projection onto a ball runs in NumPy")
    if isinstance(term, Quadratic):
        return
    if points > 2 and term.features.size > MANY_ENTRIES:
        raise InputError("SciPy takes all the candidates through the rows in one pass")
    if not is_sparse(term.features) and term.features.size * term.classes > LARGEST_DENSE * term.agents:
        raise InputError("dense rows of this size are quicker in NumPy")


def terms_of(objective: Objective, inverse_diagonal: Array | None) -> Terms:
    terms, proximal = _smooth_terms(objective), objective.proximal
    if not isinstance(proximal, Shrinkage):
        return terms
    l1 = proximal.l1 * (np.ones(objective.term.dim) if inverse_diagonal is None else inverse_diagonal)
    return terms._replace(l1=l1, low=proximal.low, high=proximal.high)


def _smooth_terms(objective: Objective) -> Terms:
    term, regularizer = objective.term, REGULARIZER_CODES[objective.regularizer.name]
    if isinstance(term, Quadratic):
        return Terms(GRAM, regularizer, objective.rho, hessians=term.hessians, linear=term.linear)
    from scipy import sparse

    assert isinstance(term, LinearModel)
    rows = sparse.csr_array(term.features)
    return Terms(
        LOSS_CODES[term.loss.name],
        regularizer,
        objective.rho,
        float(term.scale),
        agent_starts=term.starts.astype(np.int64),
        row_starts=rows.indptr.astype(np.uint64),
        columns=rows.indices.astype(np.uint32),
        entries=np.require(rows.data, float, ["C", "W"]),
        targets=np.require(term.targets, float, ["C", "W"]),
        scores=np.empty(term.classes),
    )
