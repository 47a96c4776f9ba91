"""A table of features with a target for each row."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import sparse

from lugt_mpi.base.arrays import Array, Matrix, is_sparse
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.files import reading

if TYPE_CHECKING:
    from lugt_mpi.data.words import WordColumn


class Rows(NamedTuple):
    features: Matrix
    targets: Array  # numbers or words
    source: str = "the data"
    names: tuple[str, ...] = ()  # of the features, if a header gave them
    indexed: bool = False  # LIBSVM: the file says neither its width nor whether indices start at 0 or 1
    label: str = ""  # where in the file the targets are
    word_columns: tuple[WordColumn, ...] = ()  # features that are still to be one-hot encoded
    remarks: tuple[str, ...] = ()  # on what was left out or filled in
    held_out: Rows | None = None  # the test rows of a file that has its own
    shape: tuple[int, ...] = ()  # of one row, if it was stored as an image

    def take(self, chosen: Array | slice) -> Rows:
        return self._replace(features=self.features[chosen], targets=self.targets[chosen])

    @property
    def size(self) -> int:
        return len(self.targets)

    @property
    def width(self) -> int:
        return int(self.features.shape[1])


def checked_rows(features: Matrix, labels: ArrayLike, source: str, names: tuple[str, str] = ("A", "b")) -> Rows:
    """Rows from arrays that a user gave."""
    a, b = names
    if is_sparse(features):
        features = sparse.csr_array(features)
    with reading(source, "a pair of arrays"):
        features, targets = features if is_sparse(features) else np.asarray(features), np.asarray(labels)
    if targets.ndim == 2 and targets.shape[1] == 1:
        targets = targets[:, 0]
    shape = features.shape[1:] if features.ndim > 2 else ()
    if shape:
        features = features.reshape(len(features), math.prod(shape))
    if features.ndim != 2 or features.shape[1] == 0 or targets.shape != features.shape[:1]:
        raise InputError(
            f"{source}: {a} must be rows × features and {b} must have one value a row, "
            f"but their shapes are {features.shape} and {targets.shape}"
        )
    if features.dtype.kind not in "biuf" or targets.dtype.kind == "c":
        raise InputError(f"{source}: {a} and {b} must hold real numbers, not {features.dtype} and {targets.dtype}")
    if is_sparse(features) or features.itemsize > 4 or not features.dtype.isnative:  # a model keeps images as bytes
        features = features.astype(float, copy=False)
    if targets.dtype.kind == "O":
        for row in [row for row, target in enumerate(targets) if target is None or target != target][:1]:
            raise InputError(f"{source}: {b} has no value in row {row + 1}. Remove or replace it")
    try:
        targets = targets.astype(float)
    except ValueError, TypeError:
        targets = targets.astype(str)

    if is_sparse(features):
        bad_features = np.searchsorted(features.indptr, np.flatnonzero(~np.isfinite(features.data)), "right") - 1
    else:
        bad_features = np.flatnonzero(~np.isfinite(features).all(axis=1))
    bad_targets = np.flatnonzero(~np.isfinite(targets) if targets.dtype.kind == "f" else targets == "")
    for name, bad in ((a, bad_features), (b, bad_targets)):
        if len(bad):
            raise InputError(
                f"{source}: {name} is missing or not finite in row {bad[0] + 1}. Remove or replace the value"
            )
    return Rows(features, targets, source, shape=shape)


def stack(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    features = [part.features for part in parts]
    targets = np.concatenate([part.targets for part in parts])
    if any(map(is_sparse, features)):
        joined = sparse.vstack([sparse.csr_array(each) for each in features], format="csr")
        return parts[0]._replace(features=joined, targets=targets)
    return parts[0]._replace(features=np.concatenate(features), targets=targets)
