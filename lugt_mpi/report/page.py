"""One HTML page that needs no other file, with its figures and tables saved beside it."""

import base64
import html
from pathlib import Path

from matplotlib.figure import Figure

from lugt_mpi.report.figures import Chart
from lugt_mpi.report.files import write_files
from lugt_mpi.report.style import render
from lugt_mpi.report.tables import Table
from lugt_mpi.report.typeset import hypertext
from lugt_mpi.results.formats import to_csv

PIXELS_PER_INCH = 140  # a screen is further away than paper
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #111; background: #fff }
body { max-width: 66rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.5rem; break-after: avoid } figure, tr { break-inside: avoid } sub, sup { line-height: 0 }
.lead { font-size: 1.2rem; border-left: 4px solid #0072b2; padding-left: 1rem }
figure { display: inline-table; vertical-align: top; margin: 1rem 1.5rem 1rem 0 } img { max-width: 100% }
figcaption { display: table-caption; caption-side: bottom } figcaption, .files { font-size: 0.85rem }
.files { color: #666; display: block }
table { border-collapse: collapse; font-size: 0.85rem } thead { border-bottom: 2px solid #111 }
.wide { overflow-x: auto; margin-top: 1rem }
th, td { padding: 0.2rem 0.5rem; text-align: left } tbody tr { border-bottom: 1px solid #ddd }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
@media print { table { font-size: 7.5pt } }
"""


class Page:
    def __init__(self, folder: Path, title: str) -> None:
        self._folder, self._title = folder, html.escape(title)
        self._parts: list[str] = []
        self._files: dict[str, bytes] = {}  # held back until it is known that all may be written

    def lead(self, text: str) -> None:
        self._parts.append(f'<p class="lead">{hypertext(text)}</p>')

    def section(self, heading: str, *paragraphs: str) -> None:
        self._parts.append(f"<h2>{hypertext(heading)}</h2>")
        self.text(*paragraphs)

    def text(self, *paragraphs: str) -> None:
        self._parts += [f"<p>{hypertext(text)}</p>" for text in paragraphs if text]

    def chart(self, name: str, chart: Chart, caption: str) -> None:
        self._files[f"{name}-data.csv"] = to_csv(chart.header, chart.rows)
        self.figure(name, chart.figure, caption)

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        self._files[f"{name}.png"] = render(figure, "png")
        figure.set_layout_engine("none")  # it is laid out now
        self._files[f"{name}.pdf"] = render(figure, "pdf")
        image = base64.b64encode(self._files[f"{name}.png"]).decode()
        width = round(PIXELS_PER_INCH * figure.get_figwidth())
        files = ", ".join(file for file in (f"{name}.pdf", f"{name}-data.csv") if file in self._files)
        self._parts.append(
            f'<figure><img alt="{html.escape(caption)}" width="{width}" src="data:image/png;base64,{image}">'
            f'<figcaption>{hypertext(caption)}<span class="files">{files}</span></figcaption></figure>'
        )

    def table(self, table: Table, shown: bool = True) -> None:
        self._files |= table.files()
        if shown:
            self._parts.append(f'{table.html()}<span class="files">{", ".join(table.files())}</span>')

    def write(self) -> Path:
        body = "\n".join([f"<h1>{self._title}</h1>", *self._parts])
        page = f"<title>{self._title}</title><style>{STYLE}</style>\n{body}\n</html>\n"
        return write_files(self._folder, page, self._files)
