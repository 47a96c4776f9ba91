"""Make all agents agree on the features and the classes, whatever each happens to hold."""

from typing import Any, NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, Matrix
from lugt_mpi.base.errors import InputError
from lugt_mpi.data.rows import Rows, is_sparse
from lugt_mpi.network import Group

MOST_CLASSES = 1000


class Survey(NamedTuple):
    """What one rank tells the others about its rows."""

    shapes: dict[tuple[int, tuple[str, ...]], str]  # (width, header): a file that has it
    widest_indexed: int
    uses_index_0: bool
    kinds: dict[bool, str]  # whether the labels are words: a file with such labels
    classes: list[Any]
    sparse: bool


class Columns(NamedTuple):
    width: int
    first_index: int  # of LIBSVM files
    sparse: bool
    classes: list[Any]

    def align(self, rows: Rows) -> Rows:
        features = rows.features
        if rows.indexed or self.sparse:
            from scipy import sparse

            features, shift = sparse.csr_array(features), self.first_index if rows.indexed else 0
            parts = features.data, features.indices - shift, features.indptr
            features = sparse.csr_array(parts, shape=(rows.size, self.width))
        return rows._replace(features=features)

    def encode(self, targets: Array, problem: str) -> Array:
        """A column of numbers or of ±1, or a column of 0 and 1 for each class."""
        if problem == "least-squares":
            return targets.astype(float)[:, None]
        if problem == "logistic":
            return np.where(targets == self.classes[1], 1.0, -1.0)[:, None]
        one_hot: Array = (targets[:, None] == np.array(self.classes)).astype(float)
        return one_hot


def survey(parts: list[Rows], problem: str) -> Survey:
    indexed = [part for part in parts if part.indexed]
    filled = [part for part in parts if part.size]
    classes = {label for part in filled if problem != "least-squares" for label in np.unique(part.targets).tolist()}
    return Survey(
        {(part.width, part.names): part.source for part in parts if not part.indexed},
        max((part.width for part in indexed), default=0),
        any((part.features.indices == 0).any() for part in indexed),
        {part.targets.dtype.kind == "U": part.source for part in filled},
        list(classes)[: MOST_CLASSES + 1],
        any(is_sparse(part.features) for part in parts),
    )


def agree(surveys: list[Survey], problem: str) -> Columns:
    shapes = {shape: source for each in reversed(surveys) for shape, source in each.shapes.items()}
    first_index = 0 if any(each.uses_index_0 for each in surveys) else 1
    widest = max(each.widest_indexed for each in surveys) - first_index
    widths = {width: source for (width, _), source in shapes.items()}
    if len(widths) > 1 or widest > max(widths, default=widest):
        found = [f"{source} has {width}" for width, source in widths.items()]
        found += [f"a LIBSVM file has {widest}"] * (widest > 0)
        raise InputError(f"the number of features differs: {', '.join(found[:3])}. Give all files the same columns")
    headers = [source for (_, names), source in shapes.items() if names]
    if len(headers) > 1:
        raise InputError(f"{headers[0]} and {headers[1]} name their columns differently: give them the same header")
    if not (width := max(widths, default=widest)) > 0:
        raise InputError("the data has no features")

    kinds = {is_word: source for each in surveys for is_word, source in each.kinds.items()}
    if len(kinds) > 1:
        raise InputError(f"the labels are words in {kinds[True]} and numbers in {kinds[False]}: use one kind")
    if True in kinds and problem == "least-squares":
        raise InputError(f"the labels in {kinds[True]} are words: use --problem logistic or softmax, or --label-column")
    classes = sorted({label for each in surveys for label in each.classes})
    if problem != "least-squares":
        _check_classes(classes, problem)
    return Columns(width, first_index, any(each.sparse for each in surveys), classes)


def _check_classes(classes: list[Any], problem: str) -> None:
    shown = ", ".join(f"{label:g}" if isinstance(label, float) else repr(label) for label in classes[:6])
    if len(classes) < 2:
        raise InputError(f"{problem} needs two classes or more, but the only label is {shown}: check --label-column")
    if len(classes) > MOST_CLASSES or (len(classes) > 2 and any(isinstance(c, float) and c % 1 for c in classes)):
        raise InputError(
            f"the labels ({shown}, ...) are not classes, of which at most {MOST_CLASSES} are allowed: "
            "use --problem least-squares, or check --label-column"
        )
    if problem == "logistic" and len(classes) > 2:
        raise InputError(f"logistic needs two classes, but there are {len(classes)} ({shown}): use --problem softmax")


def standardization(features: Matrix, all_rows: int, group: Group) -> tuple[Array, Array]:
    """The shift and scale of each feature, over all agents. Sparse features are not shifted, to stay sparse."""
    mean = np.asarray(features.sum(axis=0), dtype=float) / all_rows
    group.sum(mean)
    if is_sparse(features):
        width = features.shape[1]
        zeros = features.shape[0] - np.bincount(features.indices, minlength=width)
        squares = np.bincount(features.indices, (features.data - mean[features.indices]) ** 2, width) + zeros * mean**2
    else:
        squares = ((features - mean) ** 2).sum(axis=0)
    group.sum(squares)
    deviation = np.sqrt(squares / all_rows)
    constant = deviation <= 1e-13 * np.abs(mean)
    return 0 * mean if is_sparse(features) else mean, np.where(constant, 1.0, deviation)


def transform(features: Matrix, standard: tuple[Array, Array] | None, intercept: bool) -> Matrix:
    ones = np.ones((features.shape[0], 1))
    if not is_sparse(features):
        features = (features - standard[0]) / standard[1] if standard else features
        return np.hstack([features, ones]) if intercept else features
    from scipy import sparse

    if standard:
        scaled = features.data / standard[1][features.indices]
        features = sparse.csr_array((scaled, features.indices, features.indptr), shape=features.shape)
    return sparse.hstack([features, sparse.csr_array(ones)], format="csr") if intercept else features
