"""Make a fast link behave like a slow one, with no privileges."""

import os
import time

import numpy as np

from lugt_mpi.network.group import Neighbours, Transfer

OVERSLEEP = 2e-4  # what the kernel may add to a sleep; this last stretch is polled instead


class SlowLinks:
    """A link from each neighbour, which carries one message at a time and then delays it.

    The links work side by side, so an exchange ends when the last of its messages has arrived.
    """

    def __init__(self, latency: float, bandwidth: float | None, neighbours: Neighbours | None, sources: int) -> None:
        """`neighbours` share this rank's clock and say when they sent. Without, they count as sending with it."""
        self._latency, self._seconds_per_byte = latency, 8 / bandwidth if bandwidth else 0.0
        self._own_start = np.zeros(1)
        self._starts = np.zeros(sources) if neighbours else self._own_start
        self._tell_start = neighbours.allgather(self._own_start, self._starts) if neighbours else None
        self._busy_until = np.zeros(sources)

    def slow_down(self, transfer: Transfer | None, message_bytes: list[int]) -> Transfer:
        on_the_link = self._seconds_per_byte * np.array(message_bytes)

        def delayed() -> None:
            self._own_start[0] = time.monotonic()
            if transfer:
                transfer()
            if self._tell_start:
                self._tell_start()
            self._busy_until = np.maximum(self._busy_until, self._starts) + on_the_link
            arrival = self._busy_until.max(initial=0) + self._latency
            if (early := arrival - time.monotonic() - OVERSLEEP) > 0:
                time.sleep(early)
            while time.monotonic() < arrival:
                os.sched_yield()

        return delayed
