"""JSON and CSV as the product writes them."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import orjson
lazy import msgspec

from lugt_mpi.base.errors import InputError
from lugt_mpi.base.files import atomic, reading
from lugt_mpi.results import FORMAT_VERSION, Json
from lugt_mpi.results.record import Record


def to_json(value: object) -> bytes:
    """Strict: whatever is not finite becomes null."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def write_json(path: Path, value: object) -> None:
    with atomic(path) as file:
        file.write(to_json(value))


def versioned(content: bytes, path: Path, newest: int = FORMAT_VERSION) -> Json:
    record = orjson.loads(content)
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise InputError(f"{path} was not written by lugt-mpi")
    if record["format_version"] > newest:
        raise InputError(f"{path} has format version {record['format_version']}: upgrade lugt-mpi to open it")
    return record


def read_json(path: Path) -> Json:
    with reading(path, "JSON"):
        return versioned(path.read_bytes(), path)


def read_record(path: Path) -> Record:
    try:
        return msgspec.convert(read_json(path), Record)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is not the result of a lugt-mpi run: {error}") from None


def to_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_inert(cell) for cell in row] for row in (header, *rows))
    return text.getvalue().encode()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with atomic(path) as file:
        file.write(to_csv(header, rows))


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
