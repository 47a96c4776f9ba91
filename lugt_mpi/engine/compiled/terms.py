"""The built-in objectives as the plain arrays that the kernel reads."""

import math
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, is_sparse
from lugt_mpi.base.errors import InputError
from lugt_mpi.problems.batches import Minibatches
from lugt_mpi.problems.linear import LinearModel
from lugt_mpi.problems.objective import Objective
from lugt_mpi.problems.proximal import Shrinkage
from lugt_mpi.problems.quadratic import Quadratic

GRAM, SQUARES, LOGISTIC, SOFTMAX = range(4)
LOSS_CODES = {"least-squares": SQUARES, "logistic": LOGISTIC, "softmax": SOFTMAX}
NONE, NONCONVEX, L2 = range(3)
REGULARIZER_CODES = {"none": NONE, "nonconvex": NONCONVEX, "l2": L2}
LARGEST_DENSE = 8000  # products for an agent's scores; past this, BLAS is quicker than the kernel at many classes
FEW_CLASSES = 10
ROWS_AT_ONCE = 128  # so that they are still in the cache when their slopes are known
MANY_ENTRIES = 10_000  # on a rank; past this, reading the rows costs more than calling NumPy


class Terms(NamedTuple):
    loss: int
    regularizer: int
    rho: float
    hessians: Array = np.empty((0, 0, 0))
    linear: Array = np.empty((0, 0, 0))
    agent_starts: Array = np.empty(0, dtype=np.int64)  # among the rows that one gradient reads
    scales: Array = np.empty(0)
    dense: Array = np.empty((0, 0))  # the rows, unless the next three have them
    row_starts: Array = np.empty(0, dtype=np.uint64)  # unsigned indices need no check for a negative one
    columns: Array = np.empty(0, dtype=np.uint32)
    entries: Array = np.empty(0)
    targets: Array = np.empty((0, 0))
    scores: Array = np.empty((0, 0))  # room for those of ROWS_AT_ONCE rows, with the class first
    spare: Array = np.empty(0)  # and for one more number of each
    l1: Array = np.empty(0)  # for each variable, over the preconditioner
    low: float = -math.inf
    high: float = math.inf


def require_compilable(objective: Objective, points: int) -> None:
    term = objective.term
    if not isinstance(term, Quadratic | LinearModel):
        raise InputError("your own objectives and models run in NumPy")
    if isinstance(objective.proximal, Shrinkage) and math.isfinite(objective.proximal.radius):
        raise InputError("the projection onto a ball runs in NumPy")
    if isinstance(term, Quadratic):
        return
    entries = term.features.size * _counts(objective, term).sum() / max(1, len(term.targets))
    if points > 2 and entries > MANY_ENTRIES:
        raise InputError("NumPy takes all the candidates through the rows in one pass")
    is_large = entries * term.classes > LARGEST_DENSE * term.agents
    if is_large and term.classes > FEW_CLASSES and not is_sparse(term.features):
        raise InputError("dense rows of this size and with so many classes are quicker in NumPy")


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
    assert isinstance(term, LinearModel)
    counts, rows = _counts(objective, term), term.features
    terms = Terms(
        LOSS_CODES[term.loss.name],
        regularizer,
        objective.rho,
        agent_starts=np.cumsum([0, *counts]),
        scales=term.scale * (term.counts / np.maximum(counts, 1)),
        targets=_plain(term.targets),
        scores=np.empty((term.classes, ROWS_AT_ONCE)),
        spare=np.empty(ROWS_AT_ONCE),
    )
    if not is_sparse(rows):
        return terms._replace(dense=_plain(rows))
    return terms._replace(
        row_starts=rows.indptr.astype(np.uint64), columns=rows.indices.astype(np.uint32), entries=_plain(rows.data)
    )


def _counts(objective: Objective, model: LinearModel) -> Array:
    """Of the rows that each agent reads for a gradient."""
    return objective.batches.sampler.sizes if isinstance(objective.batches, Minibatches) else model.counts


def _plain(numbers: Array) -> Array:
    return np.require(numbers, float, ["C", "W"])
