"""What a report holds, from the finding down to the details."""

import math
import re
from pathlib import Path

from lugt_mpi.report import diagrams, figures
from lugt_mpi.report.findings import caveats, findings, setup
from lugt_mpi.report.listings import cost_table, ranking_table, time_table
from lugt_mpi.report.names import PARAMETER, capital
from lugt_mpi.report.network import add_networks
from lugt_mpi.report.page import Page
from lugt_mpi.report.quantities import Cost, Metric
from lugt_mpi.report.ranking import Contest, Score, contests
from lugt_mpi.report.view import View

MOST_RUN_PANELS = 6
BANDS = "Lines are medians over the seeds, and bands reach from the lowest to the highest."


def write_report(view: View, folder: Path, refused: list[str]) -> list[str]:
    """Write the page and its files, and return what to print."""
    page, ranked = Page(folder, "lugt-mpi report"), contests(view)
    (lead, *further), ranking = findings(view, ranked), ranking_table(view, ranked)
    page.lead(lead)
    page.text(*further, setup(view), *(f"Not run: {reason}" for reason in refused))
    _add_curves(page, view, view.metric, view.cost)
    _add_outcomes(page, view, ranked)
    page.table(ranking)

    page.section("Other metrics")
    for metric in view.metrics:
        if metric.column != view.metric.column:
            _add_curves(page, view, metric, view.cost)
    page.section("Other costs", caveats(view.series))
    for cost in view.costs:
        if cost != view.cost:
            _add_curves(page, view, view.metric, cost)
    if view.by_tolerance:
        page.text("Medians to the tolerance. A dash means that half or more seeds missed it, or it was not counted.")
    page.table(cost_table(view), shown=view.by_tolerance)

    if having := [each for each in view.series if "bound_left" in each.runs[0].curves]:
        page.section("Theorem 1", "The theorem promises the inequality only at its own step sizes.")
        caption = "Both sides of (6), with the lowest objective so far in place of f*."
        page.chart("bound", diagrams.bound_figure(view, having[:MOST_RUN_PANELS]), caption)
    add_times(page, view)
    add_networks(page, view)
    add_graphs(page, view)
    return [*ranking.lines(), "", lead, *further, "", f"Wrote {page.write()}, with its figures and tables beside it."]


def add_times(page: Page, view: View) -> None:
    timed = [each for each in view.series if each.runs[0].facts.rounds]
    timed = [each for each in timed if each.runs[0].facts.ranks > 1] or timed[:1]
    shown = timed[:: -(-len(timed) // MOST_RUN_PANELS) or 1]
    simulated = any(each.clock == "simulated" for each in view.series)
    page.section(
        "Where the time went",
        "Seconds, as the mean over the ranks and the median over the seeds."
        + " For a simulated run they are what the simulation took, not the simulated time." * simulated,
        caveats(view.series),
    )
    page.table(time_table(view))
    if shown:
        some = f", in {len(shown)} of the settings; ranks.csv has it for every run" * (len(shown) < len(view.series))
        page.chart("ranks", diagrams.ranks_figure(view, shown), f"Each rank's time{some}.")


def add_graphs(page: Page, view: View) -> None:
    page.section("Graphs")
    page.chart(
        "graphs", diagrams.graphs_figure(view), "The agents and their links. A random graph is its first seed's."
    )


def _add_curves(page: Page, view: View, metric: Metric, cost: Cost) -> None:
    plain = cost == view.cost and metric.column != "stationarity"
    caption = f"{view.capital(metric.name)} against {cost.label(each.clock for each in view.series)}."
    if len(view.runs) > len(view.series) and (metric, cost) == (view.metric, view.cost):
        caption += f" {BANDS}" + " A line ends when half have converged." * (view.by_tolerance and metric.is_error)
    count = len(view.layout.panels(view.series, view.layout.panel, cost.key == "seconds"))
    caption += f" The first {figures.MOST_PANELS} of {count} panels." * (count > figures.MOST_PANELS)
    page.chart(
        metric.file if plain else f"{metric.file}-{cost.key}", figures.curves_figure(view, metric, cost), caption
    )


def _add_outcomes(page: Page, view: View, ranked: list[Contest]) -> None:
    """Nothing is drawn where there is nothing to see."""
    standings, main = [each for contest in ranked for each in contest.standings], Score(view, view.by_tolerance)
    seeds = " Points are medians, and bars span the seeds." * (len(view.runs) > len(view.series))

    def known(score: Score) -> int:
        return sum(math.isfinite(score.of(each).median) for each in standings)

    if view.against:
        name = "against-" + re.sub("[^A-Za-z0-9]", "-", view.against.removeprefix(PARAMETER))
        scores, final = {name: main}, Score(view, False)
        if view.by_tolerance and (view.metric_was_chosen or known(final) > known(main)):
            scores[f"{name}-final"] = final
        for name, score in scores.items():
            missing = len(standings) - known(score)
            caption = f"{capital(score.label(view.series))} against {view.option_name(view.against)}.{seeds}"
            caption += f" There is none for {missing} of the settings; the table says why." * bool(missing)
            if known(score):
                page.chart(name, figures.against_figure(score, ranked, view.against), caption)
    page.section("Ranking")
    if known(main) and len(standings) > 1:
        longest = max(len(contest.standings) for contest in ranked)
        cut = len(ranked) > figures.MOST_PANELS or longest > figures.MOST_BARS // len(ranked)
        caption = f"{capital(main.label(view.series))}.{seeds}" + " The table has the settings that are left out." * cut
        page.chart("cost" if view.by_tolerance else "final", figures.ranking_figure(main, ranked), caption)
