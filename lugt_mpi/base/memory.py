"""Refuse a size that cannot fit, before trying it."""

import gc
import os
from contextlib import suppress
from pathlib import Path

from lugt_mpi.base.cgroups import memory_limits
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.units import show_bytes

WORTH_COLLECTING = 500_000  # numbers; a collection takes about as long as a few steps on so many


def require_memory(needed: float, what: str, cure: str) -> None:
    limit = min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *memory_limits()])
    if needed > limit:
        raise InputError(
            f"{what} would need about {show_bytes(needed)} of memory, and this job has {show_bytes(limit)}: {cure}"
        )


def make_room(numbers: int) -> None:
    """For vectors of this length. An earlier engine's hang in reference cycles, and the collector counts no bytes."""
    if numbers >= WORTH_COLLECTING:
        gc.collect()


def peak_memory() -> int | None:
    """The most bytes that this process has had resident, where the system says."""
    with suppress(OSError, IndexError):
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return None
