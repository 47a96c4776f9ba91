"""Find a step size by racing candidates on the real problem, all in the same messages."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.compiled import Compiler
from lugt_mpi.engine import Engine
from lugt_mpi.setting import Setting
from lugt_mpi.stepper import EXCHANGES
from lugt_mpi.stopping import Figures, Verdict


class Stage(NamedTuple):
    ratio: float  # between neighbouring candidates
    reach: int  # candidates on each side of the best so far
    share: float  # of the rounds that the leader is expected to need, which a race must run
    drift: float  # by which that forecast may still grow in a lap
    trailing: int  # candidates below the leader that stay in the race


COARSE = Stage(2.5, 2, 0.15, 1.2, 1)
FINE = Stage(2.5 ** (1 / 6), 5, 0.35, 1.1, 2)
FINEST = Stage(2.5 ** (1 / 24), 3, 1.0, 1.0, 3)
SHORT_RUN = 120  # such runs have a sharp optimum, and racing them to the end costs little
FIRST_LAP, LAP_GROWTH = 8, 1.5
LONGEST_RACE, RACE_TO_A_FLOOR = 20_000, 500
MOST_MOVES = 10
NUMBERS_AT_ONCE = 1 << 20  # in one vector of all the candidates on a rank
DEFAULT_TARGET, LOWEST_TARGET = 1e-16, 1e-24


class SearchInterrupted(Exception):
    pass


class Standing(NamedTuple):
    """Smaller is better."""

    rounds: float  # expected to the tolerance; infinite if the error is not falling, or cannot reach it
    log_error: float  # at the end of the race; infinite if it diverged
    step: float


class Found(NamedTuple):
    step: float
    expected_rounds: float
    cost: dict[str, Any]


class Search:
    def __init__(self, setting: Setting, compiler: Compiler, interrupted: Callable[[], bool], most_rounds: int) -> None:
        self._setting, self._compiler, self._interrupted = setting, compiler, interrupted
        self._log_target = math.log(max(setting.config.tol or DEFAULT_TARGET, LOWEST_TARGET))
        longest = RACE_TO_A_FLOOR if setting.has_floor else min(LONGEST_RACE, max(2000, 15 / setting.gap))
        self._longest = int(min(longest, max(most_rounds, 4 * FIRST_LAP)))
        self._curves: list[Array] = []
        self._races: list[dict[str, Any]] = []
        self._replayed = 0
        self._after_race: Callable[[], None] = lambda: None
        self._progress: Callable[[str], None] = lambda line: None

    def keep_in(self, races: list[dict[str, Any]], save: Callable[[], None], progress: Callable[[str], None]) -> None:
        """Races already in the list are not run again, which is how a search resumes."""
        self._races, self._after_race, self._progress = races, save, progress

    def find(self) -> Found:
        setting = self._setting
        highest = COARSE.ratio / setting.problem["mean_smoothness"]
        count = math.ceil(math.log(highest / setting.safe_step, COARSE.ratio)) + 1
        best = self._bracket(highest / COARSE.ratio ** np.arange(count)[::-1], COARSE)
        if not setting.has_floor:
            best = self._bracket(_around(best.step, FINE), FINE)
        if best.rounds < min(SHORT_RUN, self._longest):
            best = self._best(_around(best.step, FINEST), FINEST)
        cost = {name: sum(race[name] for race in self._races) for name in ("candidates", "rounds", "exchanges", "seconds")}
        return Found(best.step, best.rounds, cost)

    def review(self, figures: Figures) -> Verdict:
        yardstick = self._setting.yardstick
        log_errors = np.log(yardstick.error(figures) + 1e-300)
        self._curves.append(np.where(yardstick.diverged(figures), np.inf, log_errors))
        self._progress(f"step-size search: race {len(self._races) + 1}, round {figures['round'][-1]:,}")
        return Verdict()

    def wants(self) -> tuple[bool, bool]:
        return self._interrupted(), False

    def save(self, engine: Engine) -> None:
        raise SearchInterrupted

    def _bracket(self, steps: Array, stage: Stage) -> Standing:
        """L is only a bound or an estimate, so move the candidates on while the winner is at an end of them."""
        best, direction = self._best(steps, stage), 0
        for _ in range(MOST_MOVES):
            at_top = best.step == _short(steps[-1])
            at_bottom = best.step == _short(steps[0]) and (best.log_error > 0 or not self._setting.has_floor)
            if best.rounds <= 1 or not (at_top or at_bottom) or direction == (-1 if at_top else 1):
                break
            direction = 1 if at_top else -1
            steps = _around(best.step * stage.ratio ** (direction * (stage.reach - 1)), stage)
            best = self._best(steps, stage)
        return best

    def _best(self, steps: Array, stage: Stage) -> Standing:
        """Long vectors leave room for only a few candidates at a time."""
        self._replayed += 1
        if self._replayed > len(self._races):
            began, cost = time.perf_counter(), {"candidates": len(steps), "rounds": 0, "exchanges": 0}
            heats = -(-len(steps) // max(1, NUMBERS_AT_ONCE // self._setting.numbers_per_rank))
            steps = np.array([_short(step) for step in steps])
            winners = [self._race(heat, stage, cost) for heat in np.array_split(steps, heats)]
            self._races.append({"best": [*map(repr, min(winners))], "seconds": time.perf_counter() - began, **cost})
            self._after_race()
        return Standing(*map(float, self._races[self._replayed - 1]["best"]))

    def _race(self, steps: Array, stage: Stage, cost: dict[str, int]) -> Standing:
        setting, lap, forecast, self._curves = self._setting, FIRST_LAP, 0.0, []
        engine = self._engine(steps)
        try:
            while True:
                engine.run(lap, self)
                leader, kept = setting.group.from_root(partial(self._judge, steps, stage))
                # While the error falls ever more slowly, the forecast keeps growing and the order is not final.
                steady = leader.rounds <= stage.drift * forecast and lap >= stage.share * leader.rounds
                alone = len(kept) == 0 or (len(kept) == 1 and len(steps) > 1 and lap > FIRST_LAP)
                if lap >= min(leader.rounds, self._longest) or (steady and lap >= 2 / setting.gap) or alone:
                    cost["rounds"] += lap
                    cost["exchanges"] += engine.stepper.counts[EXCHANGES]
                    return leader
                if len(kept) <= 0.75 * len(steps):
                    steps, self._curves = steps[kept], [curves[:, kept] for curves in self._curves]
                    engine = self._narrowed(engine, steps, kept)
                enough = max(1.2 * lap, stage.share * leader.rounds * stage.drift)
                lap, forecast = math.ceil(min(self._longest, lap * LAP_GROWTH, enough)), leader.rounds
        finally:
            engine.wires.close()

    def _judge(self, steps: Array, stage: Stage) -> tuple[Standing, Array]:
        """The leader, and the candidates that are still worth their cost."""
        curves = np.concatenate(self._curves)
        standings = [self._standing(curve, step) for curve, step in zip(curves.T, steps.tolist(), strict=True)]
        log_errors = np.array([standing.log_error for standing in standings])
        lowest = log_errors.min()
        # A small step may still be in a quick early phase that larger ones have left, which would flatter
        # its forecast. So only those near the front are judged by it.
        in_front = np.flatnonzero(log_errors <= max(lowest - 0.1 * min(lowest, 0), self._log_target))
        leader = min(in_front, key=lambda index: standings[index])
        may_drop = len(curves) > 3 / self._setting.gap and not self._setting.has_floor
        far_behind = np.arange(len(steps)) < (min(leader, log_errors.argmin()) - stage.trailing) * may_drop
        return standings[leader], np.flatnonzero(np.isfinite(log_errors) & ~far_behind)

    def _standing(self, curve: Array, step: float) -> Standing:
        if not np.isfinite(curve).all():
            return Standing(math.inf, math.inf, step)
        window, target = max(1, len(curve) // 8), self._log_target  # peaks over a window see through oscillations
        now, before = float(curve[-window:].max()), float(curve[-3 * window : -2 * window].max())
        if now <= target:
            last_above = int(np.flatnonzero(curve > target).max(initial=0))
            above, below = curve[last_above : last_above + 2].tolist()
            return Standing(last_above + max(0, above - target) / max(above - below, 1e-9), now, step)
        if self._setting.has_floor or now >= before:
            return Standing(math.inf, now, step)
        return Standing(len(curve) - window + 2 * window * (now - target) / (before - now), now, step)

    def _engine(self, steps: Array) -> Engine:
        return Engine(self._setting, self._setting.with_step(steps[:, None]), self._compiler, pilot=True, expected=0)

    def _narrowed(self, engine: Engine, steps: Array, kept: Array) -> Engine:
        state = [vector[:, kept] for vector in engine.stepper.state]
        engine.wires.close()
        narrowed = self._engine(steps)
        narrowed.restore(state, engine.stepper.counts, engine.position, None)
        return narrowed


def _around(step: float, stage: Stage) -> Array:
    steps: Array = step * stage.ratio ** np.arange(-stage.reach, stage.reach + 1)
    return steps


def _short(step: float) -> float:
    """Three digits, so that the step can be given as --step-size."""
    return float(f"{step:.3g}")
