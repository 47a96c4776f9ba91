"""Read one data file, whatever its kind."""

import bz2
import glob
import gzip
import io
import lzma
import re
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from lugt_mpi.base.errors import InputError, from_data_extra, unknown
from lugt_mpi.base.files import reading
from lugt_mpi.data.rows import Rows, checked_rows
from lugt_mpi.data.table import TableOptions, parse_table

AGENT_FIELD = re.compile(r"\{agent(?::(\d*d))?\}")
BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
LIBSVM_ROW = re.compile(r"^[ \t]*[^\s:;#]+[ \t]+(qid:\d+[ \t]+)?\d+:[-+.\deEnaif]+(\s|$)", re.MULTILINE)


def file_of(pattern: str, agent: int) -> str:
    return AGENT_FIELD.sub(lambda field: format(agent, field[1] or ""), pattern)


def count_agent_files(pattern: str) -> int:
    """One more than the highest agent that has a file, so that a gap is an error rather than the end."""
    pieces = AGENT_FIELD.split(pattern)[::2]
    numbered = re.compile(r"(\d+)".join(map(re.escape, pieces)))
    found = (numbered.fullmatch(path) for path in glob.glob("*".join(map(glob.escape, pieces))))
    return max((int(match[1]) + 1 for match in found if match), default=0)


def read_rows(path: str, options: TableOptions) -> Rows:
    if path.startswith("sklearn:"):
        return _bundled(path.removeprefix("sklearn:"))
    suffix = Path(path).suffix.lower()
    if suffix == ".npz":
        return _read_npz(path)
    kind = "CSV, TSV or LIBSVM text"
    with reading(path, kind, lzma.LZMAError), OPENERS.get(suffix, open)(path, "rt", encoding="utf-8-sig") as file:
        text = file.read()
    if not text.strip():
        raise InputError(f"{path} is empty")
    if suffix in (".libsvm", ".svm") or (suffix not in (".csv", ".tsv") and LIBSVM_ROW.search(text)):
        return _parse_libsvm(text, path)
    with reading(path, "a table"):
        return parse_table(text, path, options)


def _read_npz(path: str) -> Rows:
    with reading(path, "an .npz file", BadZipFile), open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        if not {"A", "b"} <= set(arrays):
            raise InputError(f"{path} must hold the arrays A and b, but holds {', '.join(arrays) or 'none'}")
        return checked_rows(arrays["A"], arrays["b"], path)


def _parse_libsvm(text: str, path: str) -> Rows:
    datasets = from_data_extra("sklearn.datasets", "reading LIBSVM files")
    with reading(path, "LIBSVM data (label index:value ...)", OverflowError):
        # Whether indices start at 0 or 1 is settled over all the agents' files together.
        features, targets = datasets.load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    return checked_rows(features, targets, path)._replace(indexed=True)


def _bundled(name: str) -> Rows:
    if name not in BUNDLED:
        raise unknown("data set", f"sklearn:{name}", (f"sklearn:{each}" for each in BUNDLED))
    load = getattr(from_data_extra("sklearn.datasets", f"sklearn:{name}"), f"load_{name}")
    features, targets = load(return_X_y=True)
    return checked_rows(features, targets, f"sklearn:{name}")
