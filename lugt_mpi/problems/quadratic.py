"""Least squares through AᵀA and Aᵀb, when they are smaller than A."""

from collections.abc import Callable, Iterable

import numpy as np

from lugt_mpi.base.arrays import Array, Matrix, is_sparse

RIDGE = 1e-6  # beside a unit diagonal; keeps the anchor from running far out along a flat direction


def gram_is_cheaper(dim: int, entries_per_agent: float) -> bool:
    """A gradient reads AᵀA once, or A twice."""
    return dim * dim <= 2 * entries_per_agent


class Quadratic:
    """½ xᵀ H_i x − c_iᵀ x for each agent, and a constant for them all."""

    def __init__(self, hessians: Array, linear: Array, constant: float) -> None:
        self.hessians, self.linear = np.ascontiguousarray(hessians), np.ascontiguousarray(linear)
        self._constant = constant
        self.agents, _, self.dim = linear.shape
        self._anchor = np.zeros(self.dim)  # where the value is `constant`
        self._total_hessian, self._total_linear = hessians.sum(axis=0), linear.sum(axis=(0, 1))

    @classmethod
    def of_rows(cls, each_agent: Iterable[tuple[Matrix, Array]], agents: int, dim: int, scale: float) -> Quadratic:
        """½ ‖A_i x − b_i‖², with H_i = A_iᵀ A_i and c_i = A_iᵀ b_i."""
        hessians, linear, constant = np.empty((agents, dim, dim)), np.empty((agents, 1, dim)), 0.0
        for agent, (features, targets) in enumerate(each_agent):
            gram = features.T @ features
            hessians[agent] = scale * (gram.toarray() if is_sparse(gram) else gram)
            linear[agent] = scale * (targets @ features)
            constant += scale * (targets @ targets) / 2
        return cls(hessians, linear, constant)

    def gradient(self, x: Array) -> Array:
        gradient: Array = x @ self.hessians
        gradient -= self.linear
        return gradient

    def anchor(self, exact_value: Callable[[Array], float]) -> None:
        """Take values relative to the best fit from now on. From 0, an offset in b would cancel all their digits."""
        roots = np.sqrt(np.where(np.diag(self._total_hessian) > 0, np.diag(self._total_hessian), 1))
        scaled = self._total_hessian / np.outer(roots, roots) + RIDGE * np.eye(self.dim)
        if np.isfinite(scaled).all():
            self._anchor = np.linalg.solve(scaled, self._total_linear / roots) / roots
            self._constant = exact_value(self._anchor)

    def total(self, points: Array) -> tuple[Array, Array]:
        gradients = points @ self._total_hessian
        gradients -= self._total_linear
        mean_gradients = (gradients + (self._anchor @ self._total_hessian - self._total_linear)) / 2
        values = np.einsum("pj,pj->p", points - self._anchor, mean_gradients) + self._constant
        return np.maximum(values, 0), gradients  # rounding can take a perfect fit below 0

    def smoothness(self) -> Array:
        return np.linalg.eigvalsh(self.hessians)[:, -1]

    def hessian_times(self, x: Array, directions: Array) -> Array:
        products: Array = directions @ self.hessians
        return products

    def hessians_at(self, x: Array) -> Array:
        return self.hessians.copy()

    def hessian_diagonal(self, x: Array) -> Array:
        return np.diag(self._total_hessian).copy()
