"""Make a fast network behave like a slow one, with no privileges: wait for the timetable."""

import os
import time

from lugt_mpi.network.timetable import TICKS, Message, Timetable

OVERSLEEP = 2e-4  # what the kernel may add to a sleep; this last stretch is polled instead


class Emulation:
    """Holds a rank back until the last of its agents would have worked, or heard from its neighbours.

    Each wait is until a time since the run began, so a rank that was held up catches up, and no error adds up.
    """

    def __init__(self, timetable: Timetable, own: range, elapsed: float) -> None:
        """The run has taken `elapsed` seconds by now."""
        self._timetable, self._began = timetable, time.perf_counter() - elapsed
        self._own = timetable.times[own.start : own.stop]

    def work(self, gradients: float) -> None:
        self._timetable.work(gradients)
        self._wait_until(self._own.max())

    def exchange(self, message: Message) -> None:
        self._timetable.exchange(self._timetable.passage(message))
        self._wait_until(self._own.max())

    def wait_for_all(self) -> float:
        """Until the last agent of any rank is done. Returns how long that took."""
        return self._wait_until(self._timetable.times.max())

    def _wait_until(self, ticks: float) -> float:
        deadline = self._began + float(ticks) / TICKS
        early = max(0.0, deadline - time.perf_counter())
        if early > OVERSLEEP:
            time.sleep(early - OVERSLEEP)
        while time.perf_counter() < deadline:
            os.sched_yield()
        return early
