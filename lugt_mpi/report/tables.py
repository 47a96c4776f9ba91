"""Tables as CSV, LaTeX, HTML and plain text. In each, a user's text stays text."""

import math
from typing import NamedTuple

from lugt_mpi.report.typeset import hypertext, latex
from lugt_mpi.results.formats import to_csv


class Cell(NamedTuple):
    """A value for CSV, and how a person reads it."""

    value: object
    text: str


class Table(NamedTuple):
    name: str
    header: list[str]
    rows: list[list[object]]

    def files(self) -> dict[str, bytes]:
        return {f"{self.name}.csv": self.csv(), f"{self.name}.tex": self.latex().encode()}

    def csv(self) -> bytes:
        return to_csv(self.header, (map(_value, row) for row in self.rows))

    def latex(self) -> str:
        top, *body = (" & ".join(map(latex, row)) + r" \\" for row in self._cells())
        columns = "".join("l" if text else "r" for text in self._is_text())
        below_top = r"\hline\noalign{\smallskip}"  # or an exponent touches the rule
        return "\n".join(
            [rf"\begin{{tabular}}{{{columns}}}", r"\hline", top, below_top, *body, r"\hline", r"\end{tabular}", ""]
        )

    def html(self) -> str:
        sides = ["" if text else ' class="number"' for text in self._is_text()]

        def row(tag: str, cells: list[str]) -> str:
            return (
                "<tr>"
                + "".join(f"<{tag}{s}>{hypertext(c)}</{tag}>" for s, c in zip(sides, cells, strict=True))
                + "</tr>"
            )

        top, *body = self._cells()
        return (
            f'<div class="wide"><table><thead>{row("th", top)}</thead>\n'
            + "\n".join(row("td", cells) for cells in body)
            + "</table></div>"
        )

    def lines(self) -> list[str]:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        formats = [f"{'<' if text else '>'}{width}" for text, width in zip(self._is_text(), widths, strict=True)]
        return ["  ".join(map(format, row, formats, strict=True)).rstrip() for row in cells]

    def _cells(self) -> list[list[str]]:
        return [self.header, *([_shown(cell) for cell in row] for row in self.rows)]

    def _is_text(self) -> list[bool]:
        return [any(isinstance(_value(row[column]), str) for row in self.rows) for column in range(len(self.header))]


def _value(cell: object) -> object:
    return cell.value if isinstance(cell, Cell) else cell


def _shown(cell: object) -> str:
    if isinstance(cell, Cell):
        return cell.text
    if not isinstance(cell, int | float):
        return "–" if cell is None else str(cell)
    return f"{cell:,.0f}" if cell >= 1000 or float(cell).is_integer() else f"{cell:.3g}"


def finite(value: float) -> float | None:
    if not math.isfinite(value):
        return None
    return int(value) if float(value).is_integer() else value
