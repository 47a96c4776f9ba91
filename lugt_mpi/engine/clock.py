"""The clock of a run on a described network. It follows the steppers from outside, and never touches the iterates."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.compiled.switch import SwitchingStepper
from lugt_mpi.engine.figures import MARK_WIDTH, Work
from lugt_mpi.engine.outlook import Outlook
from lugt_mpi.engine.profile import WORK_DIGITS, Log, Stretch, profile_of
from lugt_mpi.engine.schedule import Schedule
from lugt_mpi.engine.step_times import measure_steps
from lugt_mpi.engine.stepper import ArrayStepper
from lugt_mpi.graphs.links import Scenario
from lugt_mpi.network.emulation import Emulation
from lugt_mpi.network.timetable import READING, TICKS, Exchanged, Legs, Message, Timetable
lazy from lugt_mpi.engine.compiled.timetable import Player

STATE, STEPS, COUNTS = "clock_state", "clock_steps", "clock_counts"


@dataclass(frozen=True)
class ClockOptions:
    scenario: Scenario
    waits: bool  # else it is simulated
    traced_exchanges: int = 0  # the first so many are kept, for a timeline


class Clock:
    """Every rank works out the times of all the agents, so it needs no messages."""

    def __init__(self, options: ClockOptions, arrays: ArrayStepper, stepper: SwitchingStepper, schedule: Schedule):
        self.scenario, self.waits, self._traced = options.scenario, options.waits, options.traced_exchanges
        self._arrays, self._stepper, self._log = arrays, stepper, Log(arrays)
        self.outlook = Outlook(profile_of(arrays, self._log), schedule)
        self.trace: list[Exchanged] = []
        self.seconds = 0.0  # until the last agent has done all that was played
        self._worked = 0.0  # by the last exchange
        self._timed_compiled = False
        self.step_seconds = self._step_seconds()
        self.timetable = Timetable(
            self.scenario, self.step_seconds, arrays.system.seed, self.outlook.profile.attendance
        )
        self._play_legs: Callable[[Timetable, Legs], Array] = Timetable.play

    def begin(self) -> None:
        with self._log.listening(), self._waiting(0.0, None):
            self._stepper.begin()
            self._advance(self._logged(np.empty((0, MARK_WIDTH)), 0))

    def look_ahead(self) -> None:
        """Before each slice, and off the real clock: the steps may have been compiled since the last."""
        if self._stepper.compiled_from is None or self._play_legs is not Timetable.play:
            return
        self._play_legs = Player(self.timetable, self._log.messages)
        if not self._timed_compiled and self.scenario.gradient_seconds is None:
            self.timetable.work(self.pending)
            self._worked, self._timed_compiled = self._work_done(), True
            self._set_steps(self._step_seconds())

    def play(self, moves: Array, block: Array, row: int, elapsed: float) -> Array:
        """As a stepper does, but the marks have the seconds since the run began, which are really `elapsed` by now."""
        exchanges, foreseen = self._stepper.tally.exchanges, None
        if self._stepper.compiled_from is not None:
            foreseen = self.outlook.profile.stretch(moves, self._work_done())
        with nullcontext() if foreseen else self._log.listening(), self._waiting(elapsed, foreseen):
            marks = self._stepper.play(moves, block, row)
            seconds = self._advance(foreseen or self._logged(marks, exchanges))
        marks[:, -1] = np.maximum(seconds, marks[:, -1] + elapsed) if self.waits else seconds
        return marks

    @property
    def pending(self) -> float:
        """The work since the last exchange."""
        return float(np.round(self._work_done() - self._worked, WORK_DIGITS))

    def link_seconds(self, message: Message) -> float:
        """The longest that this message takes to reach one of this rank's agents, if it has not to queue."""
        passage, own = self.timetable.passage(message), self._arrays.system.own
        ticks = np.maximum(passage.on_link, passage.on_uplink[passage.senders]) + passage.latency
        return float(ticks[slice(*passage.receivers.searchsorted([own.start, own.stop]))].max(initial=0) / TICKS)

    def arrays(self) -> dict[str, Array]:
        counts = np.array([self.timetable.exchanges, self._worked, self._timed_compiled], dtype=float)
        return {STATE: self.timetable.state, STEPS: self.step_seconds, COUNTS: counts}

    def restore(self, arrays: dict[str, Array], elapsed: float) -> None:
        """After the stepper. A checkpoint of format 1 has no clock, so all agents go on from `elapsed`."""
        self.trace.clear()
        if STATE in arrays:
            self._set_steps(arrays[STEPS])
            exchanges, self._worked, timed_compiled = arrays[COUNTS].tolist()
            self.timetable.state[:], self.timetable.exchanges = arrays[STATE], int(exchanges)
            self._timed_compiled = bool(timed_compiled)
        else:
            self.timetable.state[:], self._worked = round(elapsed * TICKS), self._work_done()
        self.seconds = self.timetable.latest(self.pending) / TICKS

    def _step_seconds(self) -> Array:
        seconds = self.scenario.gradient_seconds
        if seconds is None:
            seconds = measure_steps(self._arrays, self.outlook.schedule, self._timed_compiled)
        return np.asarray(seconds * self.scenario.slowdown)

    def _set_steps(self, seconds: Array) -> None:
        self.step_seconds, self.timetable = seconds, self.timetable.copy(seconds)

    def _work_done(self) -> float:
        return self._stepper.tally.work

    def _logged(self, marks: Array, exchanges_before: int) -> Stretch:
        unit = self._stepper.tally.passes_per_gradient
        at_records, kinds = Work.of(marks[:, 0], marks, unit), np.array(self._log.kinds, dtype=np.int64)
        return Stretch(
            np.array(self._log.work), kinds, at_records.passes / unit, at_records.exchanges - exchanges_before
        )

    def _advance(self, stretch: Stretch) -> Array:
        """The seconds at each reading."""
        legs = stretch.legs(self._log.messages, self._worked)
        if room := self._traced - len(self.trace):
            first = legs.part(0, int(np.cumsum(legs.kinds != READING).searchsorted(room)) + 1)
            self.trace += self.timetable.copy(self.step_seconds).trace(first)
        ticks = self._play_legs(self.timetable, legs)
        if len(stretch.kinds):
            self._worked = float(stretch.at_exchanges[-1])
        self.seconds = self.timetable.latest(self.pending) / TICKS
        return ticks / TICKS

    @contextmanager
    def _waiting(self, elapsed: float, foreseen: Stretch | None) -> Iterator[None]:
        """On the real clock, hold each exchange back. Compiled steps keep no tally, so their work is foreseen."""
        if not self.waits:
            yield
            return
        wires, worked = self._stepper.wires, self._worked
        emulation = Emulation(self.timetable.copy(self.step_seconds), self._arrays.system.own, elapsed)
        work_by_exchange = iter(foreseen.at_exchanges.tolist()) if foreseen else iter(self._work_done, None)

        def before_exchange(message: Message) -> None:
            nonlocal worked
            earlier, worked = worked, next(work_by_exchange)
            if not foreseen:
                self._log.note(message)
            emulation.work(round(worked - earlier, WORK_DIGITS))

        wires.listener, wires.delay = before_exchange, emulation.exchange
        try:
            yield
        finally:
            wires.listener = wires.delay = None
        emulation.work(self.pending)
        wires.seconds += emulation.wait_for_all()
