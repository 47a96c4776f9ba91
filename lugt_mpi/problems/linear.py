"""A loss on the scores A x of dense or sparse rows."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import svds

from lugt_mpi.base.arrays import Array, Matrix, is_sparse
from lugt_mpi.problems.formulas import Loss

SCORES_AT_ONCE = 1 << 17  # so that the monitor's temporary arrays stay in the cache
POINTS_AT_ONCE = 128  # share one reading of the rows; more gain nothing
FEW_POINTS = 4  # for so few, cutting sparse rows into tiles would cost more than it saves
SMALL_PRODUCT = 1_000_000  # multiplications; up to here BLAS is quickest if neither factor is transposed
LARGEST_EXACT_NORM = 400


class Tile(NamedTuple):
    """Some rows at some points."""

    points: slice
    features: Matrix
    targets: Array  # (rows, 1, classes)
    scores: Array  # (rows, points, classes)


class LinearModel:
    """Σ loss(a x, b) over each agent's rows, times `scale`.

    `features` holds the agents' rows one agent after another, `counts` of them each. `targets` has a
    column for each class (one in all, unless the loss is softmax), and x has a block of weights for each.
    """

    def __init__(self, loss: Loss, features: Matrix, targets: Array, counts: Array, scale: float | Array) -> None:
        self.loss, self.features, self.targets, self.counts, self.scale = loss, features, targets, counts, scale
        self.agents, self.width, self.classes = len(counts), int(features.shape[1]), int(targets.shape[1])
        self.dim = self.width * self.classes
        self.starts = np.concatenate([[0], np.cumsum(counts)])

    @property
    def holds_views(self) -> bool:
        """Whether it has no copy of its rows, so that it sees a change in them."""
        return not is_sparse(self.features) and bool((self.counts == self.counts[0]).all())

    def gradient(self, x: Array) -> Array:
        return self._back(self.loss.slope(self._forward(x), self._by_agent[2]))

    def hessian_times(self, x: Array, directions: Array) -> Array:
        scores = self._forward(np.broadcast_to(x, (self.agents, 1, self.dim)))
        return self._back(self.loss.bend(scores, self._forward(directions)))

    def hessians_at(self, x: Array) -> Array:
        units = np.array_split(np.eye(self.dim), min(self.dim, -(-self.dim * self.targets.size // SCORES_AT_ONCE) or 1))
        return np.hstack([self.hessian_times(x, np.tile(some, (self.agents, 1, 1))) for some in units])

    def hessian_diagonal(self, x: Array) -> Array:
        scores = (self.features @ x.reshape(-1, self.width).T)[:, None]
        bends = [self.loss.bend(scores, unit)[:, 0, place] for place, unit in enumerate(np.eye(self.classes))]
        rows = self.features
        # A sparse matrix's own `power` would copy its indices too.
        squares = type(rows)((rows.data**2, rows.indices, rows.indptr), rows.shape) if is_sparse(rows) else rows**2
        diagonal: Array = self.scale * (squares.T @ np.transpose(bends)).T.ravel()
        return diagonal

    def total(self, points: Array) -> tuple[Array, Array]:
        values, gradients = np.zeros(len(points)), np.zeros(points.shape)
        for some, features, targets, scores in self.tiles(points):
            losses, slopes = self.loss.value_and_slope(scores, targets)
            values[some] += losses.sum(axis=0)
            gradients[some] += (slopes.reshape(len(targets), -1).T @ features).reshape(-1, self.dim)
        return self.scale * values, self.scale * gradients

    def tiles(self, points: Array) -> Iterator[Tile]:
        """Together they have the score of every row at every point."""
        count = len(self.targets)
        across = min(len(points), max(POINTS_AT_ONCE, SCORES_AT_ONCE // max(1, self.targets.size)))
        down = 1 + (count if across <= FEW_POINTS else SCORES_AT_ONCE // (across * self.classes))
        for top in range(0, count, down):
            features = self.features if down >= count else self.features[top : top + down]
            targets = self.targets[top : top + down, None]
            for left in range(0, len(points), across):
                some = slice(left, left + across)
                scores = features @ points[some].reshape(-1, self.width).T
                yield Tile(some, features, targets, scores.reshape(len(targets), -1, self.classes))

    def smoothness(self) -> Array:
        norms = [_squared_norm(self.features[first:end]) for first, end in pairwise(self.starts)]
        return np.multiply(norms, self.scale * self.loss.curvature)

    def _forward(self, x: Array) -> Array:
        """The scores of each agent's rows at its own points: (..., points, classes)."""
        (features, transposed, _), weights = self._by_agent, x.reshape(self.agents, -1, self.width)
        if is_sparse(features):
            scores: Array = features @ weights.swapaxes(1, 2).reshape(self.agents * self.width, -1)
        elif features.shape[1] * weights[0].size <= SMALL_PRODUCT:
            scores = features @ np.ascontiguousarray(weights.swapaxes(1, 2))
        else:
            scores = (weights @ transposed).swapaxes(1, 2)
        by_point: Array = scores.reshape(*scores.shape[:-1], x.shape[1], self.classes)
        return by_point

    def _back(self, slopes: Array) -> Array:
        """Aᵀ times what `_forward` gave, for each agent."""
        (features, transposed, _), (*rows, points, classes) = self._by_agent, slopes.shape
        slopes = slopes.reshape(*rows, points * classes)
        if is_sparse(features):
            summed = (transposed @ slopes).reshape(self.agents, self.width, -1).swapaxes(1, 2)
        else:
            summed = slopes.swapaxes(1, 2) @ features
        gradient: Array = summed.reshape(self.agents, points, self.dim)
        gradient *= self.scale
        return gradient

    @cached_property
    def _by_agent(self) -> tuple[Matrix, Matrix, Array]:
        """Features, their transpose and targets, arranged so that one product serves all the agents."""
        longest = int(self.counts.max())
        if is_sparse(self.features) or longest * self.agents > 2 * len(self.targets):
            blocks = self._block_diagonal()
            return blocks, blocks.T, self.targets[:, None]
        features, targets = self._padded(self.features, longest), self._padded(self.targets, longest)
        return features, features.swapaxes(1, 2), targets[:, :, None]

    def _padded(self, rows: Array, longest: int) -> Array:
        """(agents, longest, columns). Rows of zeros add nothing to a gradient."""
        if (self.counts == longest).all():
            return rows.reshape(self.agents, longest, rows.shape[1])
        padded = np.zeros((self.agents, longest, rows.shape[1]))
        padded[np.arange(longest) < self.counts[:, None]] = rows
        return padded

    def _block_diagonal(self) -> Matrix:
        rows = sparse.csr_array(self.features)
        if self.agents == 1:
            return rows
        width = self.agents * self.width
        offsets = np.arange(0, width, self.width, dtype=rows.indices.dtype if width < 2**31 else np.int64)
        columns = rows.indices + np.repeat(offsets, np.diff(rows.indptr[self.starts]))
        return sparse.csr_array((rows.data, columns, rows.indptr), shape=(rows.shape[0], width))


def _squared_norm(matrix: Matrix) -> float:
    """The largest eigenvalue of AᵀA."""
    if not matrix.size or not abs(matrix).max():
        return 0.0
    if min(matrix.shape) > LARGEST_EXACT_NORM:
        start = np.linspace(1, 2, min(matrix.shape))
        return float(svds(matrix, 1, tol=1e-3, v0=start, return_singular_vectors=False)[0] ** 2)
    gram = matrix.T @ matrix if matrix.shape[1] <= matrix.shape[0] else matrix @ matrix.T
    return float(np.linalg.eigvalsh(gram.toarray() if is_sparse(gram) else gram)[-1])


class TestSet:
    """Mean loss and, for a classifier, accuracy, over rows that no agent trains on."""

    def __init__(self, model: LinearModel, all_rows: int) -> None:
        self._model, self._all_rows = model, all_rows
        self.columns: tuple[str, ...] = ("test_loss", "test_accuracy") if model.loss.correct else ("test_loss",)

    def total(self, points: Array) -> Array:
        loss, sums = self._model.loss, np.zeros((len(points), len(self.columns)))
        for some, _, targets, scores in self._model.tiles(points):
            sums[some, 0] += loss.value_and_slope(scores, targets)[0].sum(axis=0)
            if loss.correct:
                sums[some, 1] += loss.correct(scores, targets).sum(axis=0)
        return sums / self._all_rows
