"""Each link's latency and bandwidth, from a table or from the attributes of a graph."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.tables import Row, Table, read_table
from lugt_mpi.base.units import counted
from lugt_mpi.graphs.arcs import Arcs
from lugt_mpi.graphs.edges import Header, edge_under, named_header
from lugt_mpi.graphs.lines import graph_rows
from lugt_mpi.graphs.links import Links
from lugt_mpi.graphs.names import agents_named
from lugt_mpi.graphs.quantities import BANDWIDTH, LATENCY, LOSS, Quantity, decimal_marks, unit_in, value_of
from lugt_mpi.graphs.topology import Topology

EARTH_RADIUS = 6371e3  # metres
LIGHT_IN_FIBRE = 2e8  # metres a second
QUANTITIES = LATENCY, BANDWIDTH, LOSS


class Given(NamedTuple):
    source: str  # as a message names it
    values: Array  # a row for each of QUANTITIES and a column for each arc; NaN where nothing is said
    remarks: tuple[str, ...] = ()


def read_links(
    source: str, topology: Topology, latency: float, bandwidth: float | None, loss: float
) -> tuple[Links, list[str]]:
    """The links, and sentences on how they were read. The last three fill the gaps."""
    arcs = Arcs.union(topology.phases)
    given = _from_graph(topology, arcs) if source == "graph" else _from_table(source, topology, arcs)
    # The two directions of an edge count as one link.
    _, link_of = np.unique(np.sort([arcs.senders, arcs.receivers], axis=0), axis=1, return_inverse=True)
    remarks, lacking, cures = list(given.remarks), [], []
    *speeds, losses = given.values
    if np.isnan(speeds).all() and not np.isnan(losses).all():  # it is about losses alone
        speeds = [np.full(len(losses), fallback) for fallback in (latency, bandwidth or math.inf)]
    for quantity, values, fallback in zip(QUANTITIES, speeds, (latency, bandwidth), strict=False):
        gaps = np.isnan(values)
        share = f"{len(np.unique(link_of.ravel()[gaps])):,} of {counted(len(np.unique(link_of)), 'link')}"
        if gaps.any() and fallback:
            values[gaps] = fallback
            remarks.append(f"{share} took --{quantity.name}")
        elif gaps.any():
            ends = (topology.name_of(int(end[gaps.argmax()])) for end in (arcs.receivers, arcs.senders))
            lacking.append(f"no {quantity.name} for {share}, such as {' – '.join(ends)}")
            cures.append(f"--{quantity.name} {quantity.example}")
    if lacking:
        raise InputError(
            f"{given.source} gives {', and '.join(lacking)}. Fill the gaps with a value above 0, "
            f"as in {' '.join(cures)}" + ", or give a table as --links" * (source == "graph")
        )
    links = Links(arcs, speeds[0], speeds[1], loss=None if np.isnan(losses).all() else np.nan_to_num(losses, nan=loss))
    return links, [f"{given.source}: {'; '.join(remarks)}"] if remarks else []


def _from_graph(topology: Topology, arcs: Arcs) -> Given:
    """Of repeated edges, the link has the least latency and loss, and the highest bandwidth."""
    places, agent_at = _places(arcs), topology.agent_at
    values, coordinates = np.full((len(QUANTITIES), len(places)), np.nan), topology.coordinates()
    for graph in topology.own:
        for first, second, attributes in graph.edges(data=True):
            ends, edge = (agent_at[first], agent_at[second]), f"the edge {first} – {second} of {topology.name}"
            if first == second:
                continue
            latency, bandwidth, loss = (_attribute(attributes, quantity, edge) for quantity in QUANTITIES)
            for pair in (ends,) if graph.is_directed() else (ends, ends[::-1]):
                known = values[:, places[pair]]
                known[:] = np.fmin(known[0], latency), np.fmax(known[1], bandwidth), np.fmin(known[2], loss)
    by_distance = _distances(coordinates[arcs.senders], coordinates[arcs.receivers]) / LIGHT_IN_FIBRE
    taken = np.isnan(values[0]) & np.isfinite(by_distance)
    values[0, taken] = by_distance[taken]
    return Given(topology.name, values, ("latencies from the distances, at 200 km a millisecond",) * bool(taken.any()))


def _attribute(attributes: Mapping[object, object], quantity: Quantity, edge: str) -> float:
    for name, value in attributes.items():
        unit = None if value is None else unit_in(str(name), quantity)
        if unit is not None and not math.isnan(found := value_of(quantity, str(value), unit, edge)):
            return found
    return math.nan


def _distances(first: Array, second: Array) -> Array:
    """Along the great circle, between rows of longitude and latitude."""
    (east, north), (other_east, other_north) = np.radians(first.T), np.radians(second.T)
    across = np.cos(north) * np.cos(other_north) * np.sin((other_east - east) / 2) ** 2
    haversine = np.sin((other_north - north) / 2) ** 2 + across
    metres: Array = 2 * EARTH_RADIUS * np.arcsin(np.sqrt(haversine.clip(0, 1)))
    return metres


def _from_table(path: str, topology: Topology, arcs: Arcs) -> Given:
    """A row holds for both directions, unless the other has a row too."""
    if not os.path.exists(path):
        raise InputError(f"there is no file {path}: --links is a table, or the word graph for the graph's attributes")
    table = read_table(path)
    table.require_computed()
    rows = graph_rows(table)
    header = named_header(rows)
    if not header:
        raise InputError(f"{path} needs a header that names its columns: source, target, latency, bandwidth")
    titles, rows = rows[header.row].cells, rows[header.row + 1 :]
    cells = _columns(titles, header, rows, table)
    ends = [edge_under(header, row, path)[:2] for row in rows]
    lines = {
        name: f"{path}, line {row.line}" for row, pair in zip(rows[::-1], ends[::-1], strict=True) for name in pair
    }
    agents, remarks = agents_named(lines, topology)

    places, row_of = _places(arcs), dict[tuple[int, int], int]()
    for index, (sender, receiver) in enumerate(ends):
        where = f"{path}, line {rows[index].line}"
        if sender not in agents or receiver not in agents:  # --largest-part has left it out
            continue
        pair = agents[sender], agents[receiver]
        if pair not in places:
            raise InputError(
                f"{where}: the graph {topology.name} has no link from {sender} to {receiver}. "
                "Correct or delete the line, or give this table as --topology too"
            )
        if row_of.setdefault(pair, index) != index:
            raise InputError(
                f"{where}: the link from {sender} to {receiver} is in line {rows[row_of[pair]].line} too. Delete one"
            )
    values = np.full((len(QUANTITIES), len(places)), np.nan)
    for pair, place in places.items():
        with suppress(KeyError):
            values[:, place] = cells[:, row_of[pair] if pair in row_of else row_of[pair[::-1]]]
    return Given(os.path.basename(path), values, (*table.remarks, *remarks))


def _columns(titles: list[str], header: Header, rows: list[Row], table: Table) -> Array:
    """A row for each of QUANTITIES, with a value or NaN for each row of the table."""
    path, columns = table.path, {}
    for row in rows:
        if any(row.cells[len(titles) :]):
            raise InputError(
                f"{path}, line {row.line} has more cells than the header. Name every column, and write no space "
                "between a number and its unit if spaces part the cells"
            )
    for index, quantity in enumerate(QUANTITIES):
        units = {at: unit for at, title in enumerate(titles) if (unit := unit_in(title, quantity)) is not None}
        alike = [
            title
            for at, title in enumerate(titles)
            if at not in header.ends and re.search(quantity.titles, title.lower())
        ]
        if len(units) > 1 or (alike and not units):
            raise InputError(
                f"{path}: the {quantity.name} needs one column, named like {quantity.name} or "
                f"{quantity.name} ({quantity.example.lstrip('0123456789')}), but the header has {', '.join(alike)}"
            )
        for column, unit in units.items():
            columns[index] = unit, ["".join(row.cells[column : column + 1]) for row in rows]
    if not columns:
        raise InputError(f"{path} has no column named latency, bandwidth or loss: its header is {', '.join(titles)}")
    marks = decimal_marks((cell for _, cells in columns.values() for cell in cells), table.separator)
    values = np.full((len(QUANTITIES), len(rows)), np.nan)
    for index, (unit, cells) in columns.items():
        for at, (row, cell) in enumerate(zip(rows, cells, strict=True)):
            values[index, at] = value_of(QUANTITIES[index], cell, unit, f"{path}, line {row.line}", marks)
    return values


def _places(arcs: Arcs) -> dict[tuple[int, int], int]:
    """By sender and receiver."""
    return {pair: place for place, pair in enumerate(zip(arcs.senders.tolist(), arcs.receivers.tolist(), strict=True))}
