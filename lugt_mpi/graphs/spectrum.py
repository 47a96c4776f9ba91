"""The eigenvalues that decide how fast a matrix mixes."""

from typing import NamedTuple

import numpy as np
lazy from scipy.sparse.csgraph import reverse_cuthill_mckee
lazy from scipy.sparse.linalg import ArpackNoConvergence, eigsh

from lugt_mpi.base.arrays import Array, Matrix, Stream, random_stream
from lugt_mpi.graphs.arcs import LARGEST_DENSE, Weights

POWER_STEPS = 300


class Spectrum(NamedTuple):
    rate: float  # λ: the factor by which one round shrinks disagreement
    lowest: float | None = None  # of a fixed symmetric W
    second: float | None = None


def spectrum_of(phases: list[Weights]) -> Spectrum:
    if phases[0].arcs.agents == 1:
        return Spectrum(0.0, 0.0, 0.0)
    if len(phases) > 1 or not phases[0].symmetric:
        return Spectrum(_period_rate(phases) ** (1 / len(phases)))
    lowest, second = (0.0 if abs(end) < 1e-13 else end for end in extreme_eigenvalues(phases[0]))
    return Spectrum(max(abs(lowest), abs(second)), lowest, second)


def extreme_eigenvalues(weights: Weights) -> tuple[float, float]:
    """The lowest and the second highest eigenvalue of a symmetric matrix whose rows sum to 1."""
    matrix = weights.matrix()
    if weights.arcs.agents <= LARGEST_DENSE:
        values = np.linalg.eigvalsh(matrix)
        return float(values[0]), float(values[-2])
    return -_highest(-matrix, 1), _highest(matrix, 2)


def _highest(matrix: Matrix, place: int) -> float:
    """Lanczos is quick on well-connected graphs. Those where it stalls are thin, and cheap to factorize."""
    agents = matrix.shape[0]
    options = {"k": place, "v0": _probe(agents)[:, 0], "return_eigenvectors": False}
    position = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    rows, columns = matrix.nonzero()
    if np.abs(position[rows] - position[columns]).max() ** 2 > 16 * agents:
        try:
            return float(eigsh(matrix, which="LA", tol=1e-9, ncv=40, maxiter=300, **options).min())
        except ArpackNoConvergence:
            pass
    diagonal = matrix.diagonal()
    gershgorin = (abs(matrix).sum(axis=1) - abs(diagonal) + diagonal).max()
    return float(eigsh(matrix.tocsc(), sigma=gershgorin + 1e-10, tol=1e-9, **options).min())


def _period_rate(phases: list[Weights]) -> float:
    """‖P − J‖₂ for the product P of one period; the second eigenvalue's size if P is only row-stochastic."""
    agents = phases[0].arcs.agents
    matrices = [phase.matrix() for phase in phases]

    def disagreement_after(vectors: Array) -> Array:
        for matrix in matrices:
            vectors = matrix @ vectors
        centred: Array = vectors - vectors.mean(axis=0)
        return centred

    if agents <= LARGEST_DENSE:
        product = disagreement_after(np.eye(agents))
        doubly = all(np.allclose(phase.column_sums, 1) for phase in phases)
        rate = np.linalg.norm(product, 2) if doubly else np.abs(np.linalg.eigvals(product)).max()
        return 0.0 if rate < 1e-13 else float(rate)
    vector, size = _probe(agents), 0.0
    for _ in range(POWER_STEPS):
        vector = disagreement_after(vector / np.linalg.norm(vector))
        if (size := float(np.linalg.norm(vector))) < 1e-13:
            return 0.0
    return min(size, 1 - 1 / agents**2)


def _probe(agents: int) -> Array:
    return random_stream(0, Stream.PROBE).standard_normal((agents, 1))
