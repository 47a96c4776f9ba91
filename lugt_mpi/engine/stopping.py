"""When a run has converged, diverged or stalled, and how many rounds it has left."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.figures import Figures
from lugt_mpi.engine.monitor import CANCELLATION

TINY = 1e-300  # keeps a quotient or a logarithm finite
DIVERGED_GROWTH = 1e10  # of ‖∇f‖²; no run comes back from there
STALL_SPAN = 1.5  # progress is judged each time the number of rounds has grown by this factor
STALL_GAIN = 1e-3  # by which the logarithm of an error must fall in that time
LEAST_DESCENT = 1e-9  # of f, relative. While f falls, a rising gradient is only the way off a plateau
SWING_ERROR = 1e-8  # what is stuck above this swings; what is stuck below may be rounding, or a flat direction
SWING_GAIN = 0.2  # chaos moves the logarithm of an error this much by chance
SWING_RISES = 0.2  # the share of rounds in which f rises


class Status(IntEnum):
    RUNNING = 0
    CONVERGED = 1
    DIVERGED = 2
    STALLED = 3
    MAX_ROUNDS = 4
    INTERRUPTED = 5

    @property
    def label(self) -> str:
        return "max-rounds" if self in (Status.STALLED, Status.MAX_ROUNDS) else self.name.lower()


class Verdict(NamedTuple):
    status: Status = Status.RUNNING
    rounds_left: float = math.inf


class Tolerance(NamedTuple):
    """`tol`, and the start against which errors are measured."""

    tol: float
    stationarity: float  # ‖∇f(x⁰)‖², unless the start is a warm one, or all but stationary
    gradient_size: float  # the mean of ‖∇f_i(x⁰)‖²
    objective: float
    head_start: float = 1.0  # `stationarity` over ‖∇f(x⁰)‖²

    def errors(self, figures: Figures) -> Array:
        """What `tol` bounds: the larger of relative stationarity and relative consensus error."""
        return np.maximum(figures.stationarity / max(self.stationarity, TINY), disagreement(figures))

    def diverged(self, figures: Figures) -> Array:
        finite = np.isfinite(figures.objective + figures.stationarity + figures.consensus_error + figures.mean_norm)
        steep = figures.stationarity > DIVERGED_GROWTH * max(self.gradient_size, self.stationarity)
        diverged: Array = ~finite | (steep & (figures.objective > self.objective))  # not just leaving a plateau
        return diverged


def disagreement(figures: Figures) -> Array:
    relative: Array = figures.consensus_error / np.maximum(1, figures.mean_norm)
    return relative


@dataclass
class Milestone:
    """The lowest that each measure had been by some round."""

    round: int
    log_error: float
    objective: float
    log_deviation: float | None = None


@dataclass
class Trend:
    """What the stopping rule has seen so far. A checkpoint keeps it."""

    latest_round: int = 0
    error: float | None = None
    deviation: float | None = None
    reached: dict[str, float] | None = None  # the work at the first record that met the tolerance
    diverged_at: int | None = None
    stalled: bool = False
    swinging: bool = False  # it has stalled in the way that too large a step does
    milestone: Milestone | None = None


@dataclass
class StoppingRule:
    """Reads a run's figures on rank 0."""

    tolerance: Tolerance
    trend: Trend
    patience: int | None = None  # rounds before a stall can be called; None if it never is
    impatient: bool = False  # a smaller step is at hand, so an unsteady error must fall by more than chance

    def review(self, figures: Figures) -> Verdict:
        """A run has converged when it meets `tol` and is at the minimiser too. Without one, it cannot have."""
        trend, tol, rounds = self.trend, self.tolerance.tol, figures.work.round
        if (diverged := self.tolerance.diverged(figures)).any():
            trend.diverged_at = int(rounds[diverged.argmax()])
            return Verdict(Status.DIVERGED)

        errors = self.tolerance.errors(figures).ravel()
        deviations = None if figures.deviation is None else figures.deviation.ravel()
        ends_a_round = np.append(np.diff(rounds) > 0, True)
        met = ends_a_round & (errors <= tol) & (tol > 0) & (False if deviations is None else deviations <= 1)
        if trend.reached is None and met.any():
            trend.reached = {name: values[met.argmax()].item() for name, values in figures.work._asdict().items()}

        error, deviation = float(errors[-1]), None if deviations is None else float(deviations[-1])
        rounds_left = self._forecast(int(rounds[-1]), error, deviation)
        trend.latest_round, trend.error, trend.deviation = int(rounds[-1]), error, deviation
        if met[-1]:
            return Verdict(Status.CONVERGED)
        self._check_progress(figures, errors, deviations)
        return Verdict(Status.STALLED if trend.stalled else Status.RUNNING, rounds_left)

    def _forecast(self, now: int, error: float, deviation: float | None) -> float:
        """If each measure goes on falling as it did in the last block. The deviation shows the slowest directions."""
        trend, tol, span = self.trend, self.tolerance.tol, max(1, now - self.trend.latest_round)
        if not tol or trend.error is None:
            return math.inf
        by_error = span * _spans_to(tol, error, trend.error)
        if deviation is None or trend.deviation is None:
            return by_error or math.inf
        by_deviation = span * _spans_to(1, deviation, trend.deviation)
        # It does not fall if the run is bound for another minimiser, which is looked for once `tol` is met.
        return by_error if by_error and math.isinf(by_deviation) else max(by_error, by_deviation)

    def _check_progress(self, figures: Figures, errors: Array, deviations: Array | None) -> None:
        trend, best = self.trend, self.trend.milestone
        if self.patience is None or (best and trend.latest_round < STALL_SPAN * best.round):
            return
        now = Milestone(trend.latest_round, _mean_log(errors), float(figures.objective.mean()))
        now.log_deviation = None if deviations is None else _mean_log(deviations)
        trend.milestone = now
        if not best or best.round < self.patience:
            return

        falling = now.log_error < best.log_error - STALL_GAIN
        rises = np.diff(figures.objective.ravel()) > CANCELLATION * abs(self.tolerance.objective)
        unsteady = rises.sum() > SWING_RISES * len(rises) or disagreement(figures).mean() > errors.mean() / 2
        descending = now.objective < best.objective - LEAST_DESCENT * abs(best.objective)
        if now.log_deviation is not None and best.log_deviation is not None:
            descending |= now.log_deviation < best.log_deviation - STALL_GAIN
            now.log_deviation = min(now.log_deviation, best.log_deviation)
        gains = now.log_error < best.log_error - SWING_GAIN if self.impatient and unsteady else falling
        trend.swinging = bool(now.log_error > math.log(SWING_ERROR) and not gains and (unsteady or not descending))
        trend.stalled = trend.swinging or not (falling or descending)
        if not descending:  # noise must set new records to count as progress
            now.log_error = min(now.log_error, best.log_error)
        now.objective = min(now.objective, best.objective)


def _spans_to(target: float, now: float, before: float) -> float:
    if now <= target:
        return 0.0
    return math.log(now / target) / math.log(before / now) if before / now > 1 else math.inf


def _mean_log(values: Array) -> float:
    return float(np.log(values + TINY).mean())
