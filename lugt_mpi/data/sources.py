"""Where a rank's rows come from: the generator, its own files, or its part of one shared file."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from lugt_mpi.base.arrays import Array, Matrix, block_bounds, is_sparse
from lugt_mpi.base.errors import InputError
from lugt_mpi.data.agent_files import AGENT_FIELD, count_agent_files, file_of
from lugt_mpi.data.generated import generate
from lugt_mpi.data.options import ProblemOptions
from lugt_mpi.data.partition import hold_out, partition
from lugt_mpi.data.rows import Rows, checked_rows
from lugt_mpi.network import Group
lazy from lugt_mpi.data.classes import spelled_alike
lazy from lugt_mpi.data.readers.any_file import read_rows
lazy from lugt_mpi.data.readers.table import TableOptions


class Holdings(NamedTuple):
    """One rank's rows."""

    train: list[Rows]  # the agents' rows in order, in any number of pieces
    counts: Array  # for each agent
    test: list[Rows]
    digest: int  # its sum over the ranks does not depend on their number


def is_dataset(data: object) -> bool:
    """Whoever has one has imported PyTorch."""
    return isinstance(data, getattr(sys.modules.get("torch.utils.data"), "Dataset", ()))


def names_code(text: str) -> bool:
    return bool(re.search(r"\.py:\w+$", text))


def is_shared(data: object) -> bool:
    """One data set to split, rather than one for each agent."""
    if isinstance(data, str | os.PathLike):
        return not AGENT_FIELD.search(os.fspath(data))
    if isinstance(data, list | tuple):
        return len(data) == 2 and not all(_is_pair(part) or is_dataset(part) for part in data)
    return False


def agents_with_data(data: object) -> int | None:
    if data is None or callable(data) or is_shared(data) or is_dataset(data):
        return None
    if isinstance(data, str):
        return count_agent_files(data) or None
    if not (isinstance(data, list | tuple) and data and all(_is_pair(part) or is_dataset(part) for part in data)):
        raise InputError(
            "data must be a path, a pair (A, b), a list of such pairs, or a function of the agent. "
            "With a model it may be a Dataset, such as a DataLoader's .dataset"
        )
    return len(data)


def fetch(options: ProblemOptions, group: Group, agents: int, own: range) -> Holdings:
    if is_dataset(options.data) or (isinstance(options.data, str) and names_code(options.data)):
        raise InputError("a torch Dataset needs --model: for any other problem, give a file or a pair of arrays")
    if is_shared(options.data):
        dealt = group.on_root(lambda: _deal(options, agents, group.size))
        holdings: Holdings = group.scatter(dealt)
    else:
        holdings = group.on_each(lambda: _own_rows(options, own))
    if options.test_data is None:
        return holdings
    if not is_shared(options.test_data):
        raise InputError("--test-data must be one file, or one pair (A, b)")
    test = group.on_root(lambda: _test_rows(options))
    part = group.scatter(None if test is None else _cut(test, block_bounds(test.size, group.size)))
    return holdings._replace(test=[part], digest=holdings.digest + (0 if test is None else _digest(test, -2)))


def _is_pair(part: object) -> bool:
    return isinstance(part, list | tuple) and len(part) == 2 and _is_table(part[0])


def _is_table(features: Matrix) -> bool:
    if isinstance(features, list | tuple):
        return bool(features) and hasattr(features[0], "__len__")
    return np.ndim(features) >= 2


def _read(source: object, options: ProblemOptions, name: str) -> Rows:
    # A run on generated data does without the readers.
    if isinstance(source, str | os.PathLike):
        table = TableOptions(
            label_column=options.label_column,
            ignore_columns=options.ignore_columns,
            one_hot=options.one_hot,
            header=options.header,
            decimal=options.decimal,
            missing=options.missing,
            classifies=options.problem != "least-squares",
        )
        rows = read_rows(os.fspath(source), table)
    elif isinstance(source, list | tuple) and len(source) == 2:
        rows = checked_rows(source[0], source[1], name)
    else:
        raise InputError(f"{name} must be a pair (A, b)")
    return spelled_alike(rows if options.model is not None and not options.standardize else _widened(rows))


def _widened(rows: Rows) -> Rows:
    held_out = _widened(rows.held_out) if rows.held_out else None
    return rows._replace(features=rows.features.astype(float, copy=False), held_out=held_out)


def _test_rows(options: ProblemOptions) -> Rows:
    rows = _read(options.test_data, options, "test_data")
    return rows.held_out or rows


def _split(rows: Rows, options: ProblemOptions, *key: int) -> tuple[Rows, Rows | None]:
    """The rows to train on, and those to test on. The options come before a file's own test rows."""
    test, rows = rows.held_out, rows._replace(held_out=None)
    if test and (options.test_fraction or options.test_data is not None):
        test, rows = None, rows._replace(remarks=(*rows.remarks, "left out the file's own test rows"))
    return hold_out(rows, options.test_fraction, options.seed, *key) if options.test_fraction else (rows, test)


def _own_rows(options: ProblemOptions, own: range) -> Holdings:
    data = options.data
    if options.partition != "iid" or options.least_rows > 1:
        option = "--partition" if options.partition != "iid" else "--least-rows"
        raise InputError(f"{option} is for splitting one data file, but here each agent has its own data: drop it")
    if data is None:
        train, digest = list(generate(own, options.samples, options.dim, options.seed, str(options.problem))), 0
    else:
        sources = (_source_of(data, agent) for agent in own)
        train = [_read(source, options, f"agent {i}'s data") for i, source in zip(own, sources, strict=True)]
        digest = sum(map(_digest, train, own, strict=True))
    pairs = [_split(rows, options, agent) for rows, agent in zip(train, own, strict=True)]
    train, test = [rows for rows, _ in pairs], [held for _, held in pairs if held]
    return Holdings(train, np.array([rows.size for rows in train]), test, digest)


def _source_of(data: object, agent: int) -> object:
    if isinstance(data, str):
        return file_of(data, agent)
    return data(agent) if callable(data) else cast(Sequence[object], data)[agent]


def _deal(options: ProblemOptions, agents: int, ranks: int) -> Iterator[Holdings]:
    """Read and check now; cut each rank's part only when it is sent."""
    rows = _read(options.data, options, "data")
    digest = _digest(rows, -1)
    rows, test = _split(rows, options)
    tests = _cut(test, block_bounds(test.size, ranks)) if test else None
    if rows.size < agents:
        raise InputError(f"{rows.source} has {rows.size} rows to train on, too few for {agents} agents: lower --agents")
    if rows.size < agents * options.least_rows:
        raise InputError(
            f"{rows.source} has {rows.size:,} rows to train on, too few to give {agents} agents "
            f"{options.least_rows:,} each: lower --least-rows to {rows.size // agents:,}"
        )
    order, counts = partition(rows.targets, agents, options.partition, options.seed, options.least_rows)
    starts = np.concatenate([[0], np.cumsum(counts)])
    return (
        Holdings(
            [rows.take(order[starts[first] : starts[end]])],
            counts[first:end],
            [next(tests)] if tests else [],
            0 if first else digest,
        )
        for first, end in pairwise(block_bounds(agents, ranks))
    )


def _cut(rows: Rows, bounds: Array) -> Iterator[Rows]:
    return (rows.take(slice(first, end)) for first, end in pairwise(bounds))


def _digest(rows: Rows, key: int) -> int:
    features = rows.features
    arrays = (features.data, features.indices, features.indptr) if is_sparse(features) else (features,)
    digest = hashlib.sha256(f"{key} {features.shape}".encode())
    for array in (*arrays, rows.targets):
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    for column in rows.word_columns:
        digest.update(repr(column.words).encode())
    return int.from_bytes(digest.digest()[:8]) + (_digest(rows.held_out, key) if rows.held_out else 0)
