"""The paper's Table I and Figure 1."""

from itertools import product
from pathlib import Path

from lugt_mpi.config import Config
from lugt_mpi.results.record import Options
lazy from lugt_mpi.report.contents import add_graphs, add_times
lazy from lugt_mpi.report.figures import curves_figure
lazy from lugt_mpi.report.files import require_room
lazy from lugt_mpi.report.findings import caveats
lazy from lugt_mpi.report.grouping import group_runs
lazy from lugt_mpi.report.options import ReportOptions
lazy from lugt_mpi.report.page import Page
lazy from lugt_mpi.report.quantities import COSTS, METRICS
lazy from lugt_mpi.report.tables import Table
lazy from lugt_mpi.report.view import View
lazy from lugt_mpi.results.saved import SavedRun

AGENTS = 25
TOLERANCE = 1e-16
LOCAL_STEPS = (1, 2, 5, 10, 50)
# Table I: the step at T_o = 1, which the paper divides by T_o on all but the complete graph.
FIRST_STEPS = {"complete": 2e-3, "grid": 1e-4, "ring": 2e-5, "star": 4e-5}
FIGURES = ("figure1", "figure1-found", "figure1-seconds", "ranks", "graphs")


def published_step(graph: str, local_steps: int) -> float:
    return float(f"{FIRST_STEPS[graph] / (1 if graph == 'complete' else local_steps):.3g}")


def paper_cells(options: Options) -> list[Options]:
    shared = {"tol": TOLERANCE, **options, "agents": AGENTS}
    return [
        Config.of({**shared, "topology": graph, "local_steps": steps, "step_size": step, "name": name}).saved()
        for graph in FIRST_STEPS
        for steps in LOCAL_STEPS
        for name, step in (("published step", published_step(graph, steps)), ("step found here", "auto"))
    ]


def require_room_for_paper(folder: Path, draw: bool) -> None:
    """Asked before the cells are computed, so that a refusal costs no time."""
    tables, figures = ["table1", *["time"] * draw], FIGURES * draw
    names = [*product(tables, ("csv", "tex")), *product(figures, ("png", "pdf"))]
    require_room(folder, [*map(".".join, names), *(f"{name}-data.csv" for name in figures)])


def write_paper(folder: Path, cells: list[Path], draw: bool) -> list[str]:
    """Write the table, the figures and the page, and return what to print."""
    runs = [SavedRun(cell) for cell in cells]
    pairs = [(published.facts, found.facts) for published, found in zip(runs[::2], runs[1::2], strict=True)]
    rows: list[list[object]] = [
        [
            pair[0].topology,
            pair[0].local_steps,
            *(cell for run in pair for cell in (run.step_size, run.to_tol.get("rounds"))),
        ]
        for pair in pairs
    ]
    table = Table("table1", ["graph", "T_o", "published step", "rounds", "step found", "rounds with it"], rows)
    findings = [
        _finding(graph, [run.to_tol.get("rounds") for run, _ in pairs if run.topology == graph])
        for graph in FIRST_STEPS
    ]
    published, found = (View(group_runs(side), ReportOptions()) for side in (runs[::2], runs[1::2]))

    page = Page(folder, "Gradient tracking with local updates: the paper's experiment")
    tol = runs[0].facts.tol
    page.section(
        "Table I", f"Rounds to a tolerance of {tol:g} with {AGENTS} agents. At the published steps:", *findings
    )
    page.table(table)
    if draw:
        _figure(page, "figure1", "Figure 1, at the published steps", published, "rounds")
        _figure(page, "figure1-found", "Figure 1, at the steps found here", found, "rounds")
        if runs[0].facts.ranks > 1 or runs[0].facts.clock != "measured":
            _figure(page, "figure1-seconds", "Figure 1 against time", published, "seconds", caveats(published.series))
        add_times(page, published)
        add_graphs(page, published)
    return [
        "",
        *table.lines(),
        "",
        "At the published steps:",
        *findings,
        caveats(published.series),
        "",
        f"Wrote {page.write()}",
    ]


def _figure(page: Page, name: str, title: str, view: View, cost: str, about: str = "") -> None:
    page.section(title, about)
    page.chart(name, curves_figure(view, METRICS["stationarity"], COSTS[cost]), title)


def _finding(graph: str, rounds: list[float | None]) -> str:
    """What local steps did on one graph, from the rounds that each T_o took."""
    reached = [count for count in rounds if count is not None]
    if len(reached) < len(rounds):
        return f"On the {graph} graph, {len(rounds) - len(reached)} of the runs missed the tolerance."
    if min(reached) > 0.95 * reached[0]:
        spread = f"{min(reached):,} to {max(reached):,}"
        return f"On the {graph} graph local steps gain nothing: every T_o takes {spread} rounds."
    shape = "grows with T_o" if reached == sorted(reached, reverse=True) else "is not monotone in T_o"
    return (
        f"On the {graph} graph local steps take {reached[0]} rounds down to {min(reached)}, at "
        f"T_o = {LOCAL_STEPS[reached.index(min(reached))]}; the gain {shape} ({', '.join(map(str, reached))})."
    )
