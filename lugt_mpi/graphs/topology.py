"""From what the user gave as a topology to checked arcs between numbered agents."""

import os
from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import islice
from numbers import Integral
from typing import NamedTuple

import networkx as nx
import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError, unknown
from lugt_mpi.base.units import counted, listed
from lugt_mpi.graphs import families
from lugt_mpi.graphs.arcs import Arcs
from lugt_mpi.graphs.facts import Node
lazy from lugt_mpi.graphs.files import read_graph


class Topology(NamedTuple):
    name: str
    phases: list[Arcs]  # round r uses phase r modulo their number
    nodes: list[Node] | None  # which node of the user's graph each agent is
    product_columns: int | None  # set if the graph is a product of its rows and its columns
    remarks: tuple[str, ...]  # on what the user's graphs held, and what was left out
    own: tuple[nx.Graph, ...]  # the user's graphs, with their attributes
    agent_at: dict[Hashable, int]  # each of their nodes
    left_out: list[Node]  # by --largest-part

    @property
    def agents(self) -> int:
        return self.phases[0].agents

    def name_of(self, agent: int) -> str:
        return self.nodes[agent].label if self.nodes else str(agent)

    def coordinates(self) -> Array:
        """Each agent's longitude and latitude, as the Topology Zoo gives them; NaN if it has none."""
        found = np.full((self.agents, 2), np.nan)
        for node, attributes in (pair for graph in self.own for pair in graph.nodes(data=True)):
            named = {str(name).lower(): value for name, value in attributes.items()}
            with suppress(KeyError, TypeError, ValueError):
                east, north = float(named["longitude"]), float(named["latitude"])
                if abs(east) <= 360 and abs(north) <= 90:
                    found[self.agent_at[node]] = east, north
        return found


def parts_of(topology: object) -> list[object]:
    """A time-varying topology is a list of graphs, or names and files joined by +."""
    if isinstance(topology, str):
        return [topology] if os.path.exists(topology) else [*topology.split("+")]
    return list(topology) if isinstance(topology, list | tuple) else [topology]


def is_family(part: object) -> bool:
    return isinstance(part, str) and part.split(":")[0] in families.NAMES


def require_known(topology: object) -> None:
    for part in parts_of(topology):
        if isinstance(part, str) and not is_family(part) and not os.path.exists(part):
            raise unknown("topology", part, families.NAMES, ", or give a graph file that exists")


def build_topology(
    topology: object, directed: bool, seed: int, settle: Callable[[int | None], int], largest_part: bool = False
) -> Topology:
    """`settle` turns the number of nodes that the user's graphs have, if any, into the number of agents."""
    require_known(topology)
    parts = parts_of(topology)
    given = {index: _own_graph(part, directed) for index, part in enumerate(parts) if not is_family(part)}
    own, remarks = {index: graph for index, (graph, _) in given.items()}, [remark for _, remark in given.values()]
    if largest_part and len(own) == len(parts):  # a family among them joins all the nodes
        own, left_out = _largest_part(own)
        remarks += left_out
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
            made = families.named(str(part), agents, seed)
            graphs += [nx.relabel_nodes(graph, dict(enumerate(nodes))) for graph in made] if own else made
    name = "+".join(os.path.basename(part) if isinstance(part, str) else "graph" for part in parts)
    _require_connected(graphs, name)

    facts = graphs[0].graph if len(graphs) == 1 and not own else {}
    if "shape" in facts:
        name = "{}×{} {}".format(*facts["shape"], name.split(":")[0])
        name += "" if facts["is_product"] else " with a short last row"
    agent_at = {node: agent for agent, node in enumerate(nodes)} if own else {}
    whole = [graph for graph, _ in given.values()]
    return Topology(
        name,
        [Arcs.of(graph, nodes) for graph in graphs],
        _describe_nodes(nodes, list(own.values())) if own else None,
        facts["shape"][1] if facts.get("is_product") else None,
        tuple(remarks),
        tuple(own.values()),
        agent_at,
        _describe_nodes([node for graph in whole for node in graph if node not in agent_at], whole),
    )


def _own_graph(part: object, directed: bool) -> tuple[nx.Graph, str]:
    """The graph, and a sentence on what it holds."""
    graph, remarks = read_graph(part, directed) if isinstance(part, str) else (part, ())
    if not isinstance(graph, nx.Graph):
        raise InputError(f"a topology is a name, a file or a networkx graph, not {type(part).__name__}")
    if not graph:
        raise InputError(f"{part} has no nodes")
    loops = nx.number_of_selfloops(graph)
    if loops:
        remarks = (*remarks, f"left out {counted(loops, 'self-loop')}")
    if repeats := graph.number_of_edges() - loops - _links(graph):
        remarks = (*remarks, f"left out {counted(repeats, 'repeated edge')}")
    name = os.path.basename(part) if isinstance(part, str) else "graph"
    return graph, f"{name}: {'; '.join([_size(graph), *remarks])}"


def _links(graph: nx.Graph) -> int:
    """Edges, or arcs if it is directed, without loops and repeats."""
    arcs = sum(len(near) - (node in near) for node, near in graph.adjacency())
    return arcs if graph.is_directed() else arcs // 2


def _size(graph: nx.Graph) -> str:
    return f"{counted(len(graph), 'node')} and {counted(_links(graph), 'arc' if graph.is_directed() else 'edge')}"


def _union(graphs: list[nx.Graph]) -> nx.Graph:
    return graphs[0] if len(graphs) == 1 else nx.compose_all(nx.DiGraph(graph) for graph in graphs)


def _pieces(graph: nx.Graph) -> list[set[Hashable]]:
    """The connected parts, largest first. Of equal ones, that with the earliest node comes first."""
    find = nx.strongly_connected_components if graph.is_directed() else nx.connected_components
    place = {node: index for index, node in enumerate(graph)}
    return sorted(find(graph), key=lambda piece: (-len(piece), min(map(place.__getitem__, piece))))


def _named(graph: nx.Graph, nodes: set[Hashable]) -> str:
    return listed((label or node for node, label in graph.nodes(data="label") if node in nodes), 5)


def _largest_part(graphs: dict[int, nx.Graph]) -> tuple[dict[int, nx.Graph], list[str]]:
    """The graphs cut down to the largest part of their union, and a remark if that left anything out."""
    union = _union(list(graphs.values()))
    cut_off = set(union) - _pieces(union)[0]
    if not cut_off:
        return graphs, []
    kept = {index: graph.copy() for index, graph in graphs.items()}
    for graph in kept.values():
        graph.remove_nodes_from(cut_off)
    size = _size(_union(list(kept.values())))
    return kept, [f"kept the largest part, {size}; left out {len(cut_off):,}: {_named(union, cut_off)}"]


def _require_connected(graphs: list[nx.Graph], name: str) -> None:
    union = _union(graphs)
    pieces = _pieces(union)
    if len(pieces) > 1:
        first_two = set(islice(union, 2))
        could_be_header = first_two in pieces and all(isinstance(node, str) for node in first_two)
        raise InputError(
            f"the graph {name} is not {'strongly ' * union.is_directed()}connected, so its agents cannot agree: "
            f"it has {len(pieces)} parts, and the smallest holds {_named(union, pieces[-1])}. Add edges that join "
            f"the parts, or give --largest-part to keep {len(pieces[0]):,} of its {len(union):,} nodes"
            + ". If its first line is a header or a title, start that with #"
            * could_be_header
        )


def _describe_nodes(nodes: list[Hashable], graphs: list[nx.Graph]) -> list[Node]:
    labels = {node: label for graph in graphs for node, label in graph.nodes(data="label") if label is not None}
    return [Node(_json_id(node), str(labels.get(node, node))) for node in nodes]


def _json_id(node: Hashable) -> int | str:
    """JSON's writers and readers stop at 64 bits."""
    return int(node) if isinstance(node, Integral) and -(2**63) <= int(node) < 2**64 else str(node)
