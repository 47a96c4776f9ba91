"""history.csv: written as a run goes, and read back also after a spreadsheet or pandas has saved it again."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import orjson

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.files import atomic, reading
from lugt_mpi.results.folder import is_open_as

FIRST_COLUMNS: tuple[str, ...] = (
    "round",
    "iteration",
    "exchanges",
    "seconds",
    "objective",
    "stationarity",
    "consensus_error",
)
ROWS_AT_ONCE = 10_000


class Header(NamedTuple):
    """The first line of a table of ours, and what it shows of how the table was saved."""

    names: list[str]
    separator: str
    kept: slice  # leaves out a row index before the columns, and empty ones after them

    @classmethod
    def of(cls, line: str) -> Self:
        separator = max(",;\t", key=line.count)
        cells = line.replace('"', "").rstrip(f"{separator}\r\n").split(separator)
        kept = slice(int(cells[0] in ("", "Unnamed: 0")), len(cells))
        return cls(cells[kept], separator, kept)

    def restored(self, line: str) -> str:
        """A row of numbers as we wrote it, without its line end."""
        line = line.rstrip("\n").replace('"', "")
        if (
            self.separator == ","
            and line.count(",") + 1 == len(self.names) == self.kept.stop
            and ",," not in f",{line},"
        ):
            return line
        cells = (line if self.separator == "," else line.replace(",", ".")).split(self.separator)
        if len(cells) < self.kept.stop or any(cells[self.kept.stop :]):
            raise ValueError(f"the row {line[:40]}… does not have the header's {len(self.names)} cells")
        return ",".join(cell or "nan" for cell in cells[self.kept])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Header, Iterator[str]]]:
    with reading(path, "a history"), path.open(encoding="utf-8-sig") as file:
        lines = (line for line in file if line.strip(',;\t" \n'))
        yield Header.of(next(lines, "")), lines


def read_history(path: Path, every: int = 1) -> dict[str, Array]:
    """Each column of a history: every so many rows, and the last."""
    with _opened(path) as (header, lines):
        if not header.names:  # interrupted before the first round
            return {}
        pieces, last = [np.empty((0, len(header.names)))], []
        while some := list(islice(lines, every * max(1, ROWS_AT_ONCE // every))):
            pieces.append(_numbers([header.restored(line) for line in some[::every]]))
            last = some[-1:] if (len(some) - 1) % every else []
        pieces += [_numbers([header.restored(line)]) for line in last]
        return dict(zip(header.names, np.concatenate(pieces).T, strict=True))


def _numbers(rows: list[str]) -> Array:
    """As JSON, which is read several times as fast as by NumPy."""
    text = f"[[{'],['.join(rows)}]]".lower()
    try:
        return np.array(orjson.loads(text.replace("nan", "null") if "n" in text else text), dtype=float)
    except orjson.JSONDecodeError:  # NumPy's error names the cell
        return np.loadtxt(rows, delimiter=",", ndmin=2, comments=None)


def _lines(columns: list[Array]) -> bytearray:
    """From one JSON list of all the cells. Python's own formatting would cost more than the rounds that it records."""
    cells = np.array(columns, dtype=float).T.ravel()
    text = bytearray(orjson.dumps(cells, option=orjson.OPT_SERIALIZE_NUMPY))
    characters = np.frombuffer(text, np.uint8)
    characters[0], characters[-1] = ord(" "), ord(",")
    ends = np.flatnonzero(characters == ord(",")).reshape(-1, len(columns))
    of_counts = ends[:, [column.dtype.kind == "i" for column in columns]]
    of_counts = of_counts[characters[of_counts - 2] == ord(".")]  # from 1e16 on, they have an exponent instead
    characters[of_counts - 2] = characters[of_counts - 1] = ord(" ")
    characters[ends[:, -1]] = ord("\n")
    lines = text.replace(b" ", b"")
    return lines.replace(b"null", b"nan") if b"u" in lines else lines


class HistoryFile:
    """A history that grows. It keeps the columns that it began with."""

    def __init__(self, path: Path, rows: int, last_row: Mapping[str, float | None] | None) -> None:
        """A checkpoint vouches for the first `rows`, up to `last_row`; later ones are computed again."""
        self._path = path
        self._names = _cut_back(path, rows, last_row) if last_row else []
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b" if last_row else "w+b")

    def append(self, figures: dict[str, Array]) -> None:
        if not self._names:
            self._names = list(dict.fromkeys([*FIRST_COLUMNS, *figures]))
            self._file.write(",".join(self._names).encode() + b"\n")
        unknown = np.full(len(figures["round"]), np.nan)
        self._file.write(_lines([figures.get(name, unknown) for name in self._names]))
        self._file.flush()

    def sync(self) -> int:
        """The number of bytes that are now safely on disk."""
        os.fsync(self._file.fileno())
        return self._file.tell()

    def is_in_place(self) -> bool:
        return is_open_as(self._file, self._path)

    def put_back(self) -> None:
        """A file that was deleted can be read for as long as it is open."""
        with reading(self._path, "a history"), atomic(self._path) as copy:
            self._file.seek(0)
            shutil.copyfileobj(self._file, copy)
            reopened = os.fdopen(os.dup(copy.fileno()), "r+b")  # not by name: that may be deleted again
        self._file.close()
        self._file = reopened
        self._file.seek(0, os.SEEK_END)

    def close(self) -> None:
        self._file.close()


def _cut_back(path: Path, rows: int, last_row: Mapping[str, float | None]) -> list[str]:
    """Write the first `rows` again in our own form, and return the columns. A refusal leaves the file as it is."""

    def refusal(fault: str) -> InputError:
        return InputError(f"{path} {fault}: restore it, or start a new run")

    with _opened(path) as (header, lines), atomic(path) as file:
        if missing := [name for name in FIRST_COLUMNS if name not in header.names]:
            raise refusal(f"has no column {missing[0]}")
        if added := [name for name in header.names if name not in last_row]:
            raise refusal(f"has a column {added[0]!r} that the run did not write")
        file.write(",".join(header.names).encode() + b"\n")
        vouched, iterations = map(header.restored, islice(lines, rows)), []
        while some := list(islice(vouched, ROWS_AT_ONCE)):
            iterations += _numbers(some)[:, header.names.index("iteration")].tolist()
            file.write("\n".join([*some, ""]).encode())
        if len(iterations) < rows:
            raise refusal(f"is shorter than at the checkpoint, with {len(iterations):,} of {rows:,} rows")
        if iterations != sorted(iterations) or iterations[-1] != last_row["iteration"]:
            raise refusal("has had rows moved, added or deleted since the checkpoint")
    return header.names
