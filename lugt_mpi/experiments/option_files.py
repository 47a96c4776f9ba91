"""Options from a file: TOML, or the result.json of a run to repeat."""

import json
import os
import tomllib

from lugt_mpi.base import values as check
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.files import read_text, reading
from lugt_mpi.config import LAUNCH_OPTIONS, flag_of
from lugt_mpi.experiments.axes import CHECKS, STEP_OPTIONS, overridden, settings_of, takes_any_text
from lugt_mpi.results.inputs import names_a_file
from lugt_mpi.results.record import Options

PLURALS = {
    "method": "methods",
    "topology": "topologies",
    "gossip": "gossips",
    "step_size": "step_sizes",
    "seed": "seeds",
}


def over_file(path: str, given: Options) -> Options:
    """The file's options, where `given` has none."""
    options = read_options(path)
    for setting in settings_of(options) if "settings" not in given else []:
        for name in sorted(_subjects(setting) & _subjects(given)):
            raise InputError(f"the settings in {path} have their own {name}: change it there")
    return overridden(options, given)


def read_options(path: str) -> Options:
    if path.endswith(".json"):
        with reading(path, "a result.json", KeyError, TypeError):
            saved = dict(json.loads(read_text(path))["config"])
        return {name: tuple(value) if isinstance(value, list) else value for name, value in saved.items()}  # no axis
    with reading(path, "TOML"):
        table = tomllib.loads(read_text(path))
    options = _spelled_out(table, os.path.dirname(path))
    if "settings" in options:
        options["settings"] = [_spelled_out(each, os.path.dirname(path)) for each in settings_of(options)]
    return options


def _subjects(options: Options) -> set[str]:
    """What these options decide, by the name that a message gives it."""
    parameters = options["param"] if isinstance(options.get("param"), dict) else {}
    names = {"step" if name in STEP_OPTIONS else flag_of(name) for name in options.keys() - {"param"}}
    return names | {f"--param {name}" for name in parameters}


def _spelled_out(table: Options, folder: str) -> Options:
    singular = {plural: name for name, plural in PLURALS.items()}
    options = {singular.get(name := key.replace("-", "_"), name): value for key, value in table.items()}
    for name in options.keys() & CHECKS.keys() - {*LAUNCH_OPTIONS}:
        if takes_any_text(name) and CHECKS[name] is not check.text:
            options[name] = _found(options[name], folder)
    return options


def _found(value: object, folder: str) -> object:
    """A path that leads nowhere from here is looked for beside the file. A bare word is a name, not a path."""
    if isinstance(value, list):
        return [_found(each, folder) for each in value]
    if not isinstance(value, str) or not {".", "/"} & set(value):
        return value
    beside = os.path.join(folder, value)
    if "+" in value and not (os.path.exists(value) or os.path.exists(beside)):
        return "+".join(str(_found(part, folder)) for part in value.split("+"))
    is_there = os.path.exists(beside) or _is_in_a_form(beside, folder)
    return beside if is_there and not names_a_file(value) else value


def _is_in_a_form(path: str, folder: str) -> bool:
    """As file.py:name or a pattern. The folder's own name must not be taken for a part of either."""
    return any(mark in path.removeprefix(folder) for mark in ":{") and names_a_file(path)
