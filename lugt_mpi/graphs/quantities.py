"""Durations and rates in the cells of a table: with a unit of their own, or under a title that gives one."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lugt_mpi.base import values
from lugt_mpi.base.cells import is_missing, plain_number
from lugt_mpi.base.errors import InputError

NUMBER_AND_UNIT = re.compile(r"(.*[\d.,])\s*(\D*)")


class Quantity(NamedTuple):
    name: str
    titles: str  # a pattern
    parse: Callable[[object], float]
    unit: str  # of a number that has none
    is_plausible: Callable[[float], bool]  # if such a number is not, it was meant in another unit
    example: str


LATENCY = Quantity("latency", "latency|delay", values.duration, "s", lambda seconds: seconds < 1, "20ms")
BANDWIDTH = Quantity("bandwidth", "bandwidth|linkspeedraw", values.rate, "bit", lambda bits: bits > 1000, "1Gbit")
LOSS = Quantity("loss", "(packet[ _-]?)?loss([ _-]?(rate|probability))?", values.chance, "", lambda _: True, "5%")
STEP_TIME = Quantity("time", r"(gradient|step)?[ _-]?time|seconds", values.duration, "s", lambda _: True, "2ms")


def unit_in(title: str, quantity: Quantity) -> str | None:
    """ms for `Latency (ms)` or `latency_ms`, nothing for `latency`, and None for the title of something else."""
    match = re.fullmatch(rf"(?:{quantity.titles})(?:[\W_]+(?:in )?(?P<unit>[^)\]]+)[)\]]?)?", title.strip(), re.I)
    try:
        if match and match["unit"]:
            quantity.parse("1" + _usual(match["unit"]))
    except ValueError:
        return None
    return match and (match["unit"] or "")


def decimal_marks(cells: Iterable[str], separator: str) -> str:
    """The mark that the cells of one table show, or both. Only between semicolons can 1.000 be a thousand."""
    numbers = [_number_and_unit(cell)[0] for cell in cells]
    point, comma = (
        any(plain_number(number, mark) and not plain_number(number, other) for number in numbers)
        for mark, other in (".,", ",.")
    )
    return "." if point and not comma else "," if comma and not point else ".," if separator == ";" else ""


def value_of(quantity: Quantity, cell: str, unit: str, where: str, marks: str = "") -> float:
    """NaN if the cell is empty. `unit` is its title's, and `marks` are its table's."""
    if quantity is BANDWIDTH and cell.lower() == "inf":
        return math.inf
    if is_missing(cell):
        return math.nan
    written, own_unit = _number_and_unit(cell)
    point, comma = (plain_number(written, mark) for mark in ".,")
    if point and comma and point != comma and (marks == ".," or (not marks and "," in written)):
        raise InputError(f"{where}: the mark in {cell!r} could be for decimals or thousands. Write it without one")
    number = comma or point if marks == "," else point or comma
    try:
        value = quantity.parse(f"{number}{_usual(own_unit or unit or quantity.unit)}")
    except ValueError as error:
        raise InputError(f"{where}: the {quantity.name} must be {error}, not {cell!r}") from None
    if not (own_unit or unit or quantity.is_plausible(value)):
        raise InputError(f"{where}: the {quantity.name} {cell} needs a unit, as in {quantity.example}")
    return value


def _number_and_unit(cell: str) -> tuple[str, str]:
    match = NUMBER_AND_UNIT.fullmatch(cell.strip())
    return (match[1], match[2]) if match else (cell, "")


def _usual(unit: str) -> str:
    """As the options spell it. Case matters only where it tells bytes from bits."""
    unit = unicodedata.normalize("NFKC", unit).strip()
    return unit if re.fullmatch(r".?B(/s|ps)?", unit) else unit.lower().replace("μ", "u").replace("b/s", "bps")
