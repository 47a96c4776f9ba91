"""Keep the compiled kernel on disk, and never load one that is stale or damaged."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numba
from numba.core.caching import FunctionCache

from lugt_mpi.base.files import atomic


def compile_cached(
    function: Callable[..., int], signature: object, sources: Iterable[Path], **options: object
) -> Callable[..., int]:
    """Numba watches only the function's own file, not the `sources` that it takes code from, and checks no sums."""
    function.__qualname__ += "_" + _digest(sources)[:16]
    compiled: Callable[..., int]
    try:
        folder = Path(FunctionCache(function).cache_path)
        pattern, checksum = f"*.{function.__qualname__}-*.nb[ic]", folder / f"{function.__qualname__}.sha256"
        files = sorted(folder.glob(pattern))
        intact = checksum.exists() and checksum.read_bytes() == _digest(files).encode()
        for damaged in () if intact else files:
            damaged.unlink(missing_ok=True)
        compiled = numba.njit(signature, cache=True, **options)(function)
    except RuntimeError, OSError:  # there is nowhere to write a cache
        compiled = numba.njit(signature, **options)(function)
        return compiled
    if not (intact and compiled.stats.cache_hits):  # type: ignore[attr-defined]
        with suppress(OSError), atomic(checksum) as file:
            file.write(_digest(sorted(folder.glob(pattern))).encode())
    return compiled


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
