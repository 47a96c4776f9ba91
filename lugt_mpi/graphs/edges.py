"""Edge lists: two nodes a line, perhaps under a header or a line that gives the size."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

import networkx as nx

from lugt_mpi.base.cells import is_missing, is_number, loosely, plain_number
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.tables import Row, Table
from lugt_mpi.base.units import counted
from lugt_mpi.graphs import families
from lugt_mpi.graphs.lines import TITLE_ROWS, lines_of_weight_0

Node = int | str

ENDS = (("source", "target"), ("from", "to"), ("src", "dst"))
OTHER_ENDS = (("source", "destination"), ("src", "dest"), ("sender", "receiver"), ("origin", "destination"))
INDEX = re.compile(r"|unnamed: \d+|index|id|edge ?_?id")
WHOLE = re.compile(r"[-+]?\d{1,300}(\.\d*)?([eE]\+?\d{1,2})?")
KONECT = re.compile(r"\s*% *(sym|asym|bip)\b.*(?:\s*% *\d+ +(\d+) +(\d+))?", re.IGNORECASE)
PLAIN_EDGES = "if each line is one edge, put a header above them that names two columns source and target"


class Edge(NamedTuple):
    sender: str
    receiver: str
    is_zero: bool  # its weight


class Header(NamedTuple):
    row: int
    names: list[str]
    ends: tuple[int, int]


def nodes_named(names: Iterable[str]) -> dict[str, Node]:
    """If all names are whole numbers, 3, 3.0 and 3e+00 are one node. Among other names, only digits make a number."""
    distinct = dict.fromkeys(names)
    whole = {name: int(value) for name in distinct if WHOLE.fullmatch(name) and (value := Decimal(name)) == int(value)}
    if len(whole) < len(distinct):
        whole = {name: number for name, number in whole.items() if name.removeprefix("-").isdecimal()}
    padded = _padded_twins(distinct)
    return {name: name if name in padded else whole.get(name, name) for name in distinct}


def _padded_twins(names: Iterable[str]) -> dict[str, str]:
    """For each name of digits that differs from a shorter one only in leading zeros, that one."""
    shortest: dict[str, str] = {}
    digits = sorted(filter(str.isdecimal, names), key=len)
    return {name: twin for name in digits if (twin := shortest.setdefault(name.lstrip("0"), name)) != name}


def named_header(rows: list[Row]) -> Header | None:
    """A row near the top that names the two ends."""
    for index, row in enumerate(rows[:TITLE_ROWS]):
        names = [cell.lower() for cell in row.cells]
        plain = [re.sub(r"[\W_]|node|id$|name$", "", name) for name in names]
        for sender, receiver in (*ENDS, *OTHER_ENDS):
            for form in (names, plain):
                if sender in form and receiver in form:
                    header = Header(index, names, (form.index(sender), form.index(receiver)))
                    is_usual = not index and form is names and (sender, receiver) in ENDS
                    if is_usual or _is_apart(rows, index, header.ends):
                        return header
        if all(map(is_number, row.cells[:2])):
            break
    return None


def _is_apart(rows: list[Row], index: int, ends: tuple[int, int]) -> bool:
    """Whether the names in this row are nodes in no other."""
    names = {rows[index].cells[end] for end in ends}
    return not any(names.intersection(row.cells) for at, row in enumerate(rows) if at != index)


def _other_header(rows: list[Row], path: str, is_certain: bool) -> Header | None:
    """A first row that is of another kind than those below. The ends are its first columns, after any index."""
    top, below = rows[0].cells, [row.cells for row in rows[1:]]
    names = [cell.lower() for cell in top]
    first = 0
    while len(names) - first > 2 and INDEX.fullmatch(names[first]):
        first += 1
    header = Header(0, names, (first, first + 1))
    if is_certain and len(names) > 1:
        return _without_row_numbers(header, rows, path)
    if not below or len(names) < 2 or not all(names[first : first + 2]):
        return None
    nodes = {cell for cells in below for cell in cells[first : first + 2] if cell}
    if names[first:] == [str(at) for at in range(len(names) - first)]:  # pandas' names for columns that have none
        has_index = first and all(cells[0] for cells in below)
        if has_index or not any(map(is_number, nodes)):
            return header
        if len(names) == 3 and len(below) > 1 and not any(cells[-1].isdecimal() for cells in below):
            raise InputError(
                f"{path}, line {rows[0].line} could be an edge, or pandas' names for the columns. Put the header "
                "source, target, weight in its place if it is names, and else above it"
            )
        return None
    if any(map(is_number, names[first : first + 2])) or nodes.intersection(top[first : first + 2]):
        return None
    stems = {re.sub(r"(1|2|[ _.][ab])$", "", name) for name in names[first : first + 2]}
    is_pair = len(stems) == 1 and not any(node.lower().startswith(tuple(stems)) for node in nodes)  # city1 and city2
    is_pair |= names[first : first + 2] in (["u", "v"], ["i", "j"]) and all(len(node) > 1 for node in nodes)
    names_more = any(name and not is_number(name) for name in names[first + 2 :])
    if not (all(map(is_number, nodes)) or is_pair or names_more):
        return None
    return _without_row_numbers(header, rows, path)


def _without_row_numbers(header: Header, rows: list[Row], path: str) -> Header:
    """The header, unless the column that it takes for the senders may only count the rows."""
    names, first = header.names, header.ends[0]
    starts = [cell for row in rows[1:] for cell in row.cells[first : first + 1]]
    if len(names) - first > 2 and "weight" not in names[first + 2] and _counts_rows(starts):
        raise InputError(f"{path}, line {rows[0].line}: name the columns that hold the two nodes source and target")
    return header


def _counts_rows(cells: list[str]) -> bool:
    return any(cells == [str(at) for at in range(first, first + len(cells))] for first in (0, 1))


def edge_list(rows: list[Row], table: Table, directed: bool, size: int | None) -> tuple[nx.Graph, list[str]]:
    """The graph, and remarks. `size` is a number that stood alone above the rows."""
    path, konect = table.path, KONECT.match(table.text)
    header = named_header(rows) or (_other_header(rows, path, table.has_header) if rows else None)
    remarks = []
    if header:
        sender, receiver = (rows[header.row].cells[end] for end in header.ends)
        remarks.append(f"the edges go from column {sender} to column {receiver}")
        below = [row.cells for row in rows[header.row + 1 :]]
        is_longer = all(len(cells) == len(header.names) + 1 and cells[-1] for cells in below)
        if len(below) > 2 and is_longer and _counts_rows([cells[0] for cells in below]):
            raise InputError(f"{path}: the rows have more cells than the header, perhaps an index. Name every column")
        edges = [edge_under(header, row, path) for row in rows[header.row + 1 :]]
    else:
        _require_no_scatter(rows, path)
        edges = [_bare_edge(row, path) for row in rows]
        if edges and not konect:
            _require_edges(rows, path, size is None)
    if weightless := lines_of_weight_0(table.text):
        lines = (row.line for row in rows[header.row + 1 if header else 0 :])
        edges = [
            edge._replace(is_zero=True) if at in weightless else edge for edge, at in zip(edges, lines, strict=True)
        ]
    node_of = _node_names(edges, path)

    kind = konect[1].lower() if konect else ""
    graph = nx.DiGraph() if kind == "asym" or (directed and not kind) else nx.Graph()
    pairs = [(node_of[edge.sender], node_of[edge.receiver]) for edge in edges]
    if kind == "bip":
        sizes = (konect[2], konect[3]) if konect else (None, None)
        for end, (side, declared) in enumerate(zip(("left", "right"), sizes, strict=True)):
            nodes = {pair[end] for pair in pairs}
            nodes |= _declared_nodes(nodes, int(declared), 1, path) if declared else set()
            graph.add_nodes_from(
                f"{side} {node}" for node in sorted(nodes, key=lambda node: (len(str(node)), str(node)))
            )
        pairs = [(f"left {left}", f"right {right}") for left, right in pairs]
        remarks.append("the graph has two sides: the left one's nodes come first")
    graph.add_nodes_from(node for pair in pairs for node in pair)
    if konect and konect[2] and kind != "bip":
        graph.add_nodes_from(_declared_nodes(set(graph), int(konect[2]), 1, path))
    elif size is not None and size not in (len(graph), len(edges)):
        graph.add_nodes_from(_declared_nodes(set(graph), size, int(size in graph), path))

    zeros = sum(edge.is_zero for edge in edges)
    if zeros and zeros < len(edges):  # a column of zeros alone is no weight
        pairs = [pair for pair, edge in zip(pairs, edges, strict=True) if not edge.is_zero]
        remarks.append(f"left out {counted(zeros, 'row')} of weight 0")
    graph.add_edges_from(pairs)
    return graph, remarks


def _is_zero(cell: str) -> bool:
    return float(plain_number(cell, ".") or plain_number(cell, ",") or 1) == 0


def edge_under(header: Header, row: Row, path: str) -> Edge:
    cells, names = row.cells, header.names
    if len(cells) != len(names) and len(filled := list(filter(None, cells))) == sum(map(bool, names)):
        remaining = iter(filled)  # aligned with tabs
        cells = [next(remaining) if name else "" for name in names]
    if len(cells) <= max(header.ends) or not all(cells[end] for end in header.ends):
        raise InputError(f"{path}, line {row.line}: a node is missing in {' '.join(cells).strip()!r}")
    weight = dict(zip(names, cells, strict=False)).get("weight", "")
    return Edge(cells[header.ends[0]], cells[header.ends[1]], _is_zero(weight))


def _bare_edge(row: Row, path: str) -> Edge:
    cells = list(filter(None, row.cells))
    if len(cells) < 2 or not all(plain_number(cell, ".") or is_number(cell) for cell in cells[2:]):
        raise InputError(
            f"{path}, line {row.line}: expected two nodes and at most numbers after them, but found "
            f"{' '.join(cells)[:80]!r}. Start a title or comment with #, and quote a name that has spaces. "
            f"End the name of an adjacency list in .adjlist; {PLAIN_EDGES}"
        )
    return Edge(cells[0], cells[1], len(cells) > 2 and _is_zero(cells[2]))


def _require_no_scatter(rows: list[Row], path: str) -> None:
    """Numbers that begin in other columns from row to row are the entries of a matrix."""
    if len({len(row.cells) for row in rows}) != 1 or all(all(row.cells[:2]) for row in rows):
        return
    places = {tuple(at for at, cell in enumerate(row.cells) if cell)[:2] for row in rows}
    if (
        len(places) > 1
        and len(rows[0].cells) > 2
        and all(is_number(cell) for row in rows for cell in row.cells if cell)
    ):
        raise InputError(
            f"{path} looks like a matrix with empty cells, but its rows and columns cannot be matched: "
            f"write 0 where there is no edge; {PLAIN_EDGES}"
        )


def _require_edges(rows: list[Row], path: str, may_give_size: bool) -> None:
    """Ask about rows with no header that could as well be something else."""
    lines = [list(filter(None, row.cells)) for row in rows]
    node_of = nodes_named(cell for cells in lines for cell in cells[:2])
    firsts = [cells[0] for cells in lines]
    further = {cell for cells in lines for cell in cells[2:]}
    thirds = {cells[2] for cells in lines if cells[2:]}

    def are_nodes(cells: set[str]) -> bool:
        return len(cells) > 1 and all(cell.isdecimal() and int(cell) <= len(node_of) for cell in cells)

    lists_nodes = len(set(firsts)) == len(lines) and are_nodes(further)
    # Read past an index, the nodes are in the next two columns. The first then seldom has all the second's nodes.
    has_index = _counts_rows(firsts) and are_nodes(thirds) and firsts[0] == lines[0][1]
    if max(map(len, lines)) > 4 or lists_nodes or has_index:
        raise InputError(
            f"{path} could be an adjacency list, a matrix that is not square, or edges after a row index. "
            f"End the name of an adjacency list in .adjlist; {PLAIN_EDGES}"
        )
    if may_give_size and len(lines) > 2 and all(map(str.isdecimal, lines[0])):
        nodes = {node_of[cell] for cells in lines[1:] for cell in cells[:2]}
        if [int(cell) for cell in lines[0][:2]] == [len(nodes), len(lines) - 1]:
            raise InputError(
                f"{path}, line {rows[0].line} could be an edge, or say that there are {len(nodes)} nodes and "
                f"{len(lines) - 1} edges. If it gives the size, start it with #; {PLAIN_EDGES}"
            )


def _node_names(edges: list[Edge], path: str) -> dict[str, Node]:
    names = dict.fromkeys(name for edge in edges for name in edge[:2])
    # After the name of a node that is known without it, #words are a comment.
    bare = {name: re.sub(r" +[#%][^\W\d].*", "", name) for name in names}
    bare = {name: start if start in names else name for name, start in bare.items()}
    seen: dict[str, str] = {}
    for name in bare.values():
        if seen.setdefault(loosely(name), name) != name and not is_number(name):
            raise InputError(
                f"{path}: the nodes {seen[loosely(name)]!r} and {name!r} differ only in case, spaces or a full stop. "
                "Spell them alike if they are one node, and else rename one"
            )
    for padded, twin in _padded_twins(bare.values()).items():
        raise InputError(
            f"{path}: the nodes {twin!r} and {padded!r} differ only in leading zeros. "
            "Spell them alike if they are one node, and else rename one"
        )
    node_of = nodes_named(bare.values())
    words = [name for name in node_of if not is_number(name)]
    if words and len(words) < len(node_of) and all(map(is_missing, words)):
        raise InputError(f"{path} has {words[0]!r} in place of a node: correct or delete the lines that hold it")
    return {name: node_of[start] for name, start in bare.items()}


def _declared_nodes(nodes: set[Node], size: int, first: int, path: str) -> set[Node]:
    """All the nodes of a file that says how many it has, including those with no edge."""
    if len(nodes) == size:
        return nodes
    families.require_room(size)
    declared: set[Node] = set(range(first, first + size))
    if not nodes <= declared:
        raise InputError(
            f"{path} says at its top that it has {counted(size, 'node')}, but its edges join {len(nodes)}, among them "
            f"{min(map(str, nodes - declared))}: correct or delete that line"
        )
    return declared
