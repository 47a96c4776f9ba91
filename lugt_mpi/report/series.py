"""Runs that differ only in their seed, and their statistics."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.report.quantities import metric_of
from lugt_mpi.results import HISTORY
from lugt_mpi.results.history import read_history
from lugt_mpi.results.saved import PLOTTED_ROWS, SavedRun

TINY = 1e-300  # stands for 0, which has no logarithm


class Level(NamedTuple):
    """One value of an option that varies."""

    place: int  # among that option's values
    typed: str
    words: str  # on its own, as in a legend
    short: str  # under the option's name, as in a table
    number: float | None


class Spread(NamedTuple):
    """Over the seeds."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, values: Iterable[float]) -> Self:
        known = [value for value in values if not math.isnan(value)] or [math.nan]
        return cls(min(known), float(np.median(known)), max(known))


@dataclass(frozen=True, eq=False)
class Series:
    graph: str  # this and the label are in the command line's words, for the programs that read cost.csv
    label: str
    runs: list[SavedRun]
    levels: dict[str, Level]  # of the options that vary between the series

    @property
    def clock(self) -> str:
        return self.runs[0].facts.clock

    def has(self, column: str) -> bool:
        return any(column in run.curves for run in self.runs)

    def to_tol(self, cost: str) -> Spread:
        """A run that missed the tolerance counts as infinite."""
        return Spread.of(run.facts.to_tol.get(cost, math.nan) if run.facts.to_tol else math.inf for run in self.runs)

    def failures(self) -> dict[str, int]:
        reasons = [run.facts.ending for run in self.runs if run.facts.status != "converged"]
        return {reason: reasons.count(reason) for reason in sorted(set(reasons))}

    def band(self, along: str, column: str) -> tuple[Array, Array, Array, Array]:
        """Where, and the lowest, median and highest over the seeds; NaN where that is not known.

        A run has no errors after its end, but keeps its rank: below the others if it converged, and above them if it
        diverged. So the median ends when half have converged, as in the table of costs. Other metrics settle.
        """
        curves = [(run.facts.ending, x, y) for run in self.runs for x, y in [curve(run, along, column)] if len(x)]
        if not curves:
            return (np.empty(0),) * 4
        metric, where = metric_of(column), max((x for _, x, _ in curves), key=lambda x: x[-1])
        worst = -math.inf if metric.highest_is_best else math.inf
        ranked = np.empty((len(curves), len(where)))
        for row, (ending, x, y) in zip(ranked, curves, strict=True):
            values = np.log(y.clip(TINY, 1 / TINY)) if metric.is_error else y
            converged = -math.inf if metric.is_error else values[-1]
            afterwards = {"converged": converged, "stalled": values[-1], "diverged": worst}.get(ending, math.nan)
            row[:] = np.interp(where, x, values, right=afterwards)
        drawn = np.where(np.isfinite(ranked), ranked, np.nan)
        with np.errstate(all="ignore"):
            spread = np.array([np.fmin.reduce(drawn), np.nanmedian(ranked, axis=0), np.fmax.reduce(drawn)])
        spread[np.isinf(spread)] = np.nan
        spread[1, np.isnan(ranked).mean(axis=0) >= 0.5] = np.nan  # or it would jump to the seeds that ran longest
        if metric.is_error:
            least = min(y[y > 0].min(initial=np.inf) for _, _, y in curves)
            spread = np.where(np.exp(spread) < least / 2, 0, np.exp(spread))  # or a 0 would be averaged into 1e-150
        low, median, high = spread
        return where, low, median, high


def curve(run: SavedRun, along: str, column: str) -> tuple[Array, Array]:
    """The rows in which a metric was measured."""
    rows = run.curves
    if along not in rows or column not in rows:
        return np.empty(0), np.empty(0)
    if np.isnan(rows[column][:-1]).any() and len(rows[column]) < run.facts.history_rows:
        rows = _rows_with(run, column)  # thinning may have dropped the few rows that have it
    measured = np.isfinite(rows[column]) & np.isfinite(rows[along])
    return rows[along][measured], rows[column][measured]


@lru_cache(maxsize=256)
def _rows_with(run: SavedRun, column: str) -> dict[str, Array]:
    history = read_history(run.folder / HISTORY)
    rows = np.flatnonzero(~np.isnan(history[column]))
    rows = np.union1d(rows[:: max(1, len(rows) // PLOTTED_ROWS)], rows[-1:])
    return {name: values[rows] for name, values in history.items()}


def natural(text: str) -> list[float | str]:
    """Sorts T_o = 2 before T_o = 10."""
    return [
        float(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)", text))
    ]
