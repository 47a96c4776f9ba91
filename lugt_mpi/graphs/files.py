"""Graph files as they are published: with repeated labels, repeated edges and self-loops."""

import csv
import re
import unicodedata
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from lugt_mpi.base.errors import InputError
from lugt_mpi.base.files import read_text, reading

HEADERS = (("source", "target"), ("from", "to"), ("src", "dst"))


def read_graph(path: str, directed: bool) -> Any:
    """GML and GraphML say themselves whether they are directed; an edge list is if `directed`."""
    suffix = Path(path).suffix.lower()
    if suffix == ".gml":
        with reading(path, "GML", nx.NetworkXError):
            return _parse_gml(read_text(path))
    if suffix in (".graphml", ".xml"):
        with reading(path, "GraphML", nx.NetworkXError, ParseError, KeyError):
            return nx.read_graphml(path)
    with reading(path, "an edge list", csv.Error):
        return _parse_edges(path, nx.DiGraph() if directed else nx.Graph())


def _parse_gml(text: str) -> Any:
    # networkx wants ASCII, and takes repeated edges only from a file that declares them.
    text = text.encode("ascii", "xmlcharrefreplace").decode()
    text = re.sub(r"\bmultigraph\s+\d", "", text)
    text = re.sub(r"(?m)^([^#\n]*?\bgraph\s*\[)", r"\1 multigraph 1", text, count=1)
    return nx.parse_gml(text, label="id")


def _parse_edges(path: str, graph: Any) -> Any:
    lines: list[list[str]] = []
    ends = None  # the columns of sender and receiver, if a header names them
    for number, line in enumerate(unicodedata.normalize("NFC", read_text(path)).splitlines(), start=1):
        if not (fields := fields_of(line)):
            continue
        names = [name.lower() for name in fields]
        if not graph and not ends and (header := next((pair for pair in HEADERS if set(pair) <= set(names)), None)):
            ends = [names.index(name) for name in header]
            continue
        if len(fields) <= max(ends or [1]) or not (ends or all(re.fullmatch(r"[-+.,\deE]*", f) for f in fields[2:])):
            raise InputError(
                f"{path}, line {number}: expected two nodes and at most numbers after them, but found "
                f"{line.strip()!r}. Start a comment with #, and quote a name that has spaces"
            )
        nodes = (fields[column] for column in ends or (0, 1))
        graph.add_edge(*map(_node, nodes))
        lines.append(fields)
    if not ends and _could_be_adjacency(lines, graph):
        raise InputError(
            f"{path} could be an adjacency matrix or list. Save one edge a line; "
            "if that is what it holds, put the header 'source target' above them"
        )
    return graph


def _node(name: str) -> int | str:
    """NumPy saves node 3 as 3.000000000000000000e+00."""
    if re.fullmatch(r"-?\d+", name):
        return int(name)
    return int(float(name)) if re.fullmatch(r"\d\.\d+e\+0\d", name) and float(name).is_integer() else name


def _could_be_adjacency(lines: list[list[str]], graph: Any) -> bool:
    further = {_node(cell) for fields in lines for cell in fields[2:]}
    if not further:
        return False
    square = all(len(fields) == len(lines) for fields in lines) and len(graph) < len(lines)
    a_line_each = len({fields[0] for fields in lines}) == len(lines)
    lists_nodes = len(further) > 1 and all(isinstance(cell, int) and 0 <= cell <= len(graph) for cell in further)
    return square or max(map(len, lines)) > 4 or (a_line_each and lists_nodes)


def fields_of(line: str) -> list[str]:
    line = re.sub(r"(^|\s)[#%].*|\s\{.*\}\s*$", "", line).strip()  # a comment, or networkx's attributes
    separator = next((mark for mark in "\t;," if mark in line), " ")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]
