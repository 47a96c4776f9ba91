"""On rank 0: the network and the machines that the options describe."""

import hashlib
import math

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.config import Config
from lugt_mpi.graphs.arcs import Arcs
from lugt_mpi.graphs.facts import LinkFacts, Span
from lugt_mpi.graphs.links import Links, Scenario
from lugt_mpi.graphs.mixing import Mixing
from lugt_mpi.graphs.topology import Topology
lazy from lugt_mpi.graphs.link_sources import read_links
lazy from lugt_mpi.graphs.speeds import gradient_seconds, slowdowns


def scenario_on(topology: Topology, mixing: Mixing, latency: float, bandwidth: float | None) -> Scenario:
    """With links that are all alike."""
    links = Links.alike(Arcs.union(topology.phases), latency, bandwidth)
    return Scenario.of(links, [matrices[0].arcs for matrices in mixing.layers])


def describe(config: Config, topology: Topology, mixing: Mixing) -> tuple[Scenario, LinkFacts]:
    scenario, remarks = scenario_on(topology, mixing, config.latency, config.bandwidth), list[str]()
    links = scenario.links
    if config.links:
        links, remarks = read_links(config.links, topology, config.latency, config.bandwidth, config.loss)
    scenario = scenario._replace(links=links._replace(uplink=config.uplink or math.inf, jitter=config.jitter))
    if config.slow or config.gradient_time is not None:
        given = None if config.gradient_time is None else gradient_seconds(config.gradient_time, topology)
        slowdown, about_it = slowdowns(config.slow, topology)
        scenario, remarks = scenario._replace(slowdown=slowdown, gradient_seconds=given), remarks + about_it
    arrays = links.latency, links.bandwidth, scenario.slowdown, scenario.gradient_seconds, links.loss
    # In single precision, since distances may differ in the last digit between machines.
    digest = hashlib.sha256(b"".join(each.astype("float32").tobytes() for each in arrays if each is not None))
    limited = links.bandwidth[np.isfinite(links.bandwidth)]
    facts = LinkFacts(
        span_of(links.latency), span_of(limited), config.uplink, config.jitter, digest.hexdigest()[:16], remarks
    )
    return scenario, facts


def span_of(values: Array) -> Span | None:
    return Span(*np.quantile(values, [0, 0.5, 1]).tolist()) if len(values) else None
