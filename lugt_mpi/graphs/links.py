"""The network between the agents: what each arc's link takes, and how quick each agent is."""

import math
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.graphs.arcs import Arcs


class Links(NamedTuple):
    """Each arc is a link of its own. Times are in seconds, and rates in bits a second."""

    arcs: Arcs  # of all the phases of a time-varying graph
    latency: Array
    bandwidth: Array  # infinite if there is no limit
    uplink: float = math.inf  # shared by the messages that one agent sends
    jitter: float = 0.0  # a message is late by up to this much more
    loss: Array | None = None  # the chance for a message, if a table or a graph gives any

    @classmethod
    def alike(cls, arcs: Arcs, latency: float, bandwidth: float | None) -> Links:
        return cls(arcs, np.full(len(arcs.senders), latency), np.full(len(arcs.senders), bandwidth or math.inf))


class Scenario(NamedTuple):
    """The network and the machines that a clock stands for."""

    links: Links
    layers: list[Array]  # for each layer that a run exchanges on, which of the links it uses
    slowdown: Array  # of each agent
    gradient_seconds: Array | None = None  # of each agent, before its slowdown; None if they are to be measured

    @classmethod
    def of(cls, links: Links, layers: list[Arcs]) -> Scenario:
        """`layers` are those of the mixing. The one that `mix.swap` adds after them uses every link."""
        places = [links.arcs.places_of(arcs) for arcs in (*layers, links.arcs)]
        return cls(links, places, np.ones(links.arcs.agents))
