"""How quick each agent's machine is said to be."""

import re
from collections.abc import Sequence

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.tables import BLANKS, Row, read_table
from lugt_mpi.base.units import counted
from lugt_mpi.base.values import factors_of
from lugt_mpi.graphs.lines import graph_rows
from lugt_mpi.graphs.names import agents_named
from lugt_mpi.graphs.quantities import STEP_TIME, decimal_marks, unit_in, value_of
from lugt_mpi.graphs.topology import Topology

NAMES = re.compile("agent|node|name|label|site|host", re.IGNORECASE)


def slowdowns(slow: str | None, topology: Topology) -> tuple[Array, list[str]]:
    """With remarks."""
    factors, found = factors_of(slow) if slow else {}, np.ones(topology.agents)
    agents, remarks = agents_named(dict.fromkeys(factors, "--slow"), topology, numbers_first=True)
    if len(set(agents.values())) < len(factors):
        raise InputError("--slow names an agent twice, or a node that --largest-part has left out")
    found[list(agents.values())] = list(factors.values())
    nodes = ", ".join(f"agent {agent} is the node {topology.name_of(agent)}" for agent in agents.values())
    return found, [f"--slow: {remark}: {nodes}" for remark in remarks]


def gradient_seconds(given: float | Sequence[float] | str, topology: Topology) -> Array:
    """From one time for all, a time for each, or a file."""
    seconds = _read(given, topology) if isinstance(given, str) else np.array(given)
    if seconds.ndim and len(seconds) != topology.agents:
        raise InputError(
            f"--gradient-time gives {counted(len(seconds), 'time')}, but there are {topology.agents:,} agents: "
            "give one for each, or one duration for all"
        )
    return seconds * np.ones(topology.agents)


def _read(path: str, topology: Topology) -> Array:
    """A time a line, in the order of the agents or after each one's name."""
    table = read_table(path)
    table.require_computed()
    rows, unit = _names_and_times([_joined(row, table.separator) for row in graph_rows(table)], path)
    places = [f"{path}, line {row.line}" for row in rows]
    named = bool(rows) and len(rows[0].cells) == 2
    if named and table.separator == "," and all(row.cells[0].isdecimal() for row in rows) and unit is None:
        raise InputError(
            f"{path}: the commas could mark decimals, or follow the agents' numbers. "
            "Write decimals with a point, or put the header agent,time above the lines"
        )
    marks = decimal_marks((row.cells[-1] for row in rows), table.separator)
    cells = zip(places, rows, strict=True)
    seconds = np.array([value_of(STEP_TIME, row.cells[-1], unit or "", where, marks) for where, row in cells])
    if np.isnan(seconds).any():
        raise InputError(f"{places[np.isnan(seconds).argmax()]}: the time is missing")
    if not named:
        return seconds
    agents, _ = agents_named({row.cells[0]: where for where, row in zip(places, rows, strict=True)}, topology)
    by_agent: dict[int, float] = {}
    for where, row, time in zip(places, rows, seconds, strict=True):
        if agents.get(row.cells[0]) in by_agent:
            raise InputError(f"{where}: {row.cells[0]} has a time already. Delete one of its lines")
        by_agent |= {agents[row.cells[0]]: time} if row.cells[0] in agents else {}
    return np.array([by_agent[agent] for agent in sorted(by_agent)])


def _names_and_times(rows: list[Row], path: str) -> tuple[list[Row], str | None]:
    """The rows below any header, cut down to a name and a time or a time alone; and the header's unit."""
    for index, (line, titles) in enumerate(rows):
        units = {at: unit for at, title in enumerate(titles) if (unit := unit_in(title, STEP_TIME)) is not None}
        if units:
            others = [at for at, title in enumerate(titles) if title and at not in units]
            names = [at for at in others if NAMES.fullmatch(titles[at])] or others
            if len(units) > 1 or len(names) > 1:
                raise InputError(f"{path}, line {line}: call one column agent, and one time")
            below = rows[index + 1 :]
            for row in below:
                if any(row.cells[len(titles) :]):
                    raise InputError(f"{path}, line {row.line} has more cells than the header")
            cut = [Row(line, ["".join(cells[at : at + 1]) for at in (*names, *units)]) for line, cells in below]
            return cut, units.popitem()[1]
    rows = [Row(line, list(filter(None, cells))) for line, cells in rows]
    for row in rows:
        if len(row.cells) != len(rows[-1].cells) or len(row.cells) > 2:
            raise InputError(
                f"{path}, line {row.line}: expected a time alone in every line, or a name and a time in every line. "
                "Start a title with #, and call the column time"
            )
    return rows, None


def _joined(row: Row, separator: str) -> Row:
    """With a unit that a space has parted from its number."""
    is_unit = not row.cells[-1][:1].isdigit() and unit_in(f"time {row.cells[-1]}", STEP_TIME)
    if separator == BLANKS and len(row.cells) > 1 and is_unit:
        return Row(row.line, [*row.cells[:-2], " ".join(row.cells[-2:])])
    return row
