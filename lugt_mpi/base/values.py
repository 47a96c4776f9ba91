"""Checks that turn an option, as text or as a Python value, into its value. They raise ValueError."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from numbers import Real
from typing import cast

Check = Callable[[object], object]

SECONDS = {"": 1, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
PREFIXES = {"": 1, "k": 1e3, "K": 1e3, "m": 1e6, "M": 1e6, "g": 1e9, "G": 1e9}
QUANTITY = re.compile(r"\s*([\d.]+(?:[eE][-+]?\d+)?)\s*([^\d\s]*)\s*")


def _finite(value: object) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def whole(least: int, most: int = 10**15) -> Check:
    def check(value: object) -> int:
        number = _finite(value)
        if not (least <= number <= most and number.is_integer()):
            raise ValueError(f"a whole number from {least} to {most:.0e}".replace("e+0", "e").replace("e+", "e"))
        return int(number)

    return check


def positive(value: object) -> float:
    if not _finite(value) > 0:
        raise ValueError("a positive number")
    return _finite(value)


def not_negative(value: object) -> float:
    if not _finite(value) >= 0:
        raise ValueError("a number that is 0 or more")
    return _finite(value)


def fraction(value: object) -> float:
    if not 0 <= _finite(value) < 1:
        raise ValueError("a number from 0 up to, but not including, 1")
    return _finite(value)


def chance(value: object) -> float:
    percent = isinstance(value, str) and value.strip().endswith("%")
    number = _finite(str(value).strip().removesuffix("%")) / 100 if percent else _finite(value)
    if not 0 <= number < 1:
        raise ValueError("a probability below 1, such as 0.05 or 5%")
    return number


def share(value: object) -> float:
    if not 0 < _finite(value) <= 1:
        raise ValueError("a number above 0, and at most 1")
    return _finite(value)


def duration(value: object) -> float:
    """In seconds."""
    if isinstance(value, Real):
        return not_negative(value)
    if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d)", str(value)):
        return 3600.0 * int(clock[1]) + 60 * int(clock[2]) + int(clock[3])
    match = QUANTITY.fullmatch(str(value))
    if not match or match[2] not in SECONDS or not _finite(match[1]) >= 0:
        raise ValueError("a duration such as 2ms, 60s, 10min, 1.5h or 01:30:00")
    return float(match[1]) * SECONDS[match[2]]


def rate(value: object) -> float:
    """In bits a second."""
    if isinstance(value, Real):
        return positive(value)
    match = QUANTITY.fullmatch(str(value))
    unit = match and re.fullmatch(r"([kKmMgG]?)(bit|bps|B)(/s)?", match[2])
    if not match or not unit or not _finite(match[1]) > 0:
        raise ValueError("a rate such as 100Mbit, 1Gbit or 12.5MB")
    return float(match[1]) * PREFIXES[unit[1]] * (8 if unit[2] == "B" else 1)


def durations(value: object) -> float | list[float] | str:
    """One, a sequence of them, or the path of a file."""
    if isinstance(value, str | os.PathLike) and os.path.isfile(value):
        return os.fspath(value)
    try:
        if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
            return [duration(each) for each in value]
        return duration(value)
    except ValueError:
        raise ValueError("a duration such as 2ms, or a file that exists, with one for each agent") from None


def factors_of(value: object) -> dict[str, float]:
    """A table of positive numbers, or words such as `3:5,7:2`."""
    words = (word.rpartition(":")[::2] for word in text(value).split(","))
    pairs = list(value.items() if isinstance(value, Mapping) else words)
    factors = {str(name).strip(): _finite(number) for name, number in pairs}
    if len(factors) < len(pairs) or not all(name and number > 0 for name, number in factors.items()):
        raise ValueError("AGENT:FACTOR,AGENT:FACTOR, with each agent once and a positive factor")
    return factors


def factors(value: object) -> str | None:
    return ",".join(f"{name}:{number:.15g}" for name, number in factors_of(value).items()) or None


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value)


def path(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("a path")
    return os.fspath(value)


def name_or_object(value: object) -> object:
    """Text, or from Python the thing itself."""
    if isinstance(value, Real) or (isinstance(value, str) and not value):
        raise ValueError("a name or a path")
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def one_of(*names: str, otherwise: Check | None = None, such_as: str = "") -> Check:
    def check(value: object) -> object:
        if isinstance(value, str) and value in names:
            return value
        try:
            if otherwise:
                return otherwise(value)
        except ValueError:
            pass
        *others, last = (*names, such_as) if such_as else names
        raise ValueError(f"{', '.join(others)} or {last}")

    return check


def none_or(other: Check) -> Check:
    """So that a sweep can list a run without a feature beside those with it."""
    return lambda value: None if isinstance(value, str) and value == "none" else other(value)


def any_of(*checks: Check) -> Check:
    def check(value: object) -> object:
        for each in checks:
            with suppress(ValueError):
                return each(value)
        raise ValueError

    return check


def with_parameter(name: str, parameter: Check) -> Check:
    """As in `dirichlet:0.5`."""

    def check(value: object) -> str:
        given, _, rest = str(value).partition(":")
        if given != name:
            raise ValueError
        return f"{name}:{parameter(rest)}"

    return check


def box(value: object) -> str:
    """Either end may be infinite."""
    name, low, high = str(value).split(":")
    if name != "box" or not float(low) < float(high):
        raise ValueError
    return f"box:{float(low)}:{float(high)}"


def rounds_in_order(value: object) -> str:
    """As in `steps:100,150`."""
    return ",".join(map(str, sorted(cast(int, whole(1)(each)) for each in str(value).split(","))))


def assignments(value: object) -> dict[str, float]:
    """A table of numbers, or words such as `beta=0.5`."""
    words = value if isinstance(value, list | tuple) else [value]
    pairs = value.items() if isinstance(value, Mapping) else (str(word).partition("=")[::2] for word in words)
    numbers = {str(name).strip().replace("-", "_"): _finite(number) for name, number in pairs}
    if not all(name.isidentifier() and math.isfinite(number) for name, number in numbers.items()):
        raise ValueError("NAME=VALUE, with a number as the value")
    return numbers
