"""What a user's file holds, whatever its compression and encoding: bytes, text or arrays."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO
from zipfile import BadZipFile, ZipFile

import numpy as np
lazy import chardet
lazy from scipy import sparse
lazy from scipy.io import matlab

from lugt_mpi.base.arrays import Matrix
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.files import reading
from lugt_mpi.base.memory import require_memory
from lugt_mpi.base.units import show_bytes

COMPRESSED = (".gz", ".gzip", ".bz2", ".xz", ".zip")
ARRAY_FILES = (".npy", ".npz", ".mat")
# Real tables shrink 3 to 50 times. A file past both limits is refused as soon as it gets there.
MOST_EXPANSION, ANY_EXPANSION_UP_TO = 200, 250_000_000
COPIES = 4  # of a file's bytes are in memory while it is parsed
ENCODINGS = ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"]
DAMAGED = (BadZipFile, lzma.LZMAError, zlib.error, NotImplementedError, RuntimeError)
MARKET_BANNER = re.compile(r"\s*%+ ?MatrixMarket\b(.*)", re.IGNORECASE)  # some collections write only one %
# How files that are not text begin, and what to tell their owner.
SIGNATURES = {
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls)",
    rb"\x89HDF|MATLAB 7\.3": "HDF5, as is a MATLAB -v7.3 file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"ARROW1|FEA1": "a Feather file",
    rb"PK\x03\x04.{26}mimetype": "an OpenDocument file (.ods)",
    rb"PK\x03\x04": "a zip archive (if it is a workbook or NumPy's, end its name in .xlsx or .npz)",
    rb"PAR1": "Parquet under another name than .parquet",
    rb"\x93NUMPY": "a NumPy array under another name than .npy",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar": "an archive (7z, rar or tar)",
    rb"RD[XA]\d\n|X\n\0\0\0": "an R data file",
    rb"SQLite format": "an SQLite database",
    rb"<stata_dta>|\$FL[23]@": "a Stata or SPSS file",
    rb"%PDF-|\x89PNG|\xff\xd8\xff": "a PDF or a picture",
    rb"version https://git-lfs": "a Git LFS pointer, which `git lfs pull` replaces by the file",
}


def suffix_of(path: str) -> str:
    """The ending that tells the format: .csv for table.CSV.gz."""
    name = Path(path.lower())
    return Path(name.stem).suffix if name.suffix in COMPRESSED else name.suffix


def not_read(path: str, kind: str) -> InputError:
    return InputError(f"{path} is {kind}, and that format is not read: save its contents as CSV or .npy")


def require_room_for(path: str, size: int, packed: int | None = None) -> None:
    """For `size` bytes of a file, which came out of `packed` compressed ones."""
    if packed and size > max(ANY_EXPANSION_UP_TO, MOST_EXPANSION * packed):
        raise InputError(
            f"{path} expands to over {show_bytes(ANY_EXPANSION_UP_TO)} and over {MOST_EXPANSION} times its size, "
            "which is the limit. If that is meant, give it uncompressed"
        )
    require_memory(COPIES * size, f"reading {path}", "give each agent a file of its own, or use fewer rows")


def read_bytes(path: str) -> bytes:
    with reading(path, "a compressed file", *DAMAGED), open(path, "rb") as file:
        stream = _unpacked(path, file)
        if stream is file:
            require_room_for(path, os.path.getsize(path))
            return file.read()
        whole = io.BytesIO()
        while piece := stream.read(2**24):
            require_room_for(path, whole.tell() + len(piece), file.tell())
            whole.write(piece)
        return whole.getvalue()


def _unpacked(path: str, file: io.BufferedReader) -> IO[bytes] | io.BufferedIOBase:
    start = file.peek(10)
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if re.match(rb"BZh\d1AY&SY", start):
        return bz2.open(file)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open(file)
    if not path.lower().endswith(".zip"):
        return file
    archive = ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names)} files ({', '.join(names[:5])}): unpack it, and give one of them")
    return archive.open(names[0])


def text_of(content: bytes, path: str) -> str:
    """With \\n at the end of each line."""
    for signature, kind in SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            raise not_read(path, kind)
    encoding = chardet.detect(content, include_encodings=ENCODINGS, max_bytes=len(content) + 1)["encoding"]
    with reading(path, "CSV"):
        text = content.decode(encoding or "utf-8")
    if "\0" in text:
        raise InputError(f"{path} holds NUL characters, so it is not plain text: save it again as CSV in UTF-8")
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def holds_arrays(path: str) -> bool:
    """Octave and others also give the name .mat to text."""
    if suffix_of(path) != ".mat":
        return suffix_of(path) in ARRAY_FILES
    with reading(path, "a MATLAB file"), open(path, "rb") as file:
        start = file.read(256)
    return start.startswith(b"MATLAB") or b"\0\0" in start


@contextmanager
def open_arrays(path: str) -> Iterator[Mapping[str, Matrix]]:
    """The arrays of an .npy, .npz or .mat file, by name. Those of an .npz are read when they are asked for."""
    suffix = suffix_of(path)
    with (
        reading(path, f"a {suffix} file", *DAMAGED, MemoryError, KeyError, SyntaxError, TokenError),
        _without_pickles(path),
        io.BytesIO(read_bytes(path)) if path.lower().endswith(COMPRESSED) else open(path, "rb") as file,
    ):
        if suffix == ".npy":
            yield {"array": np.lib.format.read_array(file)}
        elif suffix == ".mat":
            yield _matlab_arrays(file, path)
        else:
            with np.lib.npyio.NpzFile(file) as arrays:
                if {"format", "shape", "data"} <= set(arrays):
                    file.seek(0)
                    yield {"matrix": sparse.load_npz(file)}
                else:
                    yield arrays


@contextmanager
def _without_pickles(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError(
            f"{path} holds Python objects, which are not read because loading them can run code. Save it again with "
            "words as y.astype(str), numbers as X.astype(float), and a sparse matrix as X.toarray() or in a .mat "
            "file with scipy.io.savemat"
        ) from None


def _matlab_arrays(file: IO[bytes], path: str) -> dict[str, Matrix]:
    with reading(path, "a MATLAB file", matlab.MatReadError, TypeError, IndexError):
        if matlab.matfile_version(file)[0] == 2:
            raise InputError(f"{path} is a MATLAB -v7.3 file, and that format is not read: save it with -v7")
        variables = matlab.loadmat(file, simplify_cells=True, spmatrix=False)
    arrays: dict[str, Matrix] = {}
    for name, value in variables.items():
        if not name.startswith("__"):
            arrays |= value if isinstance(value, dict) else {name: value}  # a struct counts as its fields
    return arrays
