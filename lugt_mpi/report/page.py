"""The report: one HTML page that needs no other file, with its figures and tables saved beside it."""

import base64
import html
import warnings
from pathlib import Path

from matplotlib.figure import Figure

from lugt_mpi.base.units import counted
from lugt_mpi.report import figures
from lugt_mpi.report.files import write_files
from lugt_mpi.report.series import Series
from lugt_mpi.report.style import render
from lugt_mpi.report.tables import Table, cost_table, time_table

MOST_RUN_PANELS = 8
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #111; background: #fff }
body { max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100%; margin-top: 1rem } h2 { margin-top: 2.5rem; break-after: avoid } img, tr { break-inside: avoid }
table { border-collapse: collapse; font-size: 0.85rem } thead { border-bottom: 2px solid #111 }
.wide { overflow-x: auto }
th, td { padding: 0.2rem 0.55rem; text-align: left } tbody tr { border-bottom: 1px solid #ddd }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
@media print { table { font-size: 7.5pt } }
"""
BANDS = (
    "Lines are medians over the seeds, and end when half of them have converged. "
    "Bands reach from the lowest to the highest of those still running."
)
CAVEATS = {
    "one process": "Runs in one process measured no communication.",
    "oversubscribed": "Oversubscribed runs had more ranks than cores, so their times include waiting for a core.",
    "side by side": "Runs side by side may have competed for caches, memory and the network.",
    "emulated": "Emulated runs waited for a modelled link, not a real one.",
}


class Page:
    def __init__(self, folder: Path, title: str) -> None:
        self._folder, self._title = folder, html.escape(title)
        self._parts: list[str] = []
        self._files: dict[str, bytes] = {}  # held back until it is known that all may be written

    def section(self, heading: str, *paragraphs: str) -> None:
        self._parts += [
            f"<h2>{html.escape(heading)}</h2>",
            *(f"<p>{html.escape(text)}</p>" for text in paragraphs if text),
        ]

    def figure(self, name: str, figure: Figure, description: str) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables show such labels whole
            self._files[f"{name}.png"] = render(figure, "png")
            figure.set_layout_engine("none")  # it is laid out now
            self._files[f"{name}.pdf"] = render(figure, "pdf")
        image = base64.b64encode(self._files[f"{name}.png"]).decode()
        width = round(100 * figure.get_figwidth())
        self._parts.append(
            f'<img alt="{html.escape(description)}" width="{width}" src="data:image/png;base64,{image}">'
        )

    def table(self, table: Table) -> None:
        self._files |= table.files()
        self._parts.append(table.html())

    def write(self) -> Path:
        body = "\n".join([f"<h1>{self._title}</h1>", *self._parts])
        page = f"<title>{self._title}</title><style>{STYLE}</style>\n{body}\n</html>\n"
        return write_files(self._folder, page, self._files)


def write_report(series: list[Series], folder: Path, refused: list[str]) -> Path:
    page = Page(folder, "lugt-mpi report")
    runs = [run for each in series for run in each.runs]
    tolerances = ", ".join(sorted({f"{run.facts.tol:g}" for run in runs}))
    page.section(
        "Cost to the tolerance",
        f"{counted(len(runs), 'run')} at a tolerance of {tolerances}. Costs are medians over the seeds, with a run "
        "that missed the tolerance counted as infinite. A dash means that half or more missed it.",
        *(f"Not run: {reason}" for reason in refused),
    )
    page.table(cost_table(series))
    page.figure("cost", figures.cost_figure(series), "Exchanges to the tolerance")
    for along, name in figures.AXES.items():
        about = BANDS * (along == "round")
        page.section(f"Stationarity against {name}", about, caveats(series) * (along == "seconds"))
        page.figure(
            f"error-{name.split()[0].strip(',')}", figures.error_figure(series, along), f"Stationarity against {name}"
        )
    for column, name in list(figures.COLUMNS.items())[1:]:
        if having := _having(series, column):
            page.section(f"{name.capitalize()} against rounds")
            page.figure(name.replace(" ", "-"), figures.error_figure(having, "round", column), name)
    if having := _having(series, "bound_left"):
        page.section("Theorem 1", "Both sides of (6), with the lowest objective so far in place of f*. The theorem "
                     "promises the inequality only at its own step sizes.")  # fmt: skip
        page.figure("bound", figures.bound_figure(having[:MOST_RUN_PANELS]), "Both sides of the bound")
    add_times(page, series)
    page.section("Graphs")
    page.figure("graphs", figures.graphs_figure(series), "The graphs")
    return page.write()


def add_times(page: Page, series: list[Series]) -> None:
    timed = [each for each in series if each.runs[0].facts.rounds]
    timed = [each for each in timed if each.runs[0].facts.ranks > 1] or timed[:1]
    shown = timed[:: -(-len(timed) // MOST_RUN_PANELS) or 1]
    some = f"The figure shows {len(shown)} of the series; each run's ranks.csv has the rest." * (
        len(shown) < len(series)
    )
    page.section("Time", "Seconds, as the mean over the ranks and the median over the seeds.", caveats(series), some)
    page.table(time_table(series))
    if shown:
        page.figure("ranks", figures.ranks_figure(shown), "Each rank's compute, communication and monitor time")


def caveats(series: list[Series]) -> str:
    found = {caveat for each in series for run in each.runs for caveat in run.facts.time_caveats}
    return " ".join(text for caveat, text in CAVEATS.items() if caveat in found)


def _having(series: list[Series], column: str) -> list[Series]:
    return [each for each in series if any(column in run.facts.columns for run in each.runs)]
