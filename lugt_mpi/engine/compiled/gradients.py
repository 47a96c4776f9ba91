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


@numba.njit(**OPTIONS)
def rows_gradient(terms: Terms, agent: int, x: Array, out: Array) -> None:
    scores, columns, entries = terms.scores, terms.columns, terms.entries
    classes = len(scores)
    width = len(x) // classes
    for j in range(len(out)):
        out[j] = 0.0
    for row in range(terms.agent_starts[agent], terms.agent_starts[agent + 1]):
        first, end, target = terms.row_starts[row], terms.row_starts[row + 1], terms.targets[row]
        for c in range(classes):
            weights, score = x[c * width :], 0.0
            for k in range(first, end):
                score += entries[k] * weights[columns[k]]
            scores[c] = score
        if terms.loss == SQUARES:
            scores[0] = squares_slope(scores[0], target[0])
        elif terms.loss == LOGISTIC:
            scores[0] = logistic_slope(scores[0], target[0])
        else:
            softmax_slope(scores, target)
        for c in range(classes):
            sums, slope = out[c * width :], terms.scale * scores[c]
            for k in range(first, end):
                sums[columns[k]] += slope * entries[k]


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
def gradient(terms: Terms, agents: int, points: int, dim: int, x: Array, out: Array) -> None:
    for agent in range(agents):
        for point in range(points):
            at = (agent * points + point) * dim
            if terms.loss == GRAM:
                gram_gradient(terms.hessians[agent], terms.linear[agent, 0], x[at : at + dim], out[at : at + dim])
            else:
                rows_gradient(terms, agent, x[at : at + dim], out[at : at + dim])
    rho = terms.rho
    if terms.regularizer == NONCONVEX:
        for j in range(len(x)):
            out[j] += nonconvex_slope(x[j], rho)
    elif terms.regularizer == L2:
        for j in range(len(x)):
            out[j] += l2_slope(x[j], rho)
