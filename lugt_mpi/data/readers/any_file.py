"""Read one data file, whatever its kind."""

import re

from lugt_mpi.base.contents import MARKET_BANNER, holds_arrays, not_read, read_bytes, suffix_of, text_of
from lugt_mpi.base.errors import from_data_extra, unknown
from lugt_mpi.base.tables import PARQUET, WORKBOOKS, Table, read_parquet, read_table
from lugt_mpi.data.readers.arrays import array_rows
from lugt_mpi.data.readers.libsvm import is_libsvm, libsvm_rows
from lugt_mpi.data.readers.table import TableOptions, frame_rows, table_rows
from lugt_mpi.data.rows import Rows, checked_rows

BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")
# These list a matrix's entries, which would pass for rows of three columns.
LISTS_OF_ENTRIES = {
    MARKET_BANNER: "Matrix Market",
    re.compile(r"(#.*\n)*# type: sparse"): "a sparse matrix in Octave's text format",
}


def read_rows(path: str, options: TableOptions) -> Rows:
    if path.startswith("sklearn:"):
        return _bundled(path.removeprefix("sklearn:"))
    suffix = suffix_of(path)
    if holds_arrays(path):
        return array_rows(path, options)
    if suffix in PARQUET:
        return frame_rows(read_parquet(path), path, options)
    if suffix in WORKBOOKS:
        return table_rows(read_table(path), options)
    text = text_of(read_bytes(path), path)
    for start, kind in LISTS_OF_ENTRIES.items():
        if start.match(text):
            raise not_read(path, kind)
    if suffix in (".libsvm", ".svm") or (suffix not in (".csv", ".tsv") and is_libsvm(text)):
        return libsvm_rows(text, path)
    return table_rows(Table.of(text, path), options)


def _bundled(name: str) -> Rows:
    if name not in BUNDLED:
        raise unknown("data set", f"sklearn:{name}", (f"sklearn:{each}" for each in BUNDLED))
    load = getattr(from_data_extra("sklearn.datasets", f"sklearn:{name}"), f"load_{name}")
    features, targets = load(return_X_y=True)
    return checked_rows(features, targets, f"sklearn:{name}")
