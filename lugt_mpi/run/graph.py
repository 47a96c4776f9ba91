"""On rank 0: the graph, the number of agents and the mixing that the options ask for."""

import hashlib
from typing import NamedTuple

from lugt_mpi.base.errors import InputError
from lugt_mpi.config import Config
from lugt_mpi.data.sources import agents_with_data
from lugt_mpi.graphs.facts import NetworkFacts
from lugt_mpi.graphs.links import Scenario
from lugt_mpi.graphs.mixing import Mixing, plan_mixing
from lugt_mpi.graphs.topology import Topology, build_topology
from lugt_mpi.methods import Needs
from lugt_mpi.network.faults import Faults
from lugt_mpi.run.faults import faults_of
from lugt_mpi.run.scenario import describe


class Plan(NamedTuple):
    topology: Topology
    mixing: Mixing
    facts: NetworkFacts
    scenario: Scenario | None  # None if there is no network to simulate or emulate
    faults: Faults | None


def plan_network(config: Config, ranks: int, default_agents: int, method: str, needs: Needs) -> Plan:
    def settle(nodes: int | None) -> int:
        agents = _implied_agents(config, nodes, ranks) or default_agents
        if agents < ranks:
            raise InputError(f"{agents} agents are too few for {ranks} ranks: launch at most {agents} ranks")
        return agents

    topology = build_topology(config.topology, config.directed, config.seed, settle, config.largest_part)
    mixing = plan_mixing(topology.phases, topology.product_columns, config.weights, config.gossip, method, needs)
    facts, scenario = _describe(topology, mixing), None
    if config.described or config.clock == "simulated":
        scenario, facts.links = describe(config, topology, mixing)
    return Plan(topology, mixing, facts, scenario, faults_of(config, mixing, scenario, method, needs))


def _implied_agents(config: Config, nodes: int | None, ranks: int) -> int | None:
    with_data = agents_with_data(config.data)
    if nodes and config.agents not in (None, nodes):
        raise InputError(f"the graph has {nodes} nodes, but --agents is {config.agents}: drop --agents")
    agents = nodes or config.agents
    if isinstance(config.data, str):  # other hosts may hold files that this one cannot see
        if not agents and with_data:
            agents = max(with_data, ranks)
        if with_data and agents and with_data > agents and not config.agents:
            raise InputError(f"there are files for {with_data} agents, but the graph has {agents} nodes")
    elif with_data and agents not in (None, with_data):
        raise InputError(f"there is data for {with_data} agents, but there are {agents} agents")
    return agents or with_data


def _describe(topology: Topology, mixing: Mixing) -> NetworkFacts:
    digest = hashlib.sha256()
    for arcs, on_arcs, _ in (matrix for layer in mixing.layers for matrix in layer):
        for array in (arcs.receivers, arcs.senders, on_arcs.astype("float32")):
            digest.update(array.tobytes())
    return NetworkFacts(
        name=topology.name,
        agents=topology.agents,
        arcs=sum(len(arcs.senders) for arcs in topology.phases),
        period=len(topology.phases),
        mixing_rate=float(mixing.spectrum.rate),
        lowest_eigenvalue=mixing.spectrum.lowest,
        second_eigenvalue=mixing.spectrum.second,
        gossip_depth=len(mixing.phases[0].stages),
        gossip_rate=float(mixing.rate),
        digest=digest.hexdigest()[:16],
        remarks=list(topology.remarks),
    )
