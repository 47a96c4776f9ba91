"""Exchanges with the neighbouring ranks, on a distributed-graph communicator."""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from mpi4py import MPI

from lugt_mpi.base.arrays import Array
from lugt_mpi.network.group import Direct, Transfer
from lugt_mpi.network.waiting import POLLS, Waiter, ranks_named

QUICK_TURNS = range(50)  # most exchanges end within these, which read no clock


class MpiNeighbours:
    def __init__(
        self,
        graph: MPI.Distgraphcomm,
        sources: dict[int, int],
        destinations: dict[int, int],
        one_agent_each: bool,
        waiter: Waiter,
    ) -> None:
        self._graph, self._waiter, self._one_agent_each = graph, waiter, one_agent_each
        self._rows_in, self._rows_out = list(sources.values()), list(destinations.values())
        self._awaited = f"its neighbours ({ranks_named(list(sources))})"
        self._requests: list[MPI.Prequest] = []
        self._persistent: dict[Transfer, tuple[MPI.Prequest, Array]] = {}  # each with its packing
        self._polls = len(POLLS) // 2 + len(sources) + len(destinations)

    def allgather(self, own: Array, received: Array) -> Transfer:
        buffers = [own, own.size, own.dtype.char], [received, own.size, own.dtype.char]
        return self._plan(self._graph.Neighbor_allgather_init, self._graph.Ineighbor_allgather, buffers)

    def transfer(self, own: Array, received: Array, outgoing: Array) -> Transfer:
        """One agent sends the same row to all its neighbours. A block sends each the rows that it needs."""
        if self._one_agent_each:
            return self.allgather(own, received)
        width = own.shape[1]
        outbox = np.empty((len(outgoing), width), own.dtype)
        buffers = (
            [outbox, [rows * width for rows in self._rows_out], own.dtype.char],
            [received, [rows * width for rows in self._rows_in], own.dtype.char],
        )
        send = self._plan(self._graph.Neighbor_alltoallv_init, self._graph.Ineighbor_alltoallv, buffers)

        def pack_and_send() -> None:
            own.take(outgoing, 0, outbox, "clip")
            send()

        if send in self._persistent:
            size = width * own.itemsize
            rows = outbox.ctypes.data + size * np.arange(len(outgoing)), own.ctypes.data + size * outgoing
            self._persistent[pack_and_send] = (
                self._persistent[send][0],
                np.column_stack(np.broadcast_arrays(*rows, size)),
            )
        return pack_and_send

    def direct(self, transfer: Transfer) -> Direct | None:
        if transfer not in self._persistent:
            return None
        request, packing = self._persistent[transfer]
        library = ctypes.CDLL(MPI.__file__)  # finds the symbols of the MPI that mpi4py is linked to
        functions = library.MPI_Start, library.MPI_Test, library.sched_yield
        start, test, give_way = (ctypes.cast(each, ctypes.c_void_p).value or 0 for each in functions)
        wait = partial(self._waiter.wait, request.Test, self._awaited)
        return Direct(
            start,
            test,
            MPI._addressof(request),
            give_way * self._waiter.yields,
            self._polls,
            len(QUICK_TURNS),
            packing,
            wait,
        )

    def release(self) -> None:
        self._persistent.clear()
        while self._requests and not self._waiter.abandoned:
            self._requests.pop().Free()

    def _plan(
        self, persistent: Callable[..., MPI.Prequest], once: Callable[..., MPI.Request], buffers: Sequence[object]
    ) -> Transfer:
        begin: Callable[[], MPI.Request | None]
        try:
            planned = persistent(*buffers)
        except NotImplementedError:  # before MPI 4
            begin, planned = partial(once, *buffers), MPI.Prequest()
        else:
            begin = planned.Start
            self._requests.append(planned)
        wait, awaited, give_way = self._waiter.wait, self._awaited, os.sched_yield
        yields, polls = self._waiter.yields, range(self._polls)

        def transfer() -> None:
            done = (begin() or planned).Test
            for _ in QUICK_TURNS:
                for _ in polls:
                    if done():
                        return
                if yields:
                    give_way()
            wait(done, awaited)

        if planned:
            self._persistent[transfer] = planned, np.empty((0, 3), np.int64)
        return transfer
