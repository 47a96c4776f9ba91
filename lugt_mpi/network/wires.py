"""Channels: planned exchanges of rows with the neighbouring ranks, timed and counted."""

import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from lugt_mpi.base.arrays import Array
from lugt_mpi.network.group import Direct, Group, Transfer
from lugt_mpi.network.layers import Layers
from lugt_mpi.network.timetable import Message

# Durations are kept as counts in bins that are 2% wide, from 10 ns to about a day.
SHORTEST, BIN_RATIO = 1e-8, 1.02
DURATION_BINS = SHORTEST * BIN_RATIO ** np.arange(1500)
TIMELINE_EXCHANGES = 5000


@dataclass
class Channel:
    wires: Wires
    message: Message
    stack: Array  # this rank's rows, then those that it receives
    transfer: Transfer | None  # None if nothing leaves the process
    messages: int
    bytes_sent: int
    agent_bytes: int  # between all agents, whether or not they share a rank
    heard: bool  # by the wires' listener
    exchanges: int = 0
    stamps: array[float] = field(default_factory=lambda: array("d"))

    def direct(self) -> Direct | None:
        """Whoever uses it must add the `stamps`."""
        neighbours = self.wires.layers.each[self.message.layer].neighbours
        return neighbours.direct(self.transfer) if neighbours and self.transfer and not self.heard else None

    def timed(self) -> Transfer | None:
        transfer, note, clock = self.transfer, self.stamps.append, time.perf_counter
        wires, message = self.wires, self.message

        def send() -> None:
            note(clock())
            transfer()  # type: ignore[misc]
            note(clock())

        def send_on_the_clock() -> None:
            if wires.listener:
                wires.listener(message)
            if transfer or wires.delay:
                note(clock())
                if transfer:
                    transfer()
                if wires.delay:
                    wires.delay(message)
                note(clock())

        return send_on_the_clock if self.heard else send if transfer else None


class Wires:
    """The channels of one engine, and the account of what they carried."""

    def __init__(self, group: Group, layers: Layers, clock: Literal["simulated", "real"] | None = None) -> None:
        """With a clock, exchanges call its `listener` first and its `delay` last, whenever it has set them."""
        self.listener: Callable[[Message], None] | None = None
        self.delay: Callable[[Message], None] | None = None
        self.layers = layers
        self.channels: list[Channel] = []
        self.seconds = 0.0
        self.durations = np.zeros(len(DURATION_BINS) + 1, dtype=np.int64)
        self.timeline: list[list[float]] = []  # start and end of the first exchanges
        self._group, self._clock = group, clock

    def open(self, layer: int, width: int, dtype: DTypeLike = float, storage: Array | None = None) -> Channel:
        """All ranks open the same channels in the same order. Compiled steps bring their own `storage`."""
        share, neighbours = self.layers.each[layer]
        size = share.stack_rows * width
        stack = (np.zeros(size, dtype) if storage is None else storage[:size]).reshape(share.stack_rows, width)
        own, received, row_bytes = stack[: share.own_rows], stack[share.own_rows :], width * stack.itemsize
        transfer = neighbours.transfer(own, received, share.outgoing) if neighbours else None
        # A simulated clock foresees what compiled steps send, and so spares them a call for each exchange.
        heard = self._clock == "real" or (self._clock == "simulated" and storage is None)
        traffic = len(share.destinations), len(share.outgoing) * row_bytes, share.all_arcs * row_bytes
        self.channels.append(Channel(self, Message(layer, row_bytes), stack, transfer, *traffic, heard))
        return self.channels[-1]

    def forget(self) -> None:
        """Leave the exchanges since the last `settle` out of the account: they were no part of the run."""
        for channel in self.channels:
            del channel.stamps[:]

    def settle(self) -> None:
        """Fold the time stamps taken so far into the account, which keeps memory bounded."""
        room = TIMELINE_EXCHANGES - len(self.timeline)
        for channel in self.channels:
            if channel.stamps:
                spans = np.array(channel.stamps).reshape(-1, 2)
                del channel.stamps[:]
                durations = spans[:, 1] - spans[:, 0]
                channel.exchanges += len(spans)
                self.seconds += float(durations.sum())
                bins = np.ceil(np.log(durations.clip(SHORTEST, DURATION_BINS[-1]) / SHORTEST) / np.log(BIN_RATIO))
                self.durations += np.bincount(bins.astype(int), minlength=len(self.durations))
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
        for _, neighbours in self.layers.each:
            if neighbours:
                neighbours.release()
