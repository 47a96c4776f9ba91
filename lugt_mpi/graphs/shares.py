"""Cut a mixing matrix into the part that each rank needs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.graphs.arcs import Weights


class Share(NamedTuple):
    """One rank's rows of a matrix, in CSR form, over a stack of its own vectors and then the received ones."""

    starts: Array
    columns: Array
    weights: Array  # (matrices, entries)
    sources: dict[int, int]  # rank: rows received from it, in the order of the stack
    destinations: dict[int, int]  # rank: rows sent to it, in the order of `outgoing`
    outgoing: Array
    all_arcs: int  # between agents, on all ranks

    @property
    def own_rows(self) -> int:
        return len(self.starts) - 1

    @property
    def stack_rows(self) -> int:
        return self.own_rows + sum(self.sources.values())

    @property
    def row_sum(self) -> int:
        """0 for exact gossip's Laplacians, and 1 for any matrix that averages or swaps."""
        return round(float(self.weights[0, : self.starts[1]].sum()))

    def row(self, index: int) -> Share:
        """One row alone, with the sum of its weights on its own vector and 0 on those that it would receive."""
        entries = self.weights[:, self.starts[index] : self.starts[index + 1]]
        weights, count = np.zeros_like(entries), entries.shape[1]
        weights[:, 0] = entries.sum(axis=1)
        return Share(np.array([0, count]), np.arange(count), weights, {0: count - 1}, {}, self.outgoing[:0], 0)


def cut(matrices: tuple[Weights, ...], bounds: Array) -> Iterator[Share]:
    """The share of each rank in turn; rank r holds the agents from bounds[r] up to bounds[r + 1]."""
    agents, receivers, senders = matrices[0].arcs
    rank_of = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    by_sender = np.argsort(senders, kind="stable")
    incoming_at, outgoing_at = np.searchsorted(receivers, bounds), np.searchsorted(senders[by_sender], bounds)
    for rank in range(len(bounds) - 1):
        first, end = bounds[rank : rank + 2]
        own = np.arange(end - first)

        arcs_in = slice(*incoming_at[rank : rank + 2])
        heard = senders[arcs_in]
        is_remote = rank_of[heard] != rank
        remote = np.unique(heard[is_remote])
        columns = np.where(is_remote, len(own) + np.searchsorted(remote, heard), heard - first)
        rows = np.concatenate([own, receivers[arcs_in] - first])
        order = np.argsort(rows, kind="stable")
        weights = [np.concatenate([each.diagonal[first:end], each.on_arcs[arcs_in]])[order] for each in matrices]

        arcs_out = by_sender[slice(*outgoing_at[rank : rank + 2])]
        arcs_out = arcs_out[rank_of[receivers[arcs_out]] != rank]
        to_rank, sent = np.divmod(np.unique(rank_of[receivers[arcs_out]] * agents + senders[arcs_out]), agents)

        yield Share(
            starts=np.searchsorted(rows[order], np.arange(len(own) + 1)),
            columns=np.concatenate([own, columns])[order],
            weights=np.array(weights, dtype=float),
            sources=_count(rank_of[remote]),
            destinations=_count(to_rank),
            outgoing=sent - first,
            all_arcs=len(senders),
        )


def _count(ranks: Array) -> dict[int, int]:
    return {int(rank): int(rows) for rank, rows in zip(*np.unique(ranks, return_counts=True), strict=True)}
