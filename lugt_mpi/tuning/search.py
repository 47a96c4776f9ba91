"""Grids of candidates, and the races between them."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.methods.parameters import Range
from lugt_mpi.results.record import Tuning
from lugt_mpi.tuning.race import Outcome, Race, SearchHost, SearchNotes, Track
from lugt_mpi.tuning.rules import NEVER, Rules

NUMBERS_AT_ONCE = 1 << 22  # in one vector of all the candidates and agents; more are raced in heats
MOST_CANDIDATES = 80  # in a race over several parameters; of a larger grid, a sample
MOST_MOVES = 20  # of a range whose end has won; L is only a bound or an estimate


class Steps(NamedTuple):
    """Where to look for the step."""

    lowest: float
    smoothness: float
    largest: float


class Grid(NamedTuple):
    """Candidates around one: its step times powers of `ratio`, and each parameter moved by shares of its range."""

    ratio: float
    below: int
    above: int
    share: float = 0.0
    shares: int = 0  # on each side


class Search:
    """Races that the host's notes already hold are not run again, which is how a search resumes."""

    def __init__(self, track: Track, host: SearchHost, steps: Steps, ranges: Mapping[str, Range]) -> None:
        self._track, self._host, self._steps, self._ranges = track, host, steps, ranges
        self._varies_step, self._races = STEP in track.names, 0

    def from_scratch(self, ratio: float, rules: Rules) -> Outcome:
        """Steps this factor apart, and further out for as long as one at an end wins."""
        highest = min(ratio**2 / self._steps.smoothness, self._steps.largest)
        count = max(3, math.ceil(math.log(highest / self._steps.lowest, ratio)) + 1)
        steps = [highest / ratio ** np.arange(count)[::-1]] * self._varies_step
        spread = [each.at(np.arange(0.5, 7) / 7) for each in self._ranges.values()]
        candidates = self._candidates([*steps, *spread])
        best = self._race(candidates, rules)
        for _ in range(MOST_MOVES if self._varies_step else 0):
            step, lowest, top = best.winner.values[0], candidates[0, 0], candidates[-1, 0]
            if step == top and top < 0.99 * self._steps.largest and best.winner.arrival > 1:
                grid = Grid(ratio, 1, 3)
            elif (step == lowest or best.lowest_left) and best.winner.arrival > 1:
                grid = Grid(ratio, 4, int(best.winner.score < NEVER))
            else:
                break
            candidates, earlier = self._grid(best.winner.values, grid), best
            if (
                best := self._race(candidates, rules)
            ).winner.values == earlier.winner.values and best.winner.score < NEVER:
                break
        return best

    def near(self, best: Outcome, grid: Grid, rules: Rules) -> Outcome:
        return self._race(self._grid(best.winner.values, grid), rules)

    def climb(self, best: Outcome, grid: Grid, rules: Rules) -> Outcome:
        """Again around the winner, for as long as a better one may lie beyond those that ran."""
        winners: list[list[float]] = []
        while best.winner.values not in winners and len(winners) < MOST_MOVES and best.winner.arrival > 0:
            winners.append(best.winner.values)
            candidates = self._grid(best.winner.values, grid)
            best = self._race(candidates, rules)
            values = np.array(best.winner.values)
            at_an_end = (values == candidates.min(axis=0)) | (values == candidates.max(axis=0))
            if not (at_an_end.any() or best.lowest_left):
                break
            if not self._ranges:  # go on from that end only
                reach = max(grid.below, grid.above)
                grid = grid._replace(below=reach, above=1) if best.lowest_left else grid._replace(below=1, above=reach)
        return best

    def _grid(self, centre: list[float], grid: Grid) -> Array:
        axes, values = [], dict(zip(self._track.names, centre, strict=True))
        if self._varies_step:
            steps = values[STEP] * grid.ratio ** np.arange(-grid.below, grid.above + 1.0)
            axes.append(np.minimum(steps, self._steps.largest))
        for name, bounds in self._ranges.items():
            shares = bounds.share_of(values[name]) + grid.share * np.arange(-grid.shares, grid.shares + 1)
            axes.append(bounds.at(np.clip(shares, 0, 1)))
        return self._candidates(axes)

    def _candidates(self, axes: list[Array]) -> Array:
        """With three digits, so that the winner can be given as options. A sample keeps the middle of the grid."""
        axes = [np.unique([float(f"{value:.3g}") for value in axis]) for axis in axes]
        if math.prod(map(len, axes)) <= MOST_CANDIDATES:
            return np.array(list(itertools.product(*axes)))
        random = random_stream(0, Stream.PROBE, self._races)
        sample = np.column_stack([random.choice(axis, MOST_CANDIDATES) for axis in axes])
        sample[0] = [axis[len(axis) // 2] for axis in axes]
        return np.unique(sample, axis=0)

    def _race(self, candidates: Array, rules: Rules) -> Outcome:
        system = self._track.system
        at_once = max(1, NUMBERS_AT_ONCE // (system.agents * system.objective.term.dim))
        if len(candidates) <= at_once:
            return self._heat(candidates, rules)
        rules = rules.for_heats()
        heats = np.array_split(candidates, -(-len(candidates) // at_once))
        best = min((self._heat(heat, rules) for heat in heats), key=lambda outcome: outcome.winner)
        return replace(best, lowest_left=False)

    def _heat(self, candidates: Array, rules: Rules) -> Outcome:
        finished = self._host.search.finished
        if self._races == len(finished):
            finished.append(Race(self._track, rules, candidates, self._host).run())
        self._races += 1
        return finished[self._races - 1]


def tuning_of(search: SearchNotes) -> Tuning:
    """What its races have cost."""
    races = search.in_vain + search.finished
    return Tuning(
        candidates=sum(race.candidates for race in races),
        rounds=sum(race.rounds for race in races),
        exchanges=sum(race.exchanges for race in races),
        seconds=sum(race.seconds for race in races),
    )
