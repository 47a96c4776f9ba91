"""What a user may choose about a report. Whatever is left out follows from what varies between the runs."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

from lugt_mpi.report.quantities import COSTS

COLUMN, PAGE = 3.5, 7.0  # inches, in a paper of two columns
INCHES = {"in": 1, "cm": 1 / 2.54, "mm": 1 / 25.4, "pt": 1 / 72.27}
NARROWEST, WIDEST = 2, 20  # inches; any less leaves no room between the labels


@dataclass(frozen=True)
class ReportOptions:
    metric: str | None = None
    best: str | None = None
    x_axis: str | None = None
    against: str | None = None
    panel: Sequence[str] | None = None
    colour: Sequence[str] | None = None
    line_style: Sequence[str] | None = None
    label: Sequence[Sequence[str]] = ()  # pairs of the old and the new
    width: float | None = None  # inches

    @classmethod
    def among(cls, options: Mapping[str, object]) -> Self:
        given = {each.name: options[each.name] for each in fields(cls) if each.name in options}
        return cls(**given)  # type: ignore[arg-type]  # the parser has checked them


def add_report_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("figures (the defaults follow from what varies)").add_argument
    add("--metric", metavar="COLUMN", help="the column of history.csv that leads, such as objective-gap")
    add("--best", choices=("lowest", "highest"), help="which end of the metric wins (default: highest for accuracy)")
    add("--x-axis", metavar="COST", help=f"the cost in figures and findings: {', '.join(COSTS)}")
    add("--against", metavar="OPTION", help="draw each run's outcome against this option, such as local-steps")
    for flags, what in ((["--panel"], "panel"), (["--colour", "--color"], "colour"), (["--line-style"], "line style")):
        add(*flags, type=_names, metavar="OPTION,...", help=f"a {what} for each value of these options, or none")
    add("--label", nargs=2, action="append", metavar=("OLD", "NEW"), help="rename a value, an option or an axis")
    add("--width", type=_inches, metavar="W", help="of each figure: column, page, or such as 3.3in, 84mm or 240pt")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip() not in ("", "none")]


def _inches(text: str) -> float:
    match = re.fullmatch(rf"(\d+(?:\.\d*)?) ?({'|'.join(INCHES)})", text)
    width = float(match[1]) * INCHES[match[2]] if match else {"column": COLUMN, "page": PAGE}.get(text, 0)
    if not NARROWEST <= width <= WIDEST:
        raise ArgumentTypeError(
            f"give column, page, or {NARROWEST}in to {WIDEST}in with a unit ({', '.join(INCHES)}), not {text!r}"
        )
    return width
