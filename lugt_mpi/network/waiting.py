"""Wait for other ranks without ever hanging."""

import os
import time
from collections.abc import Callable

from mpi4py import MPI

from lugt_mpi.base.errors import RankError
from lugt_mpi.base.units import show_seconds
from lugt_mpi.network.group import Errand

ALARM, ROLL_CALL, PRESENT = 1, 2, 3
LISTEN_EVERY = 0.05
ROLL_CALL_SECONDS = 3.0
LONGEST_NAP = 0.01
NAP_ON_AN_ERRAND = 0.002  # a reduction has several stages, and each moves on only when this rank looks
SUSPENDED_SECONDS = 2.0
POLLS = range(8)  # before giving up the core: MPICH takes in only one message in each

# MPI may still write to the buffers of a request that was given up, so they must outlive it.
_given_up: list[object] = []
give_up = _given_up.append


class Waiter:
    def __init__(self, comm: MPI.Intracomm, timeout: Callable[[], float]) -> None:
        self.yields = True  # a rank that spins on a shared core keeps the others from answering
        self.abandoned = False
        self.meanwhile: Callable[[], None] = lambda: None  # called now and then in a long wait
        self.errand: Errand | None = None
        self._timeout = timeout
        self._asked = self._alarmed = False
        self._control = self.duplicate(comm)

    @staticmethod
    def duplicate(comm: MPI.Intracomm) -> MPI.Intracomm:
        copy, request = comm.Idup()
        while not request.Test():
            os.sched_yield()
        return copy

    def wait(self, done: Callable[[], bool], awaited: str, asleep: bool = False) -> None:
        """Poll `done`. `asleep` suits long waits for set-up work: it frees the core, and costs a few ms."""
        began = listened = time.monotonic()
        try:
            while not (done() if self.errand else any(done() for _ in POLLS)):
                now = time.monotonic()
                if self.errand:
                    self._run(self.errand)
                elif asleep and now - began > 0.002:
                    time.sleep(min(LONGEST_NAP, (now - began) / 4))
                elif self.yields:
                    os.sched_yield()
                if now - listened > LISTEN_EVERY:
                    # A long gap means that this rank itself was suspended, which is nobody else's fault.
                    if (gap := now - listened) > SUSPENDED_SECONDS:
                        began += gap - SUSPENDED_SECONDS * bool(self.errand)  # or long errands would stop the count
                    listened = now
                    self._listen(now - began, awaited)
        except BaseException:
            self.abandoned = True
            _given_up.append(done)
            raise

    def raise_alarm(self, message: str) -> None:
        if not self._alarmed:
            self.abandoned = self._alarmed = True
            self._tell_all(message if len(message) < 4000 else f"{message[:500]}\n...\n{message[-3000:]}", ALARM)

    def hear_alarms(self) -> None:
        """Outside a wait."""
        try:
            self._callers()
        except RankError:
            self.abandoned = True
            raise

    def all_arrive(self, seconds: float) -> bool:
        request, deadline = self._control.Ibarrier(), time.monotonic() + seconds
        while not (arrived := request.Test()) and time.monotonic() < deadline:
            time.sleep(0.001)
        return arrived

    def free(self) -> None:
        self._control.Free()

    def _run(self, errand: Errand) -> None:
        began = time.perf_counter()
        if idle := errand.attend():
            time.sleep(min(idle, NAP_ON_AN_ERRAND))
        elif self.yields:
            os.sched_yield()
        errand.seconds += time.perf_counter() - began

    def _listen(self, waited: float, awaited: str) -> None:
        self._callers()
        self.meanwhile()
        # Rank 0 goes first, and whoever has answered a roll call leaves the verdict to its caller.
        grace = 2 * ROLL_CALL_SECONDS if self._asked else min(self._control.rank, 1)
        if waited > self._timeout() + grace:
            silent = self._roll_call()
            culprit = f"No answer from {ranks_named(silent)}" if silent else "Every rank is waiting"
            verdict = (
                f"rank {self._control.rank} waited {show_seconds(waited)} for {awaited}. {culprit}. "
                "If one step can take that long, raise --timeout"
            )
            self.raise_alarm(verdict)
            raise RankError(verdict)

    def _roll_call(self) -> list[int]:
        """The ranks that are not in a wait of their own: those for which everyone is really waiting."""
        silent = set(range(self._control.size)) - {self._control.rank}
        self._tell_all(None, ROLL_CALL)
        deadline = time.monotonic() + ROLL_CALL_SECONDS
        while time.monotonic() < deadline:
            time.sleep(LISTEN_EVERY)
            silent -= self._callers()
        return sorted(silent)

    def _callers(self) -> set[int]:
        """The ranks that have sent word. An alarm is raised and a roll call is answered on the way."""
        status, callers = MPI.Status(), set()
        while arrived := self._control.improbe(status=status):
            message = arrived.recv()
            callers.add(status.source)
            if status.tag == ALARM:
                self._alarmed = True
                raise RankError(message)
            if status.tag == ROLL_CALL:
                self._asked = True
                _given_up.append(self._control.isend(None, status.source, PRESENT))
        return callers

    def _tell_all(self, message: str | None, tag: int) -> None:
        others = (rank for rank in range(self._control.size) if rank != self._control.rank)
        requests = [self._control.isend(message, rank, tag) for rank in others]
        _given_up.append(requests)
        deadline = time.monotonic() + 0.5
        while not MPI.Request.Testall(requests) and time.monotonic() < deadline:
            time.sleep(0.001)


def ranks_named(ranks: list[int]) -> str:
    more = f" and {len(ranks) - 12} more" if len(ranks) > 12 else ""
    return f"rank{'s' * (len(ranks) != 1)} {', '.join(map(str, ranks[:12]))}{more}"
