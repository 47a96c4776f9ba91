"""Rank the series that ran under the same conditions: by their cost to the tolerance, or by where they ended."""

import math
from typing import NamedTuple

import numpy as np

from lugt_mpi.report.quantities import Cost, Metric
from lugt_mpi.report.series import Series, Spread, curve
from lugt_mpi.report.view import View
from lugt_mpi.results.saved import SavedRun

TIE = 1.02  # costs within this factor count as the same
NEAR = 1.15  # a record within this factor of a budget stands for it


class Standing(NamedTuple):
    series: Series
    name: str
    to_tol: Spread
    final: Spread  # of the metric
    spent: float  # of the cost, by the end
    at_budget: Spread  # of the metric, at the contest's budget


class Contest(NamedTuple):
    title: str
    standings: list[Standing]  # the best first
    budget: float | None  # if none reached the tolerance and they spent different amounts: what all of them spent

    @property
    def reached(self) -> list[Standing]:
        return [each for each in self.standings if math.isfinite(each.to_tol.median)]


class Score(NamedTuple):
    """What a figure shows of each series: its cost to the tolerance, or else the metric at its end."""

    view: View
    to_tol: bool

    def of(self, standing: Standing) -> Spread:
        return standing.to_tol if self.to_tol else standing.final

    def order(self, standing: Standing) -> float:
        return standing.to_tol.median if self.to_tol else badness(self.view.metric, standing.final.median)

    def show(self, value: float) -> str:
        return self.view.cost.show(value) if self.to_tol else self.view.metric.show(value)

    def label(self, series: list[Series]) -> str:
        unit = self.view.cost.unit(each.clock for each in series)
        return f"{unit} to the tolerance" if self.to_tol else f"final {self.view.metric.axis}"

    @property
    def column(self) -> str:
        return f"{self.view.cost.key}_to_tol" if self.to_tol else self.view.metric.column


def contests(view: View) -> list[Contest]:
    names = view.layout.names(view.conditions)
    groups = view.layout.panels(view.series, view.conditions, view.cost.key == "seconds")
    return [_contest(title, members, names, view.metric, view.cost) for title, members in groups]


def badness(metric: Metric, value: float) -> float:
    """Sorts the best first, and what is not known last."""
    return math.inf if math.isnan(value) else -value if metric.highest_is_best else value


def _contest(title: str, members: list[Series], names: dict[Series, str], metric: Metric, cost: Cost) -> Contest:
    budget = None if any(math.isfinite(each.to_tol(cost.key).median) for each in members) else _budget(members, cost)
    standings = [
        Standing(
            each,
            names[each],
            each.to_tol(cost.key),
            Spread.of(_value(run, metric, cost) for run in each.runs),
            Spread.of(_spent(run, cost) for run in each.runs).median,
            Spread.of(_value(run, metric, cost, budget) for run in each.runs),
        )
        for each in members
    ]
    standings.sort(key=lambda each: (each.to_tol.median, badness(metric, each.at_budget.median)))
    return Contest(title, standings, budget)


def _budget(members: list[Series], cost: Cost) -> float | None:
    """A run that stalled would have stayed where it was, so it does not limit the others."""
    runs = [[run for run in each.runs if run.facts.ending == "max-rounds" and run.facts.rounds] for each in members]
    spent = [[_spent(run, cost) for run in seeds] for seeds in runs if seeds]
    typical = [np.median(seeds) for seeds in spent]
    return min(map(min, spent)) if spent and max(typical) > TIE * min(typical) else None


def _spent(run: SavedRun, cost: Cost) -> float:
    return float(run.curves[cost.column][-1]) if len(run.curves.get(cost.column, ())) else math.nan


def _value(run: SavedRun, metric: Metric, cost: Cost, budget: float | None = None) -> float:
    """As measured at about the budget, or between two records far from it. A run that diverged is the worst."""
    if run.facts.status == "diverged":
        return -math.inf if metric.highest_is_best else math.inf
    spent, values = curve(run, cost.column, metric.column)
    within = len(values) if budget is None else int(spent.searchsorted(budget, "right"))
    if budget is None or not within or within == len(values) or spent[within - 1] * NEAR >= budget:
        return float(values[within - 1]) if within else math.nan
    return float(values[within] if spent[within] <= NEAR * budget else np.interp(budget, spent, values))
