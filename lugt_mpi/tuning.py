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
from lugt_mpi.standings import standings
from lugt_mpi.stepper import EXCHANGES
from lugt_mpi.stopping import Figures, Verdict


class Stage(NamedTuple):
    ratio: float  # between neighbouring candidates
    reach: int  # candidates on each side of the best so far
    share: float  # of the way to the tolerance, in decades, that the leader must have come
    drift: float  # by which the forecast of its rounds may still grow in a lap
    trailing: int  # candidates below the leader that stay in the race


COARSE = Stage(2.5, 2, 0.1, 1.3, 1)
FINE = Stage(2.5 ** (1 / 6), 5, 0.4, 1.07, 2)
FINEST = Stage(2.5 ** (1 / 24), 3, 1.0, 1.0, 3)
SHORT_RUN = 120  # such runs have a sharp optimum, and racing them to the end costs little
FIRST_LAP, LAP_GROWTH = 8, 1.4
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
    edge: float = 0  # −1 or 1 if the steps below or above it were not in the race at its end


class Found(NamedTuple):
    step: float
    expected_rounds: float
    cost: dict[str, Any]


class Search:
    def __init__(self, setting: Setting, compiler: Compiler, interrupted: Callable[[], bool], most_rounds: int) -> None:
        self._setting, self._compiler, self._interrupted = setting, compiler, interrupted
        self._log_target = math.log(max(setting.config.tol or DEFAULT_TARGET, LOWEST_TARGET))
        longest = RACE_TO_A_FLOOR if setting.has_floor else min(LONGEST_RACE, max(4000, 15 / setting.gap))
        self._longest = int(min(longest, max(most_rounds, 4 * FIRST_LAP)))
        self._blocks: list[Figures] = []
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
        cost = {
            name: sum(race[name] for race in self._races) for name in ("candidates", "rounds", "exchanges", "seconds")
        }
        return Found(best.step, best.rounds, cost)

    def review(self, figures: Figures) -> Verdict:
        self._blocks.append(figures)
        self._progress(f"step-size search: race {len(self._races) + 1}, round {figures['round'][-1]:,}")
        return Verdict()

    def wants(self) -> tuple[bool, bool]:
        return self._interrupted(), False

    def save(self, engine: Engine) -> None:
        raise SearchInterrupted

    def _bracket(self, steps: Array, stage: Stage) -> Standing:
        """L is only a bound or an estimate, so move the candidates on while the winner is at an end of them."""
        best, winners = self._best(steps, stage), set()
        while best.edge and best.step not in winners and len(winners) < MOST_MOVES:
            winners.add(best.step)
            best = self._best(_around(best.step * stage.ratio ** (best.edge * (stage.reach // 2 + 1)), stage), stage)
        return best

    def _best(self, steps: Array, stage: Stage) -> Standing:
        """Long vectors leave room for only a few candidates at a time."""
        self._replayed += 1
        if self._replayed > len(self._races):
            began, cost = time.perf_counter(), {"candidates": len(steps), "rounds": 0, "exchanges": 0, "longest": 0}
            heats = -(-len(steps) // max(1, NUMBERS_AT_ONCE // self._setting.numbers_per_rank))
            steps = np.array([_short(step) for step in steps])
            best, outside = min(self._race(heat, stage, cost) for heat in np.array_split(steps, heats))
            # Below the smallest step of a biased method lies only a lower floor, reached later.
            at_bottom = (best.step == steps[0] or outside) and (best.log_error > 0 or not self._setting.has_floor)
            best = best._replace(edge=0 if best.rounds <= 1 else -1 if at_bottom else int(best.step == steps[-1]))
            self._races.append({"best": [*map(repr, best)], "seconds": time.perf_counter() - began, **cost})
            self._after_race()
        return Standing(*map(float, self._races[self._replayed - 1]["best"]))

    def _race(self, steps: Array, stage: Stage, cost: dict[str, int]) -> tuple[Standing, bool]:
        """The winner, and whether its smaller neighbour was dropped too soon."""
        smallest = steps[0]
        setting, lap, earlier, self._blocks = self._setting, FIRST_LAP, np.zeros(2), []
        # A race that ran longer has seen slow parts of the problem which a shorter one would miss.
        shortest = max([2 / setting.gap, *(race["longest"] for race in self._races)])
        engine = self._engine(steps)
        try:
            while True:
                engine.run(lap, self)
                leader, distance, kept = setting.group.from_root(partial(self._judge, steps, stage))
                # While the error falls ever more slowly, the forecast keeps growing and the order is not final.
                outlook = np.array([leader.rounds, distance])
                steady = (outlook <= stage.drift * earlier).all() and leader.log_error < stage.share * self._log_target
                alone = len(kept) == 0 or (len(kept) == 1 and len(steps) > 1 and lap > FIRST_LAP)
                if lap >= min(leader.rounds, self._longest) or (steady and lap >= shortest) or alone:
                    cost["rounds"], cost["longest"] = cost["rounds"] + lap, max(cost["longest"], lap)
                    cost["exchanges"] += engine.stepper.counts[EXCHANGES]
                    return leader, smallest < steps[0] == leader.step
                if len(kept) <= 0.75 * len(steps):
                    steps = steps[kept]
                    self._blocks = [
                        {name: each[:, kept] if each.ndim > 1 else each for name, each in block.items()}
                        for block in self._blocks
                    ]
                    engine = self._narrowed(engine, steps, kept)
                # No race can end before its last two laps, so those before them may be long.
                soonest = max(shortest, stage.share * leader.rounds / 1.5) / LAP_GROWTH
                further = max(lap * LAP_GROWTH, min(soonest, 4 * lap))
                lap, earlier = math.ceil(min(self._longest, further, leader.rounds + 1)), outlook
        finally:
            engine.wires.close()

    def _judge(self, steps: Array, stage: Stage) -> tuple[Standing, float, Array]:
        """The leader, and the candidates that are still worth their cost."""
        setting = self._setting
        figures = {name: np.concatenate([block[name] for block in self._blocks]) for name in self._blocks[0]}
        rounds, log_errors, distance = standings(figures, steps, setting.yardstick, self._log_target)
        if setting.has_floor:
            rounds[log_errors > self._log_target] = np.inf
        leader = int(rounds.argmin() if np.isfinite(rounds).any() else log_errors.argmin())
        # Larger steps stay until they diverge: on an ill-conditioned problem they trail at first, and then win.
        too_small = np.arange(len(steps)) < min(leader, int(log_errors.argmin())) - stage.trailing
        may_drop = figures["round"][-1] > 3 / setting.gap and not setting.has_floor
        kept = np.flatnonzero(np.isfinite(log_errors) & ~(too_small & may_drop))
        return Standing(float(rounds[leader]), float(log_errors[leader]), float(steps[leader])), distance, kept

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
