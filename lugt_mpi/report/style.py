"""One look for all figures: drawn at their printed size in a Times, with dashes and markers for a grey print."""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.files import atomic
from lugt_mpi.report.colours import COLOURS
from lugt_mpi.report.options import COLUMN, PAGE
from lugt_mpi.report.typeset import mathtext
from lugt_mpi.results.ownership import AUTHOR

FONT = "STIXGeneral"  # comes with Matplotlib
DASHES = ((), (4, 1.6), (1, 1.3), (5, 1.4, 1, 1.4), (8, 2), (4, 1.2, 1, 1.2, 1, 1.2))
MARKERS = "osD^vPX"  # one more than the dashes, so that 42 pairs differ
LONGEST_LABEL = 70
LETTERS_PER_INCH = 17
NARROWEST_PANEL = 1.7  # inches
DPI = 200


class Look(NamedTuple):
    colour: str
    dashes: int
    marker: int | None

    @classmethod
    def nth(cls, index: int) -> Self:
        return cls(COLOURS[index % len(COLOURS)], index, index)

    def line(self, x: Array | Sequence[float] = (), y: Array | Sequence[float] = ()) -> Line2D:
        dashes = DASHES[self.dashes % len(DASHES)]
        line = Line2D(x, y, color=self.colour, linewidth=1.1, linestyle=(0, dashes) if dashes else "-")
        if self.marker is not None:
            line.set(marker=MARKERS[self.marker % len(MARKERS)], markersize=3.6, mfc="white", markeredgewidth=0.8)
        return line


@contextmanager
def for_print() -> Iterator[None]:
    """Both making a figure and saving it read these settings."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()  # a user's own may ask for LaTeX, or crop the figure to another width
        matplotlib.rc("font", family=FONT, size=9)
        matplotlib.rc("mathtext", fontset="stix")
        matplotlib.rc("pdf", fonttype=42)  # publishers refuse the default, Type 3
        matplotlib.rc("axes", titlesize=9, titlepad=4, labelpad=2, linewidth=0.6)
        matplotlib.rc("axes.formatter", use_mathtext=True, useoffset=False)
        for ticks in ("xtick", "ytick"):
            matplotlib.rc(
                ticks, labelsize=8, **{"major.width": 0.6, "major.size": 2.5, "major.pad": 2, "minor.size": 1.5}
            )
        matplotlib.rc("legend", fontsize=8, frameon=False, handlelength=3.2, columnspacing=1.2, labelspacing=0.3)
        yield


def draw_line(axes: Axes, x: Array, y: Array, look: Look, index: int = 0) -> Line2D:
    """The `index`th line of a panel. Its markers are staggered, so that lines that coincide all show."""
    line = axes.add_line(look.line(x, y))
    axes.autoscale(axis="y")
    # Matplotlib fails to space markers along a line with no visible point, and x = 0 is hidden on a logarithmic axis.
    if (np.isfinite(y) & (x > 0)).sum() > 1:
        line.set_markevery((0.035 * (1 + index % 6), 0.22))
    return line


def shortened(text: str, longest: int = LONGEST_LABEL) -> str:
    text = " ".join(text.split())
    return text if len(text) <= longest else text[: longest // 2] + "…" + text[-(longest // 2 - 1) :]


def literal(text: str, inches: float = PAGE) -> str:
    """Any text as Matplotlib must be given it, in lines that fit this width."""
    font = get_font(findfont(FONT))
    letters = max(12, int(inches * LETTERS_PER_INCH))
    lines = textwrap.wrap(shortened(text).replace(" = ", "\xa0=\xa0"), letters, break_on_hyphens=False)
    return "\n".join(mathtext(line, lambda mark: bool(font.get_char_index(ord(mark)))) for line in lines)


def roomy() -> ConstrainedLayoutEngine:
    return ConstrainedLayoutEngine(h_pad=0.04, w_pad=0.04, hspace=0.06, wspace=0.04)


def panels(count: int, width: float | None = None, in_a_row: int = 0) -> tuple[Figure, list[Axes]]:
    """One panel is a column wide, and more are a page wide. `in_a_row` is a wish."""
    width = width or (COLUMN if count == 1 else PAGE)
    most = max(1, int(width / NARROWEST_PANEL))
    rows = -(-count // (in_a_row if 1 < in_a_row <= most else min(3 if count < 7 else 4, most)))
    columns = -(-count // rows)
    height = min(max(0.68 * width / columns, 1.8), 3.6)
    figure = Figure(figsize=(width, height * rows), layout=roomy())
    return figure, [tidy(figure.add_subplot(rows, columns, place + 1)) for place in range(count)]


def panel_width(axes: Axes) -> float:
    """Roughly, in inches, before the figure is laid out."""
    assert axes.figure
    grid = axes.get_gridspec()
    return (axes.figure.bbox.width / axes.figure.dpi - 0.6) / (grid.ncols if grid else 1)


def add_legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Below the panels, in as few rows as fit. The figure grows to hold it."""
    if not handles:
        return
    width, height = figure.get_size_inches()
    names = [literal(label, width - 0.5) for label in labels]
    renderer = FigureCanvasAgg(figure).get_renderer()  # type: ignore[no-untyped-call]
    for columns in dict.fromkeys(-(-len(names) // rows) for rows in range(-(-len(names) // 8), len(names) + 1)):
        legend = figure.legend(handles, names, loc="outside lower center", ncols=columns, borderaxespad=0.1)
        box = legend.get_window_extent(renderer)
        if box.width / figure.dpi <= width or columns == 1:
            break
        legend.remove()
    figure.set_figheight(height + box.height / figure.dpi)


def tidy(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.9", linewidth=0.5)
    axes.set_axisbelow(True)
    return axes


def plottable(values: Array) -> Array:
    """For a logarithmic axis: gaps for zeros, and for the overflow of a diverged run."""
    return np.where((values > 0) & (values < 1e60), values, np.nan)


@for_print()
def render(figure: Figure, kind: str, dpi: int = DPI) -> bytes:
    content = io.BytesIO()
    undated = {"CreationDate": None} if kind == "pdf" else {}  # so that the same runs give the same file
    figure.savefig(content, format=kind, dpi=dpi, metadata={"Author": AUTHOR, **undated})
    return content.getvalue()


def save(figure: Figure, path: Path, dpi: int = DPI) -> None:
    content = render(figure, path.suffix[1:], dpi)
    with atomic(path) as file:
        file.write(content)
