"""The matrices that a run mixes by, each cut into the ranks' shares and connected to the neighbouring ranks."""

import copy
from contextlib import ExitStack
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from lugt_mpi.base.arrays import Array, block_bounds
from lugt_mpi.base.errors import UnsuitedError
from lugt_mpi.graphs.arcs import Arcs, Weights
from lugt_mpi.graphs.gossip import Gossip
from lugt_mpi.graphs.shares import Share, cut
from lugt_mpi.network.group import Group, Neighbours

if TYPE_CHECKING:
    from lugt_mpi.graphs.mixing import Mixing


class Layer(NamedTuple):
    share: Share
    neighbours: Neighbours | None


class OwnArcs(NamedTuple):
    """The arcs of this rank's agents, in the order of the agents and then of their neighbours."""

    layer: int  # its matrix takes the row on each arc to the opposite arc
    degrees: Array
    weights: Array


class Layers:
    def __init__(self, group: Group, agents: int, mixing: Mixing | None) -> None:
        """`mixing` is rank 0's."""
        self.mixing, self._group, self._opened = mixing, group, ExitStack()
        self._bounds = block_bounds(agents, group.size)
        self.each: list[Layer] = []
        self.phases: list[Gossip]
        self.gap: float  # 1 − λ of a whole `mix`
        self.phases, self.gap, count = group.broadcast(mixing and (mixing.phases, 1 - mixing.rate, len(mixing.layers)))
        for layer in range(count):
            self._connect(mixing.layers[layer] if mixing else None, self._bounds, agents == group.size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    @cached_property
    def arcs(self) -> OwnArcs:
        """Set up when a method first asks, which all ranks do together."""
        matrix = self._group.on_root(self._undirected_matrix)
        swaps = bounds = parts = None
        if matrix:
            _, receivers, senders = matrix.arcs
            count, degrees = len(senders), matrix.arcs.in_degrees
            opposite = Arcs(count, np.arange(count), np.lexsort((receivers, senders)))
            swaps, bounds = (Weights(opposite, np.ones(count), np.zeros(count)),), receivers.searchsorted(self._bounds)
            parts = (
                (degrees[first:end], matrix.on_arcs[first_arc:end_arc])
                for (first, end), (first_arc, end_arc) in zip(pairwise(self._bounds), pairwise(bounds), strict=True)
            )
        self._connect(swaps, bounds, False)
        return OwnArcs(len(self.each) - 1, *self._group.scatter(parts))

    @property
    def own_arcs(self) -> int | None:
        """Their number, if a method has asked for them."""
        return len(self.arcs.weights) if "arcs" in vars(self) else None

    def alone(self, index: int) -> Layers:
        """For timing this rank's agent with that index. It weighs as many rows as ever, but hears from no one."""
        alone = copy.copy(self)
        alone._group, alone.each = Group(), [Layer(share.row(index), None) for share, _ in self.each]
        if "arcs" in vars(self):
            layer, degrees, weights = self.arcs
            first, degree = int(degrees[:index].sum()), int(degrees[index])
            alone.arcs = OwnArcs(layer, degrees[index : index + 1], weights[first : first + degree])
            own = np.arange(degree)
            alone.each[layer] = Layer(Share(np.arange(degree + 1), own, np.ones((1, degree)), {}, {}, own[:0], 0), None)
        return alone

    def _undirected_matrix(self) -> Weights:
        assert self.mixing
        if self.mixing.matrix is None or not self.mixing.matrix.arcs.undirected:
            raise UnsuitedError("a method with a message for each neighbour needs a fixed undirected graph")
        if self.mixing.matrix.arcs.agents == 1:
            raise UnsuitedError("a method with a message for each neighbour needs at least two --agents")
        return self.mixing.matrix

    def _connect(self, matrices: tuple[Weights, ...] | None, bounds: Array | None, one_row_each: bool) -> None:
        share = self._group.scatter(cut(matrices, bounds) if matrices and bounds is not None else None)
        neighbours = self._group.neighbours(share.sources, share.destinations, one_row_each)
        self.each.append(Layer(share, self._opened.enter_context(neighbours)))
