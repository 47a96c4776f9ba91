"""Requests to stop: signals and the wall-time limit. They only set a flag, on which the ranks then agree."""

import signal
import time
from types import FrameType


class Interrupts:
    def __init__(self) -> None:
        self.started = time.monotonic()
        self.signalled = False

    def listen(self) -> None:
        for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._note)

    def stop_listening(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)

    def requested(self, max_time: float | None) -> bool:
        return self.signalled or (max_time is not None and time.monotonic() - self.started >= max_time)

    def _note(self, number: int, _frame: FrameType | None) -> None:
        self.signalled = True
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)  # a second Ctrl-C does not wait for the checkpoint
