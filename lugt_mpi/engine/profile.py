"""What each move of a method does, as a clock sees it: work, and exchanges of so many bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.schedule import COMMUNICATE, LOCAL, RECORD
from lugt_mpi.engine.stepper import ArrayStepper
from lugt_mpi.methods import Communicates
from lugt_mpi.network.timetable import READING, Attendance, Legs, Message

NO_RECORDS = np.empty((0, 0, 0))
WORK_DIGITS = 6  # equal work must come out equal, though it is a difference of two growing sums


class Log:
    """The exchanges that a NumPy stepper makes, as it makes them."""

    def __init__(self, arrays: ArrayStepper) -> None:
        self.messages: list[Message] = []
        self.work: list[float] = []  # the tally's, at each exchange
        self.kinds: list[int] = []
        self._tally, self._wires, self._kind_of = arrays.tally, arrays.wires, dict[Message, int]()

    @contextmanager
    def listening(self) -> Iterator[None]:
        self.work.clear()
        self.kinds.clear()
        self._wires.listener = self.note
        try:
            yield
        finally:
            self._wires.listener = None

    def note(self, message: Message) -> None:
        if (kind := self._kind_of.get(message)) is None:
            kind = self._kind_of[message] = len(self.messages)
            self.messages.append(message)
        self.work.append(self._tally.work)
        self.kinds.append(kind)


class Stretch(NamedTuple):
    """Some moves. Work is in ordinary gradients, and counts from the same point throughout."""

    at_exchanges: Array  # the work done by each exchange
    kinds: Array  # of their messages
    at_readings: Array
    readings_after: Array  # how many exchanges come before each reading

    def legs(self, messages: list[Message], before: float = 0.0) -> Legs:
        """`before` is the work done by the last exchange before these."""
        marks = np.concatenate([[before], self.at_exchanges])
        readings = self.readings_after + np.arange(len(self.readings_after))
        work, kinds = np.empty(len(self.kinds) + len(readings)), np.zeros(len(self.kinds) + len(readings), np.int64)
        work[readings], kinds[readings] = self.at_readings - marks[self.readings_after], READING
        (exchanges,) = np.nonzero(kinds != READING)
        work[exchanges], kinds[exchanges] = marks[1:] - marks[:-1], self.kinds
        return Legs(work.round(WORK_DIGITS), kinds, messages)


class Profile(NamedTuple):
    """Of a method whose moves of one kind all do the same. After those of the schedule comes one for `init`."""

    work: Array  # of each move
    starts: Array  # the exchanges of move k lie between starts[k] and starts[k + 1]
    at_exchanges: Array  # the work done by each, within its move
    kinds: Array
    messages: list[Message]
    attendance: Attendance | None

    def stretch(self, moves: Array, done: float = 0.0) -> Stretch:
        """`done` is the work before the moves. Only local ones come several at a time."""
        move, times = moves.T
        work, counts = self.work[move] * times, np.diff(self.starts)[move]
        ends, exchanges = done + np.cumsum(work), np.cumsum(counts)
        places = np.arange(counts.sum()) + np.repeat(self.starts[move] - (exchanges - counts), counts)
        at_exchanges = np.repeat(ends - work, counts) + self.at_exchanges[places]
        return Stretch(at_exchanges, self.kinds[places], ends[move == RECORD], exchanges[move == RECORD])

    def from_start(self, moves: Array) -> Legs:
        return self.stretch(np.vstack([[len(self.work) - 1, 1], moves])).legs(self.messages)


def profile_of(arrays: ArrayStepper, log: Log | None = None) -> Profile:
    """All ranks play each move once. The stepper must begin again afterwards."""
    log, method, tally = log or Log(arrays), arrays.algorithm.method, arrays.tally
    init = COMMUNICATE + len(arrays.system.layers.phases)
    work, seen = np.zeros(init + 1), {}
    takes_local_steps = method.local_steps > 1 or method.starts_silent
    with np.errstate(all="ignore"):
        for move in (init, *range(COMMUNICATE, init), *[LOCAL] * takes_local_steps):
            before = 0.0 if move == init else tally.work
            with log.listening():
                arrays.begin() if move == init else arrays.play(np.array([[move, 1]]), NO_RECORDS, 0)
            work[move] = tally.work - before
            seen[move] = [(done - before, kind) for done, kind in zip(log.work, log.kinds, strict=True)]
    arrays.state = None
    arrays.wires.forget()
    each = [seen.get(move, []) for move in range(init + 1)]
    at_exchanges, kinds = np.array([pair for pairs in each for pair in pairs]).reshape(-1, 2).T
    attendance, faults = None, arrays.algorithm.faults
    if faults and faults.absent and each[COMMUNICATE]:
        works_last = method.communicates is Communicates.FIRST or not each[COMMUNICATE][0][0]
        attendance = Attendance(
            faults.absences(arrays.system.seed), len(each[init]), len(each[COMMUNICATE]), works_last
        )
    return Profile(
        work, np.cumsum([0, *map(len, each)]), at_exchanges, kinds.astype(np.int64), log.messages, attendance
    )
