"""The one loop: it plays the schedule, keeps the clocks, and stops when the ranks agree to."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.clock import Clock
from lugt_mpi.engine.figures import MARK_WIDTH, Figures, Work
from lugt_mpi.engine.monitor import Monitor
from lugt_mpi.engine.schedule import Schedule
from lugt_mpi.engine.stepper import Stepper
from lugt_mpi.engine.stopping import Status, Verdict
from lugt_mpi.network import Group
from lugt_mpi.network.wires import TIMELINE_EXCHANGES

SLICE_SECONDS = 1.0  # how long the ranks may go without agreeing on whether to stop
FIRST_BLOCK = 4  # rounds; the shortest runs are about this long
FORECAST_REACH = 8  # times the rounds so far: an early forecast is trusted no further
SHORTEST_BLOCK = 1 / 64  # of the rounds so far, or a forecast that keeps falling short would measure every round alone


class Requests(NamedTuple):
    stop: bool
    save: bool


class Supervisor(Protocol):
    """All ranks call each of these together."""

    def review(self, figures: Figures | None) -> Verdict:
        """After each block. Rank 0 has its figures, and gives the verdict."""

    def requests(self, rounds_done: int) -> Requests:
        """After each slice."""

    def save(self, engine: Engine) -> None: ...


@dataclass
class Position:
    """Where the loop is."""

    capacity: int  # of a block, in records. Kept, so that blocks end where they would have on other ranks
    rounds_left: float | None = None  # as last forecast
    round: int = 0
    block_start: int = -1  # the first block is round 0 alone
    block_end: int = 0
    seconds: float = 0.0  # of the method itself, without the monitor
    marks: list[list[float]] = field(default_factory=list)  # of the open block's records


class Snapshot(NamedTuple):
    """All that an engine needs to go on from where another was."""

    position: Position
    counts: tuple[float, ...]
    arrays: dict[str, Array]
    pending: Array | None  # the open block's records so far, with the agents first


class Engine:
    """Rounds run in blocks, each of which the monitor measures at once.

    Where blocks end depends only on the figures, never on the clock, so a run can be repeated bit for bit.
    A slow block is played in slices, between which the ranks can stop or save.
    """

    def __init__(
        self,
        group: Group,
        stepper: Stepper,
        schedule: Schedule,
        monitor: Monitor,
        expected_rounds: float = 0,
        clock: Clock | None = None,
    ) -> None:
        self.group, self.stepper, self.wires = group, stepper, stepper.wires
        self.schedule, self._monitor, self._expected_rounds = schedule, monitor, expected_rounds
        self.clock, self.position = clock, Position(monitor.capacity)
        self.method_seconds = self.monitor_seconds = 0.0
        self.monitor_spans: list[list[float]] = []
        self.onlooker: Callable[[Array, int], None] | None = None  # sees the records of x as each round ends
        self._block = monitor.blank_block(1)
        self._marks: list[Array] = []
        self._slice_rounds = 1

        group.barrier()
        self.began = time.perf_counter()
        with np.errstate(all="ignore"):
            (clock or stepper).begin()
        self._count_method_time(self.began)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.wires.close()

    def run(self, last_round: int, supervisor: Supervisor) -> Status:
        with np.errstate(all="ignore"):  # divergence is a result here, not a warning
            status = Status.RUNNING
            while status is Status.RUNNING:
                if self.position.block_start == self.position.round:
                    if self.position.round >= last_round:
                        return Status.MAX_ROUNDS
                    self._open_block(last_round)
                status = self._slice(supervisor)
            return status

    def snapshot(self) -> Snapshot:
        self.position.marks = [mark for marks in self._marks for mark in marks.tolist()]
        pending = self._block[:, :, : len(self.position.marks)].swapaxes(0, 1)
        return Snapshot(self.position, self.stepper.tally.counts(), self.stepper.arrays(), pending)

    def restore(self, snapshot: Snapshot) -> None:
        self.wires.forget()  # what `init` sent and took was counted when the run began
        self.method_seconds = 0.0
        self.position = position = snapshot.position
        self.stepper.restore(snapshot.arrays)
        self.stepper.tally.reset(snapshot.counts)
        if self.clock:
            self.clock.restore(snapshot.arrays, position.seconds)
        self._marks = [np.array(position.marks).reshape(-1, MARK_WIDTH)]
        self._block = self._monitor.blank_block(len(self._records_until(position.block_end)))
        if (pending := snapshot.pending) is not None:  # format 1 lacks the gradients that the monitor borrows
            self._block[: pending.shape[1], :, : len(position.marks)] = pending.swapaxes(0, 1)

    def _open_block(self, last_round: int) -> None:
        """Blocks grow with the run, but end where the tolerance is expected, so few rounds are wasted."""
        at = self.position
        forecast, reach = math.inf if at.rounds_left is None else at.rounds_left, FORECAST_REACH * at.round
        growth = max(FIRST_BLOCK, at.round // 2, min(reach, self._expected_rounds / 2))
        wanted = min(growth, max(forecast, SHORTEST_BLOCK * at.round))
        at.block_end = min(last_round, self.schedule.block_end(at.round, wanted, at.capacity))
        self._block = self._monitor.blank_block(len(self._records_until(at.block_end)))

        ahead = max(self._expected_rounds - at.round, min(forecast, reach))
        self.stepper.look_ahead(at.round, min(ahead, (self.schedule.last_round or math.inf) - at.round))

    def _slice(self, supervisor: Supervisor) -> Status:
        if self.clock:
            self.clock.look_ahead()
        at, began = self.position, time.perf_counter()
        rounds = min(at.block_end - at.round, 1 if self.onlooker else self._slice_rounds)
        marks = self._play(self.schedule.moves(at.round, at.round + rounds), rounds, began)
        self._marks.append(marks)
        at.round += rounds
        played = self._count_method_time(began)

        self.wires.settle()
        if self.onlooker and len(marks):
            self.onlooker(self._block[0, :, self._rows() - len(marks) : self._rows(), 0], at.round)
        closes = at.round == at.block_end
        verdict = self._close_block(supervisor) if closes else Verdict()
        own_verdict = verdict if self.group.is_root else (0, 0)
        vote = np.array([*own_verdict, *supervisor.requests(at.round), (played - began) / max(1, rounds)], dtype=float)
        self.group.maximum(vote)
        status, rounds_left, stop, save, seconds_per_round = vote.tolist()
        if closes:
            at.rounds_left = rounds_left if math.isfinite(rounds_left) else None
        if rounds:
            self._slice_rounds = max(1, int(SLICE_SECONDS / max(seconds_per_round, 1e-9)))
        self._count_monitor_time(played)

        if status or not (stop or save):
            return Status(int(status))
        supervisor.save(self)
        if stop and self._rows():
            self._close_block(supervisor)  # after the save: a resume measures this block again, whole
        return Status.INTERRUPTED if stop else Status.RUNNING

    def _play(self, moves: Array, rounds: int, began: float) -> Array:
        """The moves of so many rounds. Returns their marks, with the seconds since the run began."""
        seconds = self.position.seconds
        if self.clock:
            return self.clock.play(moves, self._block, self._rows(), seconds + time.perf_counter() - began)
        marks = self.stepper.play(moves, self._block, self._rows())
        marks[:, -1] += seconds
        return marks

    def _close_block(self, supervisor: Supervisor) -> Verdict:
        at, marks = self.position, np.concatenate(self._marks)
        work = Work.of(self._records_until(at.round), marks, self.stepper.tally.passes_per_gradient)
        figures = self._monitor.measure(self._block[:, :, : len(marks)], work)
        at.block_start, at.marks, self._marks = at.round, [], []
        return supervisor.review(figures)

    def _rows(self) -> int:
        return sum(map(len, self._marks))

    def _records_until(self, end: int) -> Array:
        return self.schedule.recorded_rounds(self.position.block_start, end)

    def _count_method_time(self, began: float) -> float:
        now = time.perf_counter()
        self.method_seconds += now - began
        self.position.seconds += now - began
        return now

    def _count_monitor_time(self, began: float) -> None:
        now = time.perf_counter()
        self.monitor_seconds += now - began
        if len(self.monitor_spans) < TIMELINE_EXCHANGES:
            self.monitor_spans.append([began, now])
