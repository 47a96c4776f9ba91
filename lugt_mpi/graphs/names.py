"""Which agents a user means: by the graph's own nodes, by their labels, or by number."""

from collections import defaultdict
from collections.abc import Mapping

from lugt_mpi.base.cells import loosely
from lugt_mpi.base.errors import InputError
from lugt_mpi.graphs.edges import nodes_named
from lugt_mpi.graphs.topology import Topology


def agents_named(
    names: Mapping[str, str], topology: Topology, numbers_first: bool = False
) -> tuple[dict[str, int], list[str]]:
    """The agent of each name, and remarks. `names` say where each stands. Nodes that were left out have no agent.

    Numbers are all the graph's nodes if they can be, and else all agents' numbers; or the other way round.
    """
    labelled, nodes = defaultdict(list), topology.nodes or []
    for agent, node in enumerate(nodes):
        labelled[loosely(node.label)].append(agent)
    left_out = {loosely(name): list[int]() for node in topology.left_out for name in (str(node.id), node.label)}
    by_node: dict[str, list[int]] = (
        left_out | labelled | {loosely(str(node.id)): [agent] for agent, node in enumerate(nodes)}
    )
    keys = {name: loosely(str(nodes_named([name])[name])) for name in names}
    numbers = {key: int(key) for key in keys.values() if key.isdecimal()}
    are_nodes, are_agents = numbers.keys() <= by_node.keys(), max(numbers.values(), default=0) < topology.agents
    counts_agents = are_agents if numbers_first else are_agents and not are_nodes
    if numbers_first and not are_agents and any(str(agent) in by_node for agent in range(topology.agents)):
        by_node = {key: found for key, found in by_node.items() if not key.isdecimal()}  # or a number would mean either
    if counts_agents or not any(map(str.isdecimal, by_node)):
        by_node |= {key: [number] for key, number in numbers.items() if number < topology.agents}

    agents: dict[str, int] = {}
    for name, key in keys.items():
        if key not in by_node:
            known = f", and its nodes have names such as {topology.name_of(0)}" if nodes else ""
            raise InputError(
                f"{names[name]}: the graph {topology.name} has no node {name!r}. "
                f"Its agents are 0 to {topology.agents - 1}{known}"
            )
        if len(by_node[key]) > 1:
            ids = " or ".join(str(agent if counts_agents else nodes[agent].id) for agent in by_node[key][:5])
            raise InputError(f"{names[name]}: several nodes are labelled {name!r}. Write {ids}")
        if by_node[key]:
            agents[name] = by_node[key][0]
    differ = (
        counts_agents and numbers and any(str(node.id).isdecimal() and node.id != at for at, node in enumerate(nodes))
    )
    return agents, ["its numbers count the agents from 0, and are not the graph's nodes"] * bool(differ)
