"""A job never replaces a file that it reads, not even one that the product wrote."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from lugt_mpi.base.errors import InputError
from lugt_mpi.config import flag_of
from lugt_mpi.data.agent_files import AGENT_FIELD
from lugt_mpi.results import SOLUTION

NOT_INPUTS = ("out", "name")  # any other text may name a file, so that a new option is covered as it is


def require_not_inputs(replaced: Iterable[Path], options: Iterable[Mapping[str, object]]) -> None:
    """Files are compared, not their names, so no link hides one."""
    doomed = {_identity(path): path for path in replaced if path.exists()}
    if not doomed:
        return
    given = {(name, text) for each in options for name in each.keys() - NOT_INPUTS for text in _texts(each[name])}
    for name, text in sorted(given):
        for file in filter(os.path.isfile, _files(text)):
            if path := doomed.get(_identity(file)):
                raise InputError(
                    f"this would replace {path}, which {flag_of(name)} reads: read a copy, or choose another --out"
                )


def names_a_file(text: str) -> bool:
    """Or a folder, in any of the forms that an option may have."""
    return any(map(os.path.exists, _files(text)))


def _texts(value: object) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    return [os.fspath(each) for each in values if isinstance(each, str | Path)]


def _files(text: str) -> Iterator[str]:
    """As it is, as file.py:name, as A+B, as a run's folder, and as a pattern."""
    yield from (text, text.rpartition(":")[0], *text.split("+"), os.path.join(text, SOLUTION))
    if AGENT_FIELD.search(text):
        yield from glob.iglob(AGENT_FIELD.sub("[0-9 ]*", glob.escape(text)))


def _identity(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino
