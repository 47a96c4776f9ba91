"""Channels: planned exchanges of rows with the neighbouring ranks, timed and counted."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.graphs.shares import Share
from lugt_mpi.network.emulation import SlowLinks
from lugt_mpi.network.group import Group, Neighbours, Transfer

BYTES_PER_NUMBER = 8
# Durations are kept as counts in bins that are 2% wide, from 10 ns to about a day.
DURATION_BINS = 1e-8 * 1.02 ** np.arange(1500)
TIMELINE_EXCHANGES = 5000


class Link(NamedTuple):
    share: Share
    neighbours: Neighbours | None


@dataclass
class Channel:
    stack: Array  # this rank's rows, then those that it receives
    transfer: Transfer | None  # None if nothing leaves the process and nothing is emulated
    messages: int
    bytes_sent: int
    agent_bytes: int  # between all agents, whether or not they share a rank
    exchanges: int = 0
    stamps: list[float] = field(default_factory=list)

    def timed(self) -> Transfer | None:
        if not self.transfer:
            return None
        transfer, note, clock = self.transfer, self.stamps.append, time.perf_counter

        def send() -> None:
            note(clock())
            transfer()
            note(clock())

        return send


class Wires:
    """The channels of one engine, and the account of what they carried."""

    def __init__(self, group: Group, links: Sequence[Link], latency: float, bandwidth: float | None) -> None:
        self.links = links
        self.channels: list[Channel] = []
        self.seconds = 0.0
        self.durations = np.zeros(len(DURATION_BINS) + 1, dtype=np.int64)
        self.timeline: list[list[float]] = []  # start and end of the first exchanges
        self._group = group
        self._slow = [
            SlowLinks(
                latency,
                bandwidth,
                neighbours if group.layout.machines == 1 else None,
                len(share.sources) if neighbours else 1,
            )
            for share, neighbours in (links if latency or bandwidth else ())
        ]

    def open(self, layer: int, width: int, storage: Array | None = None) -> Channel:
        """All ranks open the same channels in the same order."""
        share, neighbours = self.links[layer]
        size, row_bytes = share.stack_rows * width, width * BYTES_PER_NUMBER
        stack = (np.zeros(size) if storage is None else storage[:size]).reshape(share.stack_rows, width)
        own, received = stack[: share.own_rows], stack[share.own_rows :]
        transfer = neighbours.transfer(own, received, share.outgoing) if neighbours else None
        if self._slow and share.all_arcs:
            incoming = share.sources.values() if neighbours else [1]
            transfer = self._slow[layer].slow_down(transfer, [rows * row_bytes for rows in incoming])
        sent = len(share.outgoing) * row_bytes
        self.channels.append(Channel(stack, transfer, len(share.destinations), sent, share.all_arcs * row_bytes))
        return self.channels[-1]

    def settle(self) -> None:
        """Fold the time stamps taken so far into the account, which keeps memory bounded."""
        room = TIMELINE_EXCHANGES - len(self.timeline)
        for channel in self.channels:
            if channel.stamps:
                spans = np.array(channel.stamps).reshape(-1, 2)
                channel.stamps.clear()
                durations = spans[:, 1] - spans[:, 0]
                channel.exchanges += len(spans)
                self.seconds += float(durations.sum())
                np.add.at(self.durations, DURATION_BINS.searchsorted(durations), 1)
                self.timeline += spans[:room].tolist()
        if room:
            self.timeline = sorted(self.timeline)[:TIMELINE_EXCHANGES]

    def bare_seconds(self, channel: Channel, budget: float = 0.1) -> float:
        """The time of one exchange when no rank has anything else to do, so that none waits for another."""
        if not channel.transfer:
            return 0.0

        def pair(transfer: Transfer = channel.transfer) -> float:
            # In pairs, because ranks that are out of step take turns at finding their message already there.
            began = time.perf_counter()
            transfer()
            transfer()
            return (time.perf_counter() - began) / 2

        self._group.barrier()
        slowest = np.array([pair()])
        self._group.maximum(slowest)
        pairs = sorted(pair() for _ in range(int(min(15, max(1, budget / (2 * slowest[0]))))))
        return pairs[len(pairs) // 2]

    def close(self) -> None:
        for _, neighbours in self.links:
            if neighbours:
                neighbours.release()
