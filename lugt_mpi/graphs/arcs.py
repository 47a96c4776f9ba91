"""Graphs and matrices as lists of arcs, so that nothing is n × n."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from lugt_mpi.base.arrays import Array, Matrix

LARGEST_DENSE = 400  # up to here a dense matrix is quicker than importing SciPy


class Arcs(NamedTuple):
    """Who sends to whom. An undirected edge is two arcs; there are no loops or repeats."""

    agents: int
    receivers: Array
    senders: Array

    @classmethod
    def of(cls, graph: Any, nodes: list[Any]) -> Arcs:
        """The arcs of a networkx graph, with agent i at `nodes[i]`."""
        agent_at = {node: agent for agent, node in enumerate(nodes)}
        pairs = [(agent_at[to], agent_at[node]) for node, near in graph.adjacency() for to in near if to != node]
        receivers, senders = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        order = np.lexsort((senders, receivers))
        return cls(len(nodes), receivers[order], senders[order])

    @classmethod
    def union(cls, each: list[Arcs]) -> Arcs:
        if len(each) == 1:
            return each[0]
        return cls(each[0].agents, *np.divmod(np.unique(np.concatenate([arcs._keys for arcs in each])), each[0].agents))

    def places_of(self, some: Arcs) -> Array:
        return self._keys.searchsorted(some._keys)

    @property
    def _keys(self) -> Array:
        keys: Array = self.receivers * self.agents + self.senders
        return keys

    def where(self, kept: Array) -> Arcs:
        return Arcs(self.agents, self.receivers[kept], self.senders[kept])

    @property
    def in_degrees(self) -> Array:
        return np.bincount(self.receivers, minlength=self.agents)

    @property
    def out_degrees(self) -> Array:
        return np.bincount(self.senders, minlength=self.agents)

    @property
    def laplacian_bound(self) -> float:
        """No eigenvalue of the Laplacian is larger (Anderson and Morley, 1985)."""
        degrees = self.in_degrees
        return float(min(self.agents, (degrees[self.receivers] + degrees[self.senders]).max(initial=1)))

    @property
    def undirected(self) -> bool:
        return Weights(self, np.ones(len(self.senders)), np.zeros(self.agents)).symmetric


class Weights(NamedTuple):
    """A matrix with an entry for each arc, in the receiver's row, and a diagonal."""

    arcs: Arcs
    on_arcs: Array
    diagonal: Array

    @classmethod
    def with_row_sums(cls, total: float, arcs: Arcs, on_arcs: Array) -> Weights:
        return cls(arcs, on_arcs, total - np.bincount(arcs.receivers, on_arcs, arcs.agents))

    @classmethod
    def laplacian(cls, arcs: Arcs) -> Weights:
        return cls.with_row_sums(0.0, arcs, np.full(len(arcs.senders), -1.0))

    def lazy(self, share: float = 0.5) -> Weights:
        """(1 − share) I + share W."""
        return Weights(self.arcs, share * self.on_arcs, (1 - share) + share * self.diagonal)

    @property
    def row_sums(self) -> Array:
        return self.diagonal + np.bincount(self.arcs.receivers, self.on_arcs, self.arcs.agents)

    @property
    def column_sums(self) -> Array:
        return self.diagonal + np.bincount(self.arcs.senders, self.on_arcs, self.arcs.agents)

    @property
    def symmetric(self) -> bool:
        _, receivers, senders = self.arcs
        mirrored = np.lexsort((receivers, senders))
        return (
            np.array_equal(senders[mirrored], receivers)
            and np.array_equal(receivers[mirrored], senders)
            and np.allclose(self.on_arcs[mirrored], self.on_arcs, rtol=0, atol=1e-14)
        )

    def dense(self) -> Array:
        matrix = np.diag(self.diagonal.astype(float))
        matrix[self.arcs.receivers, self.arcs.senders] = self.on_arcs
        return matrix

    def matrix(self) -> Matrix:
        """Dense if small, else sparse."""
        agents, receivers, senders = self.arcs
        if agents <= LARGEST_DENSE:
            return self.dense()
        off_diagonal = sparse.csr_array((self.on_arcs, (receivers, senders)), shape=(agents, agents))
        return off_diagonal + sparse.diags_array(self.diagonal.astype(float))
