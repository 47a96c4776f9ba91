"""Ranks that work apart for hours cannot time each other's work. Each listens for the next one's pulse instead."""

import time

from mpi4py import MPI

from lugt_mpi.base.errors import RankError
from lugt_mpi.base.units import show_seconds
from lugt_mpi.network.waiting import LISTEN_EVERY, SUSPENDED_SECONDS, Waiter

BEAT, LAST_BEAT = 1, 2
BEATS_PER_TIMEOUT = 10
NAP = 0.005


class Pulse:
    def __init__(self, comm: MPI.Intracomm, waiter: Waiter, timeout: float) -> None:
        self._comm, self._waiter, self._timeout = waiter.duplicate(comm), waiter, timeout
        self._listener, self._watched = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
        self._attended = self._sent = self._heard = time.monotonic()
        self._sending: list[MPI.Request] = []
        self._has_ended = False  # the watched rank's

    def attend(self) -> None:
        """Show that this rank is alive, and raise RankError if another has failed. Cheap enough to call often."""
        if (now := time.monotonic()) - self._attended < LISTEN_EVERY:
            return
        self._attended = now
        self._waiter.hear_alarms()
        self._receive()
        if now - self._sent > self._timeout / BEATS_PER_TIMEOUT:
            self._send(BEAT)

    def wait_for_all(self) -> None:
        """For as long as the others are at work."""
        arrival = self._comm.Ibarrier()
        self._heard = awake = time.monotonic()
        while not arrival.Test():
            time.sleep(NAP)
            self.attend()
            before, awake = awake, time.monotonic()
            if awake - before > SUSPENDED_SECONDS:
                self._heard = awake
            if awake - self._heard > self._timeout * (1 + 1 / BEATS_PER_TIMEOUT):
                raise RankError(
                    f"no answer from rank {self._watched} for {show_seconds(awake - self._heard)}. "
                    "If one step can take that long, raise --timeout"
                )
        self._send(LAST_BEAT)  # MPI wants every message received
        self._waiter.wait(lambda: self._receive() and MPI.Request.Testall(self._sending), "the other ranks")
        self._comm.Free()

    def _send(self, tag: int) -> None:
        self._sending = [request for request in self._sending if not request.Test()]
        self._sending.append(self._comm.Isend(b"", self._listener, tag))
        self._sent = time.monotonic()

    def _receive(self) -> bool:
        status = MPI.Status()
        while message := self._comm.Improbe(self._watched, status=status):
            message.Recv(bytearray())
            self._heard, self._has_ended = time.monotonic(), status.tag == LAST_BEAT
        return self._has_ended
