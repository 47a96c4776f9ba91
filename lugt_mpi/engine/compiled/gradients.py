"""The kernel's gradients of the built-in objectives."""

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.compiled.native import copy, exp, fused, inlined, pasted, summing
from lugt_mpi.engine.compiled.terms import GRAM, L2, NONCONVEX, ROWS_AT_ONCE, SOFTMAX, SQUARES, Terms
from lugt_mpi.problems import formulas

squares_slope = inlined(formulas.squares_slope)
logistic_slope = pasted(formulas.logistic_slope)  # or the `exp` that it gets cannot be cached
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
    """A row from each quarter at a time, as memory is fetched ahead only for streams. The last pads the quarters."""
    dense, width, last, quarter = terms.dense, terms.dense.shape[1], len(rows) - 1, (len(rows) + 3) // 4
    for i0 in range(quarter):
        i1, i2, i3 = i0 + quarter, i0 + 2 * quarter, i0 + 3 * quarter
        a0, a1 = dense[rows[i0]], dense[rows[min(i1, last)]]
        a2, a3 = dense[rows[min(i2, last)]], dense[rows[min(i3, last)]]
        for c in range(len(terms.scores)):
            weights, scores, z0, z1, z2, z3 = x[c * width :], terms.scores[c], 0.0, 0.0, 0.0, 0.0
            for j in range(width):
                w = weights[j]
                z0, z1, z2, z3 = z0 + a0[j] * w, z1 + a1[j] * w, z2 + a2[j] * w, z3 + a3[j] * w
            scores[i0], scores[i1], scores[i2], scores[i3] = z0, z1, z2, z3


@summing
def add_dense_rows(terms: Terms, rows: Array, out: Array) -> None:
    dense, width, last, quarter = terms.dense, terms.dense.shape[1], len(rows) - 1, (len(rows) + 3) // 4
    for c in range(len(terms.scores)):
        for padding in range(len(rows), 4 * quarter):
            terms.scores[c, padding] = 0.0
    for i0 in range(quarter):
        i1, i2, i3 = i0 + quarter, i0 + 2 * quarter, i0 + 3 * quarter
        a0, a1 = dense[rows[i0]], dense[rows[min(i1, last)]]
        a2, a3 = dense[rows[min(i2, last)]], dense[rows[min(i3, last)]]
        for c in range(len(terms.scores)):
            sums, slopes = out[c * width :], terms.scores[c]
            s0, s1, s2, s3 = slopes[i0], slopes[i1], slopes[i2], slopes[i3]
            for j in range(width):
                sums[j] += s0 * a0[j] + s1 * a1[j] + s2 * a2[j] + s3 * a3[j]


@inlined
def sparse_scores(terms: Terms, rows: Array, x: Array) -> None:
    classes = len(terms.scores)
    for c in range(classes):
        weights = x[c * (len(x) // classes) :]
        for i in range(len(rows)):
            row, score = np.uint64(rows[i]), 0.0
            for k in range(terms.row_starts[row], terms.row_starts[row + np.uint64(1)]):
                score += terms.entries[k] * weights[terms.columns[k]]
            terms.scores[c, i] = score


@inlined
def add_sparse_rows(terms: Terms, rows: Array, out: Array) -> None:
    classes = len(terms.scores)
    for c in range(classes):
        sums = out[c * (len(out) // classes) :]
        for i in range(len(rows)):
            row, slope = np.uint64(rows[i]), terms.scores[c, i]
            for k in range(terms.row_starts[row], terms.row_starts[row + np.uint64(1)]):
                sums[terms.columns[k]] += slope * terms.entries[k]


@fused
def scores_to_slopes(terms: Terms, rows: Array) -> None:
    if terms.loss == SOFTMAX:
        softmax_slopes(terms, rows)
        return
    scores, targets = terms.scores[0], terms.spare
    for i in range(len(rows)):
        targets[i] = terms.targets[rows[i], 0]
    if terms.loss == SQUARES:
        for i in range(len(rows)):
            scores[i] = squares_slope(scores[i], targets[i])
    else:
        for i in range(len(rows)):
            scores[i] = logistic_slope(scores[i], targets[i], exp)


@fused
def softmax_slopes(terms: Terms, rows: Array) -> None:
    scores, classes, count = terms.scores, len(terms.scores), len(rows)
    highest = totals = terms.spare
    copy(scores[0], highest, count)
    for c in range(1, classes):
        for i in range(count):
            highest[i] = max(highest[i], scores[c, i])
    for c in range(classes):
        for i in range(count):
            scores[c, i] = exp(scores[c, i] - highest[i])
    copy(scores[0], totals, count)
    for c in range(1, classes):
        for i in range(count):
            totals[i] += scores[c, i]
    for c in range(classes):
        for i in range(count):
            scores[c, i] /= totals[i]
        for i in range(count):
            scores[c, i] -= terms.targets[rows[i], c]


@pasted
def rows_gradient(terms: Terms, rows: Array, scale: float, x: Array, out: Array) -> None:
    for j in range(len(out)):
        out[j] = 0.0
    for first in range(0, len(rows), ROWS_AT_ONCE):
        some = rows[first : first + ROWS_AT_ONCE]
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


@pasted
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
