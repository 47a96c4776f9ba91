"""Rules for the mixing matrix W, and the checks on a user's own."""

import os
from collections.abc import Callable

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError, UnsuitedError, unknown
from lugt_mpi.base.files import reading
from lugt_mpi.graphs.arcs import Arcs, Weights
from lugt_mpi.graphs.spectrum import extreme_eigenvalues
lazy from lugt_mpi.graphs.weight_files import read_weights

SUM_TOLERANCE = 1e-12


def metropolis(arcs: Arcs) -> Weights:
    """w_ij = 1/(1 + max(d_i, d_j))."""
    degrees = np.maximum(arcs.in_degrees[arcs.receivers], arcs.out_degrees[arcs.senders])
    return Weights.with_row_sums(1.0, arcs, 1 / (1 + degrees))


def best_constant(arcs: Arcs) -> Weights:
    """W = I − 2 Lap/(e₂ + e_n): the fastest W with one weight on all edges."""
    if not arcs.undirected:
        raise UnsuitedError("--weights best-constant needs an undirected graph: use --weights metropolis")
    if not len(arcs.senders):
        return metropolis(arcs)
    ones = np.ones(len(arcs.senders))
    lowest, second = extreme_eigenvalues(Weights.with_row_sums(1.0, arcs, ones))  # of I − Lap
    return Weights.with_row_sums(1.0, arcs, ones * 2 / (2 - lowest - second))


def row_and_column(arcs: Arcs) -> tuple[Weights, Weights]:
    """R, whose receivers weigh all that they hear equally, and C, whose senders split what they send equally."""
    pull, push = 1 / (1 + arcs.in_degrees), 1 / (1 + arcs.out_degrees)
    return Weights(arcs, pull[arcs.receivers], pull), Weights(arcs, push[arcs.senders], push)


RULES: dict[str, Callable[[Arcs], Weights]] = {
    "metropolis": metropolis,
    "lazy": lambda arcs: metropolis(arcs).lazy(),
    "best-constant": best_constant,
}


def weigh(arcs: Arcs, rule: object) -> Weights:
    """`rule` is a name, a file with a matrix, or a matrix."""
    if not isinstance(rule, str):
        with reading("weights", "a matrix of numbers", TypeError):
            matrix = np.asarray(rule.toarray() if hasattr(rule, "toarray") else rule, dtype=float)
        return _checked(arcs, matrix, "the weight matrix")
    if rule in RULES:
        return RULES[rule](arcs)
    if not os.path.exists(rule):
        raise unknown("weights", rule, RULES, ", or give a matrix file that exists")
    return _checked(arcs, read_weights(rule, arcs.agents), rule)


def _checked(arcs: Arcs, matrix: Array, name: str) -> Weights:
    if matrix.shape != (arcs.agents, arcs.agents):
        raise InputError(f"{name} has the shape {matrix.shape}, but there are {arcs.agents} agents")
    if not np.isfinite(matrix).all():
        raise InputError(f"{name} has entries that are not finite")
    weights = Weights(arcs, matrix[arcs.receivers, arcs.senders], matrix.diagonal().copy())
    for receiver, sender in np.argwhere(matrix != weights.dense())[:1]:
        raise InputError(
            f"{name} has a weight in row {receiver}, column {sender} (from 0), but the graph has no such "
            "edge: give the --topology that the matrix belongs to"
        )
    for side, sums in (("row", weights.row_sums), ("column", weights.column_sums)):
        if abs(sums[worst := np.abs(sums - 1).argmax()] - 1) > SUM_TOLERANCE:
            raise InputError(
                f"{name} is not doubly stochastic: {side} {worst} (from 0) sums to {sums[worst]:.15g}. "
                "Correct it, and save it with all its digits"
            )
    used = weights.on_arcs != 0
    return Weights(arcs.where(used), weights.on_arcs[used], weights.diagonal)
