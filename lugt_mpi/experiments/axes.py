"""The values that each option takes in a sweep. Config's own checks say what a value is, so any option can vary."""

import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import fields

import numpy as np

from lugt_mpi.base import values as check
from lugt_mpi.base.errors import InputError
from lugt_mpi.config import LAUNCH_OPTIONS, PYTHON_OBJECT, Config, flag_of
from lugt_mpi.results.facts import DEFAULTS
from lugt_mpi.results.inputs import names_a_file
from lugt_mpi.results.record import Options

type Axes = dict[str, list[object]]  # of one product. Each of a method's parameters has its own, after PARAM
type Objects = dict[tuple[str, object], object]  # from Python, by the option and the text that stands for them

CHECKS: dict[str, check.Check] = {each.name: each.metadata["parse"] for each in fields(Config)}
MOST_CELLS = 100_000
PARAM = "param."
COLUMN_LISTS = ("ignore_columns", "one_hot")  # a flat list is one value of these
STEP_OPTIONS = ("step_size", "eta", "alpha")
TRUTH = {"true": True, "false": False}


def accepts(name: str, value: object) -> bool:
    try:
        CHECKS[name](value)
    except ValueError:
        return False
    return True


def takes_any_text(name: str) -> bool:
    """As the options for paths and names do."""
    return accepts(name, ",")


def values_in(name: str, words: list[str]) -> list[object]:
    """From the command line, where a comma parts two values unless it belongs to one."""
    if name in COLUMN_LISTS:
        return [[word] if word != "none" or len(words) == 1 else None for word in words]
    pieces = [piece for word in words for piece in _pieces(name, word)]
    return [TRUTH.get(piece.lower(), piece) if CHECKS[name] is check.flag else piece for piece in pieces]


def parameters_in(words: list[str]) -> dict[str, list[str]]:
    """From words such as beta=0.1,0.5. One with no name is a further value of the last."""
    values: dict[str, list[str]] = {}
    name = ""
    for piece in (piece for word in words for piece in word.split(",") if piece):
        given, _, value = piece.rpartition("=")
        if not (name := given.strip().replace("-", "_") or name):
            raise InputError(f"--param must be NAME=VALUE, with a number as the value, not {piece!r}")
        values.setdefault(name, []).append(value)
    return values


def overridden(options: Options, changes: Options) -> Options:
    """One way to give the step replaces the other, and parameters are replaced one by one."""
    if changes.keys() & {"step_size", "eta"}:
        options = {name: value for name, value in options.items() if name not in STEP_OPTIONS}
    merged = options | changes
    if isinstance(earlier := options.get("param"), dict) and isinstance(later := changes.get("param"), dict | list):
        words = [f"{name}={value}" for name, value in earlier.items()]
        merged["param"] = earlier | later if isinstance(later, dict) else words + later
    return merged


def settings_of(options: Options) -> list[Options]:
    settings = options.get("settings")
    if isinstance(settings, Mapping) and all(isinstance(each, Mapping) for each in settings.values()):
        settings = [{"name": name, **each} for name, each in settings.items()]
    if settings is None:
        return [{}]
    if not (isinstance(settings, list | tuple) and settings and all(isinstance(each, Mapping) for each in settings)):
        raise InputError(
            'settings must be tables of options: [settings."a name"] in a file, or {"a name": {...}} in Python'
        )
    return [dict(each) for each in settings]


def products_of(options: Options) -> tuple[list[Axes], Objects]:
    """One product for each setting, and the objects for which text stands in them."""
    common = {name: value for name, value in options.items() if name not in ("settings", *LAUNCH_OPTIONS)}
    objects: Objects = {}
    return [_axes(overridden(common, setting), objects) for setting in settings_of(options)], objects


def launch_of(options: Options) -> Options:
    launch = {name: options[name] for name in LAUNCH_OPTIONS if name in options}
    for name, value in launch.items():
        if isinstance(value, list):
            raise _cannot_vary(name)
    Config.of(launch)
    return launch


def require_few(cells: int) -> None:
    if cells > MOST_CELLS:
        raise InputError(f"a sweep must have from 1 to {MOST_CELLS:,} cells, but these lists make {cells:,}")


def is_object(value: object) -> bool:
    return isinstance(value, str) and value.startswith(PYTHON_OBJECT)


def _pieces(name: str, word: str) -> list[str]:
    if CHECKS[name] is check.text or (names_a_file(word) if takes_any_text(name) else accepts(name, word)):
        return [word]
    if re.fullmatch(r"[\d,]+", word) and re.search(r",0\d", word):
        raise InputError(
            f"{flag_of(name)} {word} may be one number or several: "
            "write a number with no comma, as in 10000 or 0.01, and part several by spaces"
        )
    return [piece for piece in word.split(",") if piece]


def _axes(options: Options, objects: Objects) -> Axes:
    axes: Axes = {}
    for name, given in options.items():
        if name in LAUNCH_OPTIONS:
            raise _cannot_vary(name)
        if name not in CHECKS:
            Config.of({name: given})  # which names the nearest
        if name == "param":
            axes |= _parameter_axes(given)
            continue
        values = _listed(name, given)
        names = list(given) if _is_named(name, given) else [None] * len(values)
        values = [None if _means_none(name, value, len(values)) else _checked(name, value) for value in values]
        axes[name] = [
            value if _is_plain(name, value) else _set_aside(name, value, label, objects)
            for value, label in zip(values, names, strict=True)
        ]
    for name, values in axes.items():
        if not values:
            raise InputError(f"the list for {flag_of(name.split('.')[0])} is empty: give it a value, or leave it out")
    return axes


def _parameter_axes(given: object) -> Axes:
    if not isinstance(given, Mapping):
        given = parameters_in([str(word) for word in (given if isinstance(given, list) else [given]) if word])
    axes: Axes = {}
    for name, values in given.items():
        key = str(name).replace("-", "_")
        listed = values if isinstance(values, list | tuple | range | np.ndarray) else [values]
        axes[PARAM + key] = [_parameter(key, value) for value in _all_of(listed)]
    return axes


def _parameter(name: str, value: object) -> float | None:
    return None if value in (None, "none") else (Config.of({"param": {name: value}}).param or {}).popitem()[1]


def _all_of(values: Collection[object]) -> list[object]:
    require_few(len(values))
    return list(values)


def _is_named(name: str, given: object) -> bool:
    """A dict gives objects their names, for an option that takes objects."""
    return isinstance(given, dict) and accepts(name, object()) and CHECKS[name] is not check.text


def _listed(name: str, given: object) -> list[object]:
    if isinstance(given, dict) and _is_named(name, given):
        return list(given.values())
    if isinstance(given, list) and name in COLUMN_LISTS and all(isinstance(each, str | int) for each in given):
        return [given]
    if isinstance(given, list) and name in ("data", "test_data") and not all(map(_is_source, given)):
        raise InputError(
            f"a list of arrays as {name} may be one data set or several: "
            'give one as a tuple, and several in a dict such as {"small": (A, b), "large": (C, d)}'
        )
    if isinstance(given, list | range) or (isinstance(given, tuple) and not accepts(name, given)):
        return _all_of(given)
    if isinstance(given, np.ndarray) and given.ndim == 1 and not accepts(name, given):
        return _all_of(given.tolist())
    return [given]


def _is_source(data: object) -> bool:
    return isinstance(data, str | os.PathLike | None) or callable(data)


def _means_none(name: str, value: object, count: int) -> bool:
    """For an option that is off by default, and has no other use for the word."""
    if not (isinstance(value, str) and value == "none") or DEFAULTS[name]:
        return False
    if CHECKS[name] is check.text:
        return count > 1
    return not os.path.isfile(value) if takes_any_text(name) else not accepts(name, value)


def _checked(name: str, value: object) -> object:
    if is_object(value) or not (value is None or accepts(name, value)):
        Config.of({name: value})  # which says what is wrong
    return value


def _is_plain(name: str, value: object) -> bool:
    """Whether sweep.json can hold it."""
    if value is None or isinstance(value, str | int | float):
        return True
    parsed = CHECKS[name](value)
    try:
        json.dumps(parsed)
    except TypeError:
        return False
    return parsed is not value


def _set_aside(name: str, value: object, label: object, objects: Objects) -> str:
    """The text that stands for an object. Different ones of one name are numbered."""
    label = label or getattr(value, "__name__", None) or "from Python"
    text, number = f"{PYTHON_OBJECT}{label}", 1
    while objects.setdefault((name, text), value) is not value:
        number += 1
        text = f"{PYTHON_OBJECT}{label} #{number}"
    return text


def _cannot_vary(name: str) -> InputError:
    return InputError(
        f"a sweep cannot vary {flag_of(name)}, which is for the whole launch and changes no result: "
        "give it one value, outside any settings"
    )
