"""Reading users' files with clear errors, and writing ours so that a crash cannot damage them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
lazy import shutil

from lugt_mpi.base.errors import InputError


@contextmanager
def reading(path: str | Path, kind: str, *malformed: type[Exception]) -> Iterator[None]:
    """Turn what a library raises on a bad file into one message that names the file."""
    malformed += (ValueError, EOFError)
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}. Check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it again as {kind} in UTF-8") from None
    except malformed as error:
        raise InputError(f"{path} is not valid as {kind}: {str(error).strip()}") from None


def read_text(path: str | Path) -> str:
    return Path(path).read_text(encoding="utf-8-sig")


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all; an older one survives any failure."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)  # --out may have been deleted in mid-run
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            try:
                partial.replace(path)
            except FileNotFoundError:  # or during this very write
                file.seek(0)
                with atomic(path) as again:
                    shutil.copyfileobj(file, again)
    finally:
        partial.unlink(missing_ok=True)
