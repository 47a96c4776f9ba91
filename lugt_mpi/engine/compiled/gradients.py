"""The kernel's gradients of the built-in objectives."""

import numba
import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.compiled.native import OPTIONS, inlined, summing
from lugt_mpi.engine.compiled.terms import GRAM, L2, LOGISTIC, NONCONVEX, SQUARES, Terms
from lugt_mpi.problems import formulas

squares_slope = inlined(formulas.squares_slope)
logistic_slope = inlined(formulas.logistic_slope)
nonconvex_slope = inlined(formulas.nonconvex_slope)
l2_slope = inlined(formulas.l2_slope)


@summing
def gram_gradient(hessian: Array, linear: Array, x: Array, out: Array) -> None:
    dim = len(x)
    for j in range(dim):
        out[j] = -linear[j]
    for quarter in range(dim // 4):  # four rows at a time spare three passes over `out`
        i = 4 * quarter
        x0, x1, x2, x3 = x[i], x[i + 1], x[i + 2], x[i + 3]
        h0, h1, h2, h3 = hessian[i], hessian[i + 1], hessian[i + 2], hessian[i + 3]
        for j in range(dim):
            out[j] += x0 * h0[j] + x1 * h1[j] + x2 * h2[j] + x3 * h3[j]
    for i in range(dim - dim % 4, dim):
        x0, h0 = x[i], hessian[i]
        for j in range(dim):
            out[j] += x0 * h0[j]


@summing
def dense_scores(terms: Terms, rows: Array, x: Array) -> None:
    width = terms.dense.shape[1]
    for place in range(len(rows)):
        features = terms.dense[rows[place]]
        for c in range(terms.scores.shape[1]):
            weights, score = x[c * width :], 0.0
            for j in range(width):
                score += features[j] * weights[j]
            terms.scores[place, c] = score


@summing
def add_dense_rows(terms: Terms, rows: Array, out: Array) -> None:
    width = terms.dense.shape[1]
    for place in range(len(rows)):
        features = terms.dense[rows[place]]
        for c in range(terms.scores.shape[1]):
            sums, slope = out[c * width :], terms.scores[place, c]
            for j in range(width):
                sums[j] += slope * features[j]


@inlined
def sparse_scores(terms: Terms, rows: Array, x: Array) -> None:
    classes = terms.scores.shape[1]
    for c in range(classes):
        weights = x[c * (len(x) // classes) :]
        for place in range(len(rows)):
            row, score = np.uint64(rows[place]), 0.0
            for k in range(terms.row_starts[row], terms.row_starts[row + np.uint64(1)]):
                score += terms.entries[k] * weights[terms.columns[k]]
            terms.scores[place, c] = score


@inlined
def add_sparse_rows(terms: Terms, rows: Array, out: Array) -> None:
    classes = terms.scores.shape[1]
    for c in range(classes):
        sums = out[c * (len(out) // classes) :]
        for place in range(len(rows)):
            row, slope = np.uint64(rows[place]), terms.scores[place, c]
            for k in range(terms.row_starts[row], terms.row_starts[row + np.uint64(1)]):
                sums[terms.columns[k]] += slope * terms.entries[k]


@inlined
def scores_to_slopes(terms: Terms, rows: Array) -> None:
    for place in range(len(rows)):
        scores, target = terms.scores[place], terms.targets[rows[place]]
        if terms.loss == SQUARES:
            scores[0] = squares_slope(scores[0], target[0])
        elif terms.loss == LOGISTIC:
            scores[0] = logistic_slope(scores[0], target[0])
        else:
            softmax_slope(scores, target)


@numba.njit(**OPTIONS)
def rows_gradient(terms: Terms, rows: Array, scale: float, x: Array, out: Array) -> None:
    for j in range(len(out)):
        out[j] = 0.0
    for first in range(0, len(rows), len(terms.scores)):
        some = rows[first : first + len(terms.scores)]
        if len(terms.dense):
            dense_scores(terms, some, x)
            scores_to_slopes(terms, some)
            add_dense_rows(terms, some, out)
        else:
            sparse_scores(terms, some, x)
            scores_to_slopes(terms, some)
            add_sparse_rows(terms, some, out)
    for j in range(len(out)):
        out[j] *= scale


@inlined
def softmax_slope(scores: Array, target: Array) -> None:
    highest, total = -np.inf, 0.0
    for c in range(len(scores)):
        highest = max(highest, scores[c])
    for c in range(len(scores)):
        scores[c] = np.exp(scores[c] - highest)
        total += scores[c]
    for c in range(len(scores)):
        scores[c] = scores[c] / total - target[c]


@inlined
def gradient(terms: Terms, rows: Array, shape: tuple[int, int, int], x: Array, out: Array) -> None:
    """From these `rows` of the data, which are one agent's after another."""
    agents, points, dim = shape
    for agent in range(agents):
        for point in range(points):
            at = (agent * points + point) * dim
            if terms.loss == GRAM:
                gram_gradient(terms.hessians[agent], terms.linear[agent, 0], x[at : at + dim], out[at : at + dim])
            else:
                own = rows[terms.agent_starts[agent] : terms.agent_starts[agent + 1]]
                rows_gradient(terms, own, terms.scales[agent], x[at : at + dim], out[at : at + dim])
    rho = terms.rho
    if terms.regularizer == NONCONVEX:
        for j in range(len(x)):
            out[j] += nonconvex_slope(x[j], rho)
    elif terms.regularizer == L2:
        for j in range(len(x)):
            out[j] += l2_slope(x[j], rho)
