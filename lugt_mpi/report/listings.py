"""The tables of a report."""

import math
from collections.abc import Callable

from lugt_mpi.report.names import graph_name
from lugt_mpi.report.quantities import COSTS
from lugt_mpi.report.ranking import Contest, Standing
from lugt_mpi.report.series import Series, Spread
from lugt_mpi.report.tables import Cell, Table, finite
from lugt_mpi.report.view import View

BLANK = Cell(None, "")
RELEASED_COSTS = ("rounds", "exchanges", "bytes", "gradients", "seconds")  # programs may read cost.csv by position


def ranking_table(view: View, contests: list[Contest]) -> Table:
    """The best first. It has only the columns that say something, so that it fits a page."""
    cost, metric = view.cost, view.metric
    entries = [(contest, standing) for contest in contests for standing in contest.standings]
    columns: list[tuple[str, list[object]]] = []

    def add(header: str, cell: Callable[[Contest, Standing], object]) -> None:
        cells = [cell(*entry) for entry in entries]
        if any(cell not in (None, "", BLANK) for cell in cells):
            columns.append((header, cells))

    def add_spread(header: str, spread: Callable[[Contest, Standing], Spread], show: Callable[[float], str]) -> None:
        add(header, lambda *entry: _number(spread(*entry).median, show))
        if any(len(each.runs) > 1 for each in view.series):
            add("min", lambda *entry: _number(spread(*entry).low, show))
            add("max", lambda *entry: _number(spread(*entry).high, show))

    def final_if_it_matters(_: Contest, standing: Standing) -> Cell | None:
        matters = view.metric_was_chosen or math.isinf(standing.to_tol.median)
        return _number(standing.final.median, metric.show) if matters else BLANK

    clocks = {each.clock for each in view.series}
    unit = cost.unit(clocks)
    add("case", lambda contest, _: contest.title)
    add("setting", lambda _, each: each.name)
    add("time", lambda _, each: each.series.clock * (cost.key == "seconds" and len(clocks) > 1))
    if view.by_tolerance:
        add_spread(unit, lambda _, each: each.to_tol, cost.show)
        add("× best", _ratio)
        add(f"final {metric.axis}", final_if_it_matters)
    else:
        add_spread(f"final {metric.axis}", lambda _, each: each.final, metric.show)
        add(unit, lambda _, each: _number(each.spent, cost.show))
    add(f"at equal {cost.key}", lambda contest, each: contest.budget and _number(each.at_budget.median, metric.show))
    add("note", lambda _, each: note(each.series, view.by_tolerance))
    headers, cells = zip(*columns, strict=True)
    return Table("ranking", list(headers), [list(row) for row in zip(*cells, strict=True)])


def note(series: Series, by_tolerance: bool) -> str:
    """What went wrong. On a budget, using it up is not wrong."""
    failures = series.failures()
    return ", ".join(
        f"{count} of {len(series.runs)} " * (count < len(series.runs)) + why.replace("max-rounds", "out of rounds")
        for why, count in failures.items()
        if by_tolerance or why != "max-rounds"
    )


def cost_table(view: View) -> Table:
    rows: list[list[object]] = []
    for each, names in _named(view):
        failures = each.failures()
        costs = {key: _number(each.to_tol(key).median, cost.show) for key, cost in COSTS.items()}
        rows.append(
            [
                *names,
                len(each.runs),
                sum(failures.values()),
                finite(Spread.of(run.facts.step_size or math.nan for run in each.runs).median),
                *(costs[key] for key in RELEASED_COSTS),
                ", ".join(f"{count} {reason}" for reason, count in failures.items()),
                costs["passes"],
                each.clock,
            ]
        )
    return Table(
        "cost", ["graph", "series", "runs", "failed", "step", *RELEASED_COSTS, "failures", "passes", "time"], rows
    )


def time_table(view: View) -> Table:
    parts = ("loop", "compute", "communication", "monitor", "tuning")
    rows: list[list[object]] = []
    for each, names in _named(view):
        runs = [run.facts for run in each.runs]
        medians = [Spread.of(run.seconds[part] for run in runs).median for part in parts]
        caveats = sorted({caveat for run in runs for caveat in run.time_caveats})
        # These are the ranks' own times, also where the history's clock is simulated.
        rows.append([*names, runs[0].ranks, *medians, ", ".join(caveats), each.clock.replace("simulated", "measured")])
    return Table("time", ["graph", "series", "ranks", *parts, "note", "time"], rows)


def _named(view: View) -> list[tuple[Series, list[Cell]]]:
    network = [name for name in ("agents", "topology") if name in view.series[0].levels]
    names = view.layout.names(network)
    return [(each, [Cell(each.graph, graph_title(each)), Cell(each.label, names[each])]) for each in view.series]


def graph_title(series: Series) -> str:
    graph = series.runs[0].facts.graph
    return series.graph.replace(graph, graph_name(graph), 1)


def _number(value: float, show: Callable[[float], str]) -> Cell | None:
    return Cell(finite(value), show(value)) if math.isfinite(value) else None


def _ratio(contest: Contest, standing: Standing) -> Cell | None:
    best = contest.standings[0].to_tol.median
    return _number(standing.to_tol.median / best, "{:,.2f}".format) if best and len(contest.standings) > 1 else None
