"""Data in .npy, .npz and .mat files."""

import re
from collections.abc import Mapping

import numpy as np

from lugt_mpi.base.arrays import Matrix, is_sparse
from lugt_mpi.base.contents import open_arrays
from lugt_mpi.base.errors import InputError, from_data_extra
from lugt_mpi.base.units import listed
from lugt_mpi.data.readers.table import TableOptions, frame_rows
from lugt_mpi.data.rows import Rows, checked_rows

# The usual names of features and labels. Case and underscores do not count, and train or test may be added.
PAIRS = [
    ("a", "b"),
    ("x", "y"),
    ("a", "y"),
    *((x, y) for x in ("x", "data", "features", "images") for y in ("y", "label", "labels", "target", "targets")),
    ("fea", "gnd"),
    ("arr0", "arr1"),
]


def array_rows(path: str, options: TableOptions) -> Rows:
    with open_arrays(path) as arrays:
        is_whole = {"A", "b"} <= set(arrays)  # these names say all that there is to read
        train = ("A", "b") if is_whole else _find_pair(arrays, "train") or _find_pair(arrays, "")
        test = None if is_whole else _find_pair(arrays, "test")
        if not (train or test):
            return _one_table(arrays, path, options)
        rows, *held_out = (_pair_rows(arrays, *pair, path) for pair in (train, test) if pair)
        others = [name for name in arrays if name not in (*(train or ()), *(test or ()))]
    remarks = [*rows.remarks, *[f"left out the arrays {listed(others)}"] * bool(others)]
    if options.label_column or options.ignore_columns or options.one_hot:
        remarks.append("the options for columns apply to tables, and not to these arrays")
    return rows._replace(remarks=tuple(remarks), held_out=held_out[0] if held_out else None)


def _find_pair(arrays: Mapping[str, Matrix], part: str) -> tuple[str, str] | None:
    # Of X and x, the capital is the matrix.
    plain = {re.sub(r"[\W_]", "", name).lower(): name for name in sorted(arrays, reverse=True)}
    for features, labels in PAIRS:
        for x, y in ((features + part, labels + part), (part + features, part + labels)):
            if x in plain and y in plain:
                return plain[x], plain[y]
    return None


def _pair_rows(arrays: Mapping[str, Matrix], features_name: str, labels_name: str, path: str) -> Rows:
    features, labels, remarks = arrays[features_name], arrays[labels_name], []
    labels = np.asarray(labels.toarray() if is_sparse(labels) else labels)
    if np.ndim(features) > 2:
        remarks.append(f"each {'×'.join(map(str, features.shape[1:]))} array of {features_name} is one row")
    elif np.ndim(features) == 1:  # one feature, or MATLAB's one row
        features = np.reshape(features, (1, -1) if labels.size == 1 else (-1, 1))
    if labels.ndim == 0 or (labels.ndim == 2 and labels.shape[0] == 1):
        labels = labels.reshape(-1)
    elif labels.ndim == 2 and labels.shape[1] > 1 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        remarks.append(f"{labels_name} is one-hot: its columns are the classes")
        labels = labels.argmax(axis=1)
    rows = checked_rows(features, labels, path, (features_name, labels_name))
    return rows._replace(label=f"the array {labels_name}", remarks=tuple(remarks))


def _one_table(arrays: Mapping[str, Matrix], path: str, options: TableOptions) -> Rows:
    if len(arrays) != 1:
        raise InputError(
            f"{path} must hold one table, or features and labels as A and b, X and y, or x_train and y_train, "
            f"but holds {listed(arrays, 12) or 'no arrays'}"
        )
    (table,) = arrays.values()
    if is_sparse(table) or np.ndim(table) != (1 if np.asarray(table).dtype.names else 2) or np.iscomplexobj(table):
        raise InputError(
            f"{path} must hold a dense table of real numbers with the labels in one column, but its array has the "
            f"shape {np.shape(table)}. Save features and labels together, as in numpy.savez(file, X=X, y=y)"
        )
    return frame_rows(from_data_extra("pandas", "reading tables").DataFrame(table), path, options)
