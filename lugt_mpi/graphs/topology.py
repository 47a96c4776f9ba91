"""From what the user gave as a topology to checked arcs between numbered agents."""

import os
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import networkx as nx

from lugt_mpi.base.errors import InputError, unknown
from lugt_mpi.graphs import families
from lugt_mpi.graphs.arcs import Arcs
from lugt_mpi.graphs.files import read_graph


class Topology(NamedTuple):
    name: str
    phases: list[Arcs]  # round r uses phase r modulo their number
    nodes: list[Any] | None  # which node of the user's graph each agent is
    product_columns: int | None  # set if the graph is a product of its rows and its columns

    @property
    def agents(self) -> int:
        return self.phases[0].agents


def parts_of(topology: Any) -> list[Any]:
    """A time-varying topology is a list of graphs, or names and files joined by +."""
    if isinstance(topology, str):
        return [topology] if os.path.exists(topology) else topology.split("+")
    return list(topology) if isinstance(topology, list | tuple) else [topology]


def is_family(part: Any) -> bool:
    return isinstance(part, str) and part.split(":")[0] in families.NAMES


def require_known(topology: Any) -> None:
    for part in parts_of(topology):
        if isinstance(part, str) and not is_family(part) and not os.path.exists(part):
            raise unknown("topology", part, families.NAMES, ", or give a graph file that exists")


def build_topology(topology: Any, directed: bool, seed: int, settle: Callable[[int | None], int]) -> Topology:
    """`settle` turns the number of nodes that the user's graphs have, if any, into the number of agents."""
    require_known(topology)
    parts = parts_of(topology)
    own = {index: _own_graph(part, directed) for index, part in enumerate(parts) if not is_family(part)}
    nodes = list(dict.fromkeys(node for graph in own.values() for node in graph))
    if all(isinstance(node, Integral) for node in nodes):
        nodes.sort()
    agents = settle(len(nodes) or None)
    families.require_room(2 * agents)
    nodes = nodes or list(range(agents))

    graphs = []
    for index, part in enumerate(parts):
        if index in own:
            graphs.append(own[index])
        else:
            made = families.named(part, agents, seed)
            graphs += [nx.relabel_nodes(graph, dict(enumerate(nodes))) for graph in made] if own else made
    name = "+".join(os.path.basename(part) if isinstance(part, str) else "graph" for part in parts)
    _require_connected(graphs, name)

    facts = graphs[0].graph if len(graphs) == 1 and not own else {}
    if "shape" in facts:
        name = "{}×{} {}".format(*facts["shape"], name.split(":")[0])
        name += "" if facts["is_product"] else " with a short last row"
    return Topology(
        name,
        [Arcs.of(graph, nodes) for graph in graphs],
        _describe_nodes(nodes, list(own.values())) if own else None,
        facts["shape"][1] if facts.get("is_product") else None,
    )


def _own_graph(part: Any, directed: bool) -> Any:
    graph = read_graph(part, directed) if isinstance(part, str) else part
    if not isinstance(graph, nx.Graph):
        raise InputError(f"a topology is a name, a file or a networkx graph, not {type(part).__name__}")
    if not graph:
        raise InputError(f"{part} has no nodes")
    return graph


def _require_connected(graphs: list[Any], name: str) -> None:
    union = graphs[0] if len(graphs) == 1 else nx.compose_all(nx.DiGraph(graph) for graph in graphs)
    find = nx.strongly_connected_components if union.is_directed() else nx.connected_components
    pieces = sorted(find(union), key=len)
    if len(pieces) > 1:
        cut_off = ", ".join(sorted(map(str, pieces[0]))[:5])
        raise InputError(
            f"the graph {name} is not {'strongly ' * union.is_directed()}connected, so its agents cannot agree: "
            f"it has {len(pieces)} parts, and the smallest holds {cut_off}. Add edges that join the parts"
        )


def _describe_nodes(nodes: list[Any], graphs: list[Any]) -> list[dict[str, Any]]:
    labels = {node: label for graph in graphs for node, label in graph.nodes(data="label") if label is not None}
    return [
        {"id": int(node) if isinstance(node, Integral) else str(node), "label": str(labels.get(node, node))}
        for node in nodes
    ]
