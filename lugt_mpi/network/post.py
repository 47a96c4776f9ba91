"""Messages between neighbouring ranks that neither side waits for."""

from collections.abc import Iterator

import numpy as np
from mpi4py import MPI

from lugt_mpi.base.arrays import Array
from lugt_mpi.network.waiting import Waiter

WINDOW = 4  # messages that a neighbour may have yet to take in. So many let a link with some delay stay busy
# That find nothing, before a rank believes it. MPICH takes in one message at each, which may be an acknowledgement.
# Open MPI takes in all, and on a crowded machine gives up the core at each poll that finds none.
QUIET_POLLS = 1 if MPI.get_vendor()[0] == "Open MPI" else 4


class MpiPost:
    """Sends are synchronous, and so end only once they are received: nothing can pile up inside MPI."""

    def __init__(self, comm: MPI.Intracomm, sources: list[int], destinations: list[int], width: int) -> None:
        self._comm, self._sources, self._destinations = comm, sources, destinations
        self._sending: list[list[MPI.Request]] = [[] for _ in destinations]  # each keeps its buffer alive
        self._buffers = np.empty((len(sources), width))
        self._receiving = [comm.Irecv(buffer, rank) for buffer, rank in zip(self._buffers, sources, strict=True)]

    def send(self, place: int, message: Array) -> bool:
        if has_room := len(self._sending[place]) < WINDOW or self._unreceived(place) < WINDOW:
            self._sending[place].append(self._comm.Issend(message.copy(), self._destinations[place]))
        return has_room

    def received(self) -> Iterator[tuple[int, Array]]:
        quiet, most = 0, WINDOW * len(self._sources)  # or quick neighbours could keep this rank here
        while most > 0 and quiet < QUIET_POLLS:
            places = MPI.Request.Testsome(self._receiving) or []
            quiet, most = 0 if places else quiet + 1, most - len(places)
            for place in places:
                message = self._buffers[place].copy()
                self._receiving[place] = self._comm.Irecv(self._buffers[place], self._sources[place])
                yield place, message

    def close(self, waiter: Waiter) -> None:
        """All ranks together. MPI wants every message received."""

        def all_received() -> bool:
            list(self.received())
            return not any(map(self._unreceived, range(len(self._sending))))

        waiter.wait(all_received, "its neighbours", asleep=True)
        everyones = self._comm.Ibarrier()
        waiter.wait(lambda: all_received() and everyones.Test(), "the other ranks", asleep=True)
        for request in self._receiving:
            request.Cancel()
        waiter.wait(lambda: MPI.Request.Testall(self._receiving), "its neighbours")
        self._comm.Free()

    def _unreceived(self, place: int) -> int:
        self._sending[place] = [request for request in self._sending[place] if not request.Test()]
        return len(self._sending[place])
