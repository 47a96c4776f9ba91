"""Graph files as they are published: with repeated labels, repeated edges and self-loops."""

import io
import json
import re
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np

from lugt_mpi.base.arrays import Matrix
from lugt_mpi.base.contents import MARKET_BANNER, holds_arrays, read_bytes, suffix_of, text_of
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.files import reading
from lugt_mpi.base.tables import BLANKS, PARQUET, WORKBOOKS, Table, read_table
from lugt_mpi.base.units import counted
from lugt_mpi.graphs import families
from lugt_mpi.graphs.edges import KONECT, Node, edge_list, named_header, nodes_named
from lugt_mpi.graphs.lines import TUPLE, graph_rows, title_length
from lugt_mpi.graphs.matrices import WIDEST_EDGE, Square, market_matrix, square_of, stored_matrix

# What networkx's parsers raise on a damaged file.
MALFORMED = (nx.NetworkXError, ParseError, LookupError, TypeError, AttributeError, StopIteration, RecursionError)
NETWORKX_ADJACENCY = re.compile(r"#.*\n# GMT ")  # the comments that it writes above an adjacency list


class GraphFile(NamedTuple):
    graph: nx.Graph
    remarks: tuple[str, ...] = ()  # on how it was read


def read_graph(path: str, directed: bool) -> GraphFile:
    """`directed` is for lists of edges or neighbours. Other formats say themselves whether they are."""
    suffix = suffix_of(path)
    if holds_arrays(path):
        return _from_matrix(stored_matrix(path), path)
    if suffix in (*WORKBOOKS, *PARQUET):
        return _from_table(read_table(path), directed)
    content = read_bytes(path)
    if suffix in (".graphml", ".xml", ".gexf"):
        kind, read = ("GEXF", nx.read_gexf) if b"<gexf" in content[:2000] else ("GraphML", nx.read_graphml)
        with reading(path, kind, *MALFORMED):
            return GraphFile(_numbered(read(io.BytesIO(content))))
    text = text_of(content, path)
    if MARKET_BANNER.match(text):
        return _from_matrix(market_matrix(text, path), path, first=1)
    if NETWORKX_ADJACENCY.match(text) or "adjlist" in suffix:
        with reading(path, "an adjacency list", *MALFORMED):
            return GraphFile(_parse_adjacency(Table.of(text, path), directed), ("read as an adjacency list",))
    for kind, suffixes, start, parse in FORMATS:
        if suffix in suffixes or re.match(start, text, re.IGNORECASE):
            with reading(path, kind, *MALFORMED):
                return GraphFile(parse(text))
    return _from_table(Table.of(text, path), directed)


def _numbered(graph: nx.Graph, names: dict[Node, str] | None = None) -> nx.Graph:
    """With integers as nodes, if their names are all different whole numbers."""
    names = names or {node: str(node) for node in graph}
    numbers = nodes_named(names.values())
    if len({number for number in numbers.values() if isinstance(number, int)}) < len(graph):
        return graph
    return nx.relabel_nodes(graph, {node: numbers[name] for node, name in names.items()})


def _parse_gml(text: str) -> nx.Graph:
    # networkx wants ASCII, and takes repeated edges only from a file that declares them.
    text = text.encode("ascii", "xmlcharrefreplace").decode()
    text = re.sub(r"\bmultigraph\s+\d", "", text)
    text = re.sub(r"(?m)^([^#\n]*?\bgraph\s*\[)", r"\1 multigraph 1", text, count=1)
    graph = nx.parse_gml(text, label="id")
    if re.search(r"\bCreator\b", text) or list(graph) != list(range(len(graph))):
        return graph
    # networkx itself counts the ids up, and saves the nodes as their labels.
    return _numbered(graph, {node: str(label) for node, label in graph.nodes(data="label")})


def _parse_pajek(text: str) -> nx.Graph:
    return _numbered(nx.parse_pajek([line.strip() for line in text.split("\n") if line.strip()]))


def _parse_graph6(text: str) -> nx.Graph:
    code = text.strip().encode()
    return nx.from_sparse6_bytes(code) if code.startswith((b":", b">>sparse6")) else nx.from_graph6_bytes(code)


def _hashable(node: object) -> object:
    return tuple(map(_hashable, node)) if isinstance(node, list) else node


def _with_tuples(record: dict[str, object]) -> dict[str, object]:
    """JSON has made lists of the nodes that were tuples."""
    return record | {key: _hashable(record[key]) for key in ("id", "value", "source", "target") if key in record}


def _parse_json(text: str) -> nx.Graph:
    data = json.loads(text, object_hook=_with_tuples)
    if "elements" in data:
        return _numbered(nx.cytoscape_graph(data))
    if "adjacency" in data:
        return _numbered(nx.adjacency_graph(data))
    if "nodes" not in data:
        raise ValueError("it has no nodes. Save it with networkx's node_link_data, or as CSV")
    return _numbered(nx.node_link_graph(data, edges="links" if "links" in data else "edges"))


# The name of each, the endings that mean it, how its text begins, and its parser.
FORMATS = (
    ("GML", (".gml",), r'\s*(Creator ".*\s*)?graph\s*\[', _parse_gml),
    ("Pajek", (), r"(\s*%.*\n)*\s*\*(network|vertices)\b", _parse_pajek),
    ("graph6 or sparse6", (".g6", ".s6", ".graph6", ".sparse6"), r">>(graph|sparse)6<<", _parse_graph6),
    ("a graph in JSON", (), r'\s*\{\s*"', _parse_json),
)


def _parse_adjacency(table: Table, directed: bool) -> nx.Graph:
    text = TUPLE.sub(lambda node: node[0].replace(" ", ""), table.text)
    lines = [line.strip() for line in text.split("\n") if line.strip() and line[0] != "#"]
    # Many lines are one node alone, so the separator is told from the others.
    separator = Table.of("\n".join(line for line in lines if re.search(r"[\s,;|]", line)), table.path).separator
    kind = nx.DiGraph if directed else nx.Graph
    delimiter = None if separator == BLANKS else separator
    if any(line.endswith("}") for line in lines):
        bare = (re.sub(r"\{.*\}$", "{}", line) for line in lines)
        return _numbered(nx.parse_multiline_adjlist(bare, delimiter=delimiter, create_using=kind))
    return _numbered(nx.parse_adjlist(lines, delimiter=delimiter, create_using=kind))


def _from_table(table: Table, directed: bool) -> GraphFile:
    rows = graph_rows(table)
    header = named_header(rows)
    title = header.row if header else title_length(rows)
    for line, cells in rows[: 0 if header else title]:
        if len(cells) == len(rows[title].cells) > 1 and any(
            cells[1] in row.cells[:2] for row in rows[title:] if cells[1]
        ):
            raise InputError(
                f"{table.path}, line {line} could be a title or an edge. "
                "Start a title with #, and else delete the empty line below it"
            )
    rows, size = rows[title:], None
    remarks = (*table.remarks, *[f"left out {counted(title, 'line')} above the table"] * bool(title))
    if rows and rows[0].cells[0].isdecimal() and not any(rows[0].cells[1:]):
        rows, size = rows[1:], int(rows[0].cells[0])
    if not header:
        table.require_computed()
    square = None if header or KONECT.match(table.text) else square_of(rows)
    if square and (square.names or not table.has_header) and _is_adjacency(square):
        graph, more = _from_matrix(square.entries, table.path, names=square.names)
        return GraphFile(graph, (*remarks, *more))
    graph, found = edge_list(rows, table, directed, size)
    return GraphFile(graph, (*remarks, *found))


def _is_adjacency(square: Square) -> bool:
    """A few edges with their weights also make a square of numbers."""
    entries, size = square.entries, len(square.entries)
    if square.names_both and (size > 3 or not square.names[0].isdecimal()):  # else it may be pandas' ,0,1 over edges
        return True
    no_loops, is_symmetric = not entries.diagonal().any(), np.array_equal(entries != 0, entries.T != 0)
    has_fractions = bool((entries[:, :2] % 1).any())
    if size <= 2:
        return no_loops and np.array_equal(entries, entries.T) and (square.names_both or has_fractions)
    if np.isin(entries, (0, 1)).all() or (has_fractions and np.allclose(entries.sum(axis=1), 1)):
        return True
    if size > WIDEST_EDGE:
        return no_loops or (is_symmetric and not entries.all())
    return no_loops and (
        square.names_both
        or has_fractions
        or np.array_equal(entries, entries.T)
        or len(np.unique(entries[:, :2])) < size
    )


def _from_matrix(matrix: Matrix, path: str, first: int = 0, names: list[str] | None = None) -> GraphFile:
    """An entry that is not 0 is an arc from its row to its column, as in networkx."""
    size = matrix.shape[0]
    if matrix.shape[1] != size:
        raise InputError(f"{path} is {size} × {matrix.shape[1]}, but an adjacency matrix is square. Save edges as text")
    if not np.isfinite(matrix if isinstance(matrix, np.ndarray) else matrix.tocoo().data).all():
        raise InputError(f"{path} has entries that are not finite: write 0 where there is no edge")
    senders, receivers = matrix.nonzero()
    families.require_room(max(size, len(senders)))
    nodes = list(nodes_named(names).values()) if names else range(first, first + size)
    arcs = {(nodes[sender], nodes[receiver]) for sender, receiver in zip(senders, receivers, strict=True)}
    graph = nx.Graph() if all(arc[::-1] in arcs for arc in arcs) else nx.DiGraph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(arcs)
    return GraphFile(graph, ("read as an adjacency matrix" + ", with arcs from row to column" * graph.is_directed(),))
