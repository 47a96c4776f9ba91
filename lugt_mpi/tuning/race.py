"""One race: candidates run side by side in the same messages, lap after lap, and the losers drop out."""

import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.algorithm import Recipe
from lugt_mpi.engine.asynchronous.ordered import OrderedStepper
from lugt_mpi.engine.compiled.switch import Jit, SwitchingStepper
from lugt_mpi.engine.figures import Figures
from lugt_mpi.engine.loop import Engine, Requests, Snapshot
from lugt_mpi.engine.monitor import Minimiser, Monitor
from lugt_mpi.engine.stepper import ArrayStepper
from lugt_mpi.engine.stopping import Status, Tolerance, Verdict
from lugt_mpi.engine.system import System
from lugt_mpi.network.wires import Wires
from lugt_mpi.tuning.pooled import require_no_fault
from lugt_mpi.tuning.rules import NEVER, Curves, Rules, Standing

WORTH_NARROWING = 0.8  # the share of the candidates that stay; with more, new channels cost more than they save


class SearchInterrupted(Exception):
    pass


class Track(NamedTuple):
    """Where candidates race: on the problem, or on its model."""

    system: System
    recipe: Recipe
    names: tuple[str, ...]  # of a candidate's values
    tolerance: Tolerance
    minimiser: Minimiser | None
    jit: Jit
    record_every: int = 1  # under rules with no records for each doubling


@dataclass
class Outcome:
    winner: Standing
    lowest_left: bool  # no smaller candidate stayed to the end
    candidates: int
    rounds: int
    exchanges: int
    seconds: float


@dataclass
class RaceNotes:
    """Of a race that is under way."""

    candidates: list[list[float]]
    lap: int  # the round with which this lap ends
    curves: Curves = field(default_factory=Curves)
    seconds: float = 0.0


@dataclass
class SearchNotes:
    """What a checkpoint keeps of a search."""

    finished: list[Outcome] = field(default_factory=list)
    current: RaceNotes | None = None
    in_vain: list[Outcome] = field(default_factory=list)  # on a miniature, whose winner could not be trusted

    @property
    def largest_stable(self) -> float:
        return max(race.winner.largest_stable for race in self.finished)


class SearchHost(Protocol):
    """The job that a search is a part of."""

    search: SearchNotes

    def requests_of_search(self, seconds_left: float) -> Requests: ...
    def save_race(self, system: System, engine: Engine) -> None: ...
    def restore_race(self, system: System, engine: Engine) -> None: ...


class Race:
    def __init__(self, track: Track, rules: Rules, candidates: Array, host: SearchHost) -> None:
        self._track, self._rules, self._host, self._entered = track, rules, host, len(candidates)
        resumed = host.search.current
        self._notes = host.search.current = resumed or RaceNotes(candidates.tolist(), rules.next_lap(0))
        self._began = time.perf_counter() - self._notes.seconds
        self._engine = self._new_engine()
        if resumed:
            host.restore_race(track.system, self._engine)

    def run(self) -> Outcome:
        notes, group = self._notes, self._track.system.group
        try:
            while True:
                if self._engine.run(notes.lap, self) is Status.INTERRUPTED:
                    raise SearchInterrupted
                require_no_fault(group, self._track.system.objective)
                leader, kept = group.from_root(lambda: self._rules.judge(notes.curves, np.array(notes.candidates)))
                if not kept or notes.lap >= self._rules.horizon:
                    break
                if len(kept) <= WORTH_NARROWING * len(notes.candidates):
                    self._narrow(kept)
                notes.lap = self._rules.next_lap(notes.lap)
        finally:
            self._engine.wires.close()
        self._host.search.current = None
        lowest_left, exchanges = leader.values[0] == notes.candidates[0][0], self._engine.stepper.tally.exchanges
        return Outcome(leader, lowest_left, self._entered, notes.lap, exchanges, time.perf_counter() - self._began)

    def review(self, figures: Figures | None) -> Verdict:
        if figures:
            tolerance, curves = self._track.tolerance, self._notes.curves
            errors = tolerance.errors(figures) / tolerance.tol
            if figures.deviation is not None:
                errors = np.maximum(errors, figures.deviation**2)
            apart, diverged = figures.consensus_error / (figures.mean_norm + 1e-300), tolerance.diverged(figures)
            curves.rounds += figures.work.round.tolist()
            for curve, values in ((curves.error, errors), (curves.objective, figures.objective), (curves.apart, apart)):
                curve.extend(np.where(diverged, NEVER, np.minimum(values, NEVER)).tolist())
        return Verdict()

    def requests(self, rounds_done: int) -> Requests:
        pace = (time.perf_counter() - self._began) / max(1, rounds_done)
        return self._host.requests_of_search(pace * (self._rules.horizon + self._rules.rounds_after - rounds_done))

    def save(self, engine: Engine) -> None:
        self._notes.seconds = time.perf_counter() - self._began
        self._host.save_race(self._track.system, engine)

    def _new_engine(self) -> Engine:
        """On links that are not slowed down."""
        system, recipe, names, _, minimiser, jit, record_every = self._track
        columns = np.array(self._notes.candidates, system.objective.start.dtype).T[:, :, None]
        algorithm = recipe.algorithm(system, dict(zip(names, columns, strict=True)))
        wires = Wires(system.group, system.layers)
        stepper = (
            OrderedStepper(system, algorithm, recipe.order, wires)
            if recipe.order
            else SwitchingStepper(ArrayStepper(system, algorithm, wires), jit)
        )
        schedule = replace(
            recipe.schedule(system),
            record_every=record_every,
            last_round=self._rules.horizon,
            records_per_doubling=self._rules.records_per_doubling,
        )
        return Engine(system.group, stepper, schedule, Monitor(system, algorithm.points, minimiser))

    def _narrow(self, kept: list[int]) -> None:
        notes, wide = self._notes, self._engine.snapshot()
        count = len(notes.candidates)
        notes.candidates, notes.curves = [notes.candidates[index] for index in kept], notes.curves.of(kept)
        self._engine.wires.close()
        self._engine = self._new_engine()
        arrays = {name: _of_candidates(array, count, kept) for name, array in wide.arrays.items()}
        self._engine.restore(Snapshot(wide.position, wide.counts, arrays, None))


def _of_candidates(array: Array, count: int, kept: list[int]) -> Array:
    """They lie along the second axis of what agents hold, and along the first of a column such as the step."""
    if array.ndim > 1 and array.shape[1] == count:
        return array[:, kept]
    return array[kept] if array.shape == (count, 1) else array
