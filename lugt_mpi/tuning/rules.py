"""How a race is judged: on a model by who meets the tolerance first, and on the problem itself by the loss."""

import math
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.schedule import sparse_strides

NEVER = 1e300  # stands for infinity, which a checkpoint's JSON lacks


@dataclass
class Curves:
    """A row for each record, with a value for each candidate; NEVER once it has diverged."""

    rounds: list[int] = field(default_factory=list)
    error: list[list[float]] = field(default_factory=list)  # at most 1 when the tolerance is met
    objective: list[list[float]] = field(default_factory=list)
    apart: list[list[float]] = field(default_factory=list)  # the consensus error over ‖x̄‖²

    def of(self, kept: list[int]) -> Curves:
        curves = (self.error, self.objective, self.apart)
        return Curves(self.rounds, *([[row[index] for index in kept] for row in curve] for curve in curves))

    def between(self, curve: list[list[float]], first: float, last: float) -> Array:
        """The rows within these shares of the race so far; at least one."""
        end = max(1, int(np.searchsorted(self.rounds, last * self.rounds[-1], "right")))
        return np.array(curve[min(end - 1, int(np.searchsorted(self.rounds, first * self.rounds[-1]))) : end])

    def diverged(self) -> Array:
        return np.asarray(np.max(self.objective, axis=0) >= NEVER)

    def arrivals(self) -> Array:
        """The round in which each candidate first met the tolerance, read between the records."""
        logs = np.log(np.array(self.error) + 1e-300)
        after, each = (logs <= 0).argmax(axis=0), np.arange(logs.shape[1])
        above, below, rounds = logs[after - 1, each], logs[after, each], np.array(self.rounds)
        between = rounds[after - 1] + (rounds[after] - rounds[after - 1]) * above / np.maximum(above - below, 1e-300)
        return np.where((below > 0) | self.diverged(), NEVER, np.where(after > 0, between, 0))


@dataclass(order=True)
class Standing:
    """Smaller is better."""

    arrival: float
    score: float  # NEVER if it diverged
    values: list[float]
    largest_stable: float = 0.0  # of all the steps in the race


class Rules(Protocol):
    @property
    def horizon(self) -> int:
        """The longest that the race may be."""

    @property
    def rounds_after(self) -> int:
        """The longest that the search's later races may be."""

    @property
    def records_per_doubling(self) -> int: ...

    def next_lap(self, lap: int) -> int: ...

    def for_heats(self) -> Rules:
        """Rules under which the winners of separate races can be compared."""

    def judge(self, curves: Curves, candidates: Array) -> tuple[Standing, list[int]]:
        """The leader, and the candidates that go on. None ends the race. Rows are in order of the step."""


@dataclass(frozen=True)
class ToTolerance:
    """The first to arrive wins. If none does, the lowest error; or, with `descent`, the fewest rounds in all.

    Those are the more of two: at the rate at which its error now falls, and what gradient descent needs at its step.
    """

    horizon: int
    rounds_after: int
    settling: float  # rounds, before which a candidate's error says more about the graph than about its step
    trailing: int | None  # candidates below the leader that stay in; None if they differ in more than the step
    descent: float | None  # step × rounds that gradient descent needs
    records_per_doubling = 32  # so arrivals that are 1% apart can be told apart

    FIRST_LAP, LAP_GROWTH = 8, 1.25  # a race ends with the lap in which the winner arrives
    AGREED = 1e-24  # disagreement below this is rounding
    WINDOW = 0.85  # errors are peaks since this share of the race, which sees through oscillations

    def next_lap(self, lap: int) -> int:
        growth = 2 if 2 * lap < min(self.settling, self.horizon / 2) else self.LAP_GROWTH
        return min(self.horizon, on_record(max(self.FIRST_LAP, lap * growth), self.records_per_doubling))

    def for_heats(self) -> Rules:
        return self

    def judge(self, curves: Curves, candidates: Array) -> tuple[Standing, list[int]]:
        diverged, lap = curves.diverged(), curves.rounds[-1]
        errors = np.where(diverged, NEVER, curves.between(curves.error, self.WINDOW, 1).max(axis=0))
        log_errors, falls = np.log(errors + 1e-300), self._falls(curves)
        scores = errors
        if self.descent is not None:
            at_this_rate = np.where(falls > 0, lap + lap / 2 * log_errors / np.maximum(falls, 1e-12), NEVER / 2)
            scores = np.where(diverged, NEVER, np.maximum(at_this_rate, self.descent / candidates[:, 0]))
        leader, standing = _leader(curves.arrivals(), scores, candidates)
        standing.largest_stable = float(candidates[(falls > 0) & ~diverged, 0].max(initial=0))
        if standing.arrival < NEVER:
            return standing, []

        stays = ~diverged
        if lap >= self.settling / 5:
            stays &= falls > 0
        if lap >= self.settling:
            # Larger steps stay while their error falls: on an ill-conditioned problem they trail at first, then win.
            if self.trailing is None:
                progress = np.log(curves.error[0][0] + 1e-300) - log_errors
                stays &= progress > progress[leader] / 2
            else:
                stays &= np.arange(len(stays)) >= leader - self.trailing
        stays[leader] = not diverged[leader]
        return standing, np.flatnonzero(stays).tolist()

    def _falls(self, curves: Curves) -> Array:
        """Of the error's logarithm, in the second half so far. It may rest for a while as f and disagreement fall."""

        def fall(curve: list[list[float]]) -> tuple[Array, Array]:
            before, now = (curves.between(curve, self.WINDOW * end, end).max(axis=0) + 1e-300 for end in (0.5, 1))
            return np.log(before) - np.log(now), now

        (of_error, _), (of_objective, _), (of_apart, apart) = map(fall, (curves.error, curves.objective, curves.apart))
        return np.maximum(of_error, np.where(apart < self.AGREED, of_objective, np.minimum(of_objective, of_apart)))


@dataclass(frozen=True)
class ByLoss:
    """Successive halving. A small gradient counts for nothing by itself, since a dead network has one too."""

    laps: tuple[int, ...]
    places: tuple[int, ...]  # for candidates, in each lap after the first
    rounds_after: int
    noisy: bool
    records_per_doubling: int

    NOISE_APART = 1e-2  # noise alone keeps agents about this far apart, which is not held against a step
    AS_LOW = 1e-6  # of what the loss has fallen: a candidate that is within this of the lowest has lost nothing

    @property
    def horizon(self) -> int:
        return self.laps[-1]

    def next_lap(self, lap: int) -> int:
        return next(end for end in self.laps if end > lap)

    def for_heats(self) -> Rules:
        return replace(self, laps=self.laps[:1], places=())

    def judge(self, curves: Curves, candidates: Array) -> tuple[Standing, list[int]]:
        diverged, since = curves.diverged(), 0.7 if self.noisy else 0.9
        losses = np.where(diverged, NEVER, curves.between(curves.objective, since, 1).mean(axis=0))
        fallen = abs(curves.objective[0][0] - losses.min())
        apart = np.clip(curves.between(curves.apart, since, 1).mean(axis=0) - self.NOISE_APART * self.noisy, 0, 1)
        scores = np.where(diverged, NEVER, losses + fallen * apart)
        arrivals = np.where(scores <= scores.min() + self.AS_LOW * fallen, curves.arrivals(), NEVER)
        leader, standing = _leader(arrivals, scores, candidates)
        lap = sum(end < curves.rounds[-1] for end in self.laps)
        if standing.arrival < NEVER or lap >= len(self.places):
            return standing, []

        steps, order = candidates[:, 0], np.argsort(scores, kind="stable")
        order = order[~diverged[order]]
        if self.noisy:  # a larger step that the leader has passed is at its floor, and smaller ones have yet to be
            order = order[np.argsort(steps[order] > steps[leader], kind="stable")]
        return standing, sorted(order[: self.places[lap]].tolist()) if len(order) > 1 else []


def on_record(rounds: float, records_per_doubling: int) -> int:
    """The first recorded round from there on. A lap must end on one."""
    stride = int(sparse_strides(np.array(math.ceil(rounds)), records_per_doubling))
    return math.ceil(rounds / stride) * stride


def _leader(arrivals: Array, scores: Array, candidates: Array) -> tuple[int, Standing]:
    leader = int(np.lexsort((scores, arrivals))[0])
    return leader, Standing(float(arrivals[leader]), float(scores[leader]), candidates[leader].tolist())
