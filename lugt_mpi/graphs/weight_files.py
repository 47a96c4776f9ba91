"""A user's mixing matrix, from a file."""

import re

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.cells import is_number
from lugt_mpi.base.contents import MARKET_BANNER, holds_arrays
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.tables import Table, read_table
from lugt_mpi.graphs.edges import nodes_named
from lugt_mpi.graphs.lines import graph_rows, title_length
from lugt_mpi.graphs.matrices import market_matrix, square_of, stored_matrix

MADE_UP_STEM = re.compile(r"^(V|X|Var|[Ww]|[Cc]ol(umn)?|[Aa]gent)[ _]?")


def read_weights(path: str, agents: int) -> Array:
    if holds_arrays(path):
        matrix = stored_matrix(path)
    else:
        table = read_table(path)
        matrix = market_matrix(table.text, path) if MARKET_BANNER.match(table.text) else _from_table(table, agents)
    if matrix.shape != (agents, agents):
        raise InputError(f"{path} has the shape {matrix.shape}, but there are {agents} agents")
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray(), float)


def _from_table(table: Table, agents: int) -> Array:
    table.require_computed()
    rows = graph_rows(table)
    rows = rows[title_length(rows) :]
    square = square_of(rows)
    if square is None or (table.has_header and not square.names) or len(square.entries) < agents:
        for row in rows[1:] if len(rows) > agents else rows:
            cells = list(filter(None, row.cells))
            for cell in cells[-agents:]:
                if not is_number(cell):
                    raise InputError(f"{table.path}, line {row.line}: {cell!r} is not a number")
            if len(cells) != agents:
                raise InputError(f"{table.path}, line {row.line} has {len(cells)} cells, but there are {agents} agents")
        raise InputError(f"{table.path} has {len(rows)} rows, but there are {agents} agents")
    nodes = list(nodes_named(square.names).values())
    if nodes and all(isinstance(node, int) for node in nodes):  # the agents are in numeric order too
        order = np.argsort(nodes)
        return square.entries[np.ix_(order, order)]
    if square.names_both or not _only_count(square.names):
        raise InputError(
            f"{table.path} names its rows or columns, but row and column i must belong to agent i. "
            "Put the rows and columns in the order in which the graph's file first has the nodes, and drop the names"
        )
    return square.entries


def _only_count(names: list[str]) -> bool:
    """Whether they are such as V1, V2, …, which programs make up, and so say nothing about the nodes."""
    numbers = [MADE_UP_STEM.sub("", name) for name in names]
    return any(numbers == [str(first + at) for at in range(len(names))] for first in (0, 1))
