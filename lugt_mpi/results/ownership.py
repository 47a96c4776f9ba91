"""Tell by its content whether the product wrote a file. No other file is ever replaced or removed."""

import csv
import os
import struct
from collections.abc import Iterable
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import orjson

from lugt_mpi import results
from lugt_mpi.base.errors import InputError
from lugt_mpi.problems.metrics import METRIC
from lugt_mpi.results.history import FIRST_COLUMNS, Header
from lugt_mpi.results.weights import SIGNATURE

AUTHOR = "lugt-mpi"  # in the metadata of the figures
HEAD_BYTES = 4096
JSON_KEYS = {
    results.RESULT: {"config", "status", "network"},
    results.SWEEP: {"kind", "cells"},
    results.REFUSED: {"reason"},
    results.ADVICE: {"best", "candidates"},
}
ARRAYS = {results.SOLUTION: {"x.npy", "x_mean.npy"}, results.GRAPH: {"sender.npy", "receiver.npy", "phase.npy"}}
ARRAYS[results.LINKS] = {
    f"{name}.npy" for name in ("sender", "receiver", "latency", "bandwidth", "gradient_time", "coordinates")
}
COLUMNS = {results.HISTORY: set(FIRST_COLUMNS), results.RANKS: {"rank", "host", "neighbours", "communication"}}
# With those above, all that a run may write. Any other column is the user's work.
FURTHER_COLUMNS = {
    results.HISTORY: {
        *("bytes", "gradients", "passes", "mean_norm", "mean_gradient", "tracker_consensus_error", "tracking_drift"),
        *("objective_gap", "distance", "test_loss", "test_accuracy", "bound_left", "bound_right"),
    },
    results.RANKS: {
        *("agents", "loop", "compute", "wire", "waiting", "monitor", "exchanges", "messages", "bytes_sent"),
        *("exchange_median", "exchange_p99", "peak_memory"),
    },
}
# Version 0.1.0 did not sign its plots. They are known by their size in pixels, and by the file written with them.
UNSIGNED_PLOTS = {results.PLOT: (840, 528, results.RESULT), results.ADVICE_PLOT: (975, 690, results.ADVICE)}


def is_own(path: Path) -> bool:
    """For any file but a report's, which its page vouches for. The product makes no links."""
    try:
        return path.is_file() and not path.is_symlink() and _has_own_content(path)
    except OSError, ValueError, BadZipFile:
        return False


def is_foreign(path: Path) -> bool:
    return os.path.lexists(path) and not is_own(path)


def require_own(paths: Iterable[Path]) -> None:
    foreign = [path for path in paths if is_foreign(path)]
    for path in foreign:
        if path.name in COLUMNS and path.is_file() and os.access(path, os.R_OK) and (added := _added_columns(path)):
            raise InputError(
                f"this would replace {path}, which has a column {added[0]!r} that lugt-mpi did not write: "
                "move the file or that column, or choose another --out"
            )
    refuse_foreign(foreign)


def refuse_foreign(paths: list[Path]) -> None:
    if paths:
        them = "it" if len(paths) == 1 else "them"
        raise InputError(
            f"this would replace {', '.join(map(str, paths))}, but lugt-mpi did not write {them} that way: "
            f"move {them}, or choose another --out"
        )


def _has_own_content(path: Path) -> bool:
    name = path.name
    if name in JSON_KEYS:
        record = orjson.loads(path.read_bytes())
        return isinstance(record, dict) and record.keys() >= {"format_version", *JSON_KEYS[name]}
    if name in ARRAYS:
        with ZipFile(path) as archive:
            return set(archive.namelist()) == ARRAYS[name]
    if name == results.WEIGHTS:
        with ZipFile(path) as archive:
            return archive.comment == SIGNATURE
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if name in COLUMNS:  # a history is empty until the first round
        return not head or _added_columns(path) == []
    if name in UNSIGNED_PLOTS:
        width, height, beside = UNSIGNED_PLOTS[name]
        fits = b"IHDR" + struct.pack(">II", width, height) in head and b"Matplotlib" in head
        return f"Author\0{AUTHOR}".encode() in head or (fits and is_own(path.with_name(beside)))
    if name == results.CHECKPOINT:  # by its first member's name, which one that is damaged further on still has
        return head.startswith(b"PK") and b"checkpoint.json" in head[:64]
    return name == results.TIMELINE and head.startswith(b'{"traceEvents":[{"ph":"M","name":"process_name","pid":1,')


def _added_columns(path: Path) -> list[str] | None:
    """Those that a user gave a table of ours, or None if it is no table of ours."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = Header.of(file.readline(HEAD_BYTES))
        rows = file.read(HEAD_BYTES).splitlines()
    if not COLUMNS[path.name] <= set(header.names):
        return None
    own = COLUMNS[path.name] | FURTHER_COLUMNS[path.name]
    own |= {name for name in header.names if path.name == results.HISTORY and name.startswith(METRIC)}
    has_unnamed = any(any(cells[header.kept.stop :]) for cells in csv.reader(rows, delimiter=header.separator))
    return [name for name in header.names if name not in own] + [""] * has_unnamed
