"""What an objective is put together from, and whether that will fit."""

from typing import NamedTuple

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.memory import require_memory
from lugt_mpi.network import Group
from lugt_mpi.problems.facts import Origin
from lugt_mpi.problems.objective import Batches, DataTerm, HeldOut

STATE_COPIES = 20  # vectors of m numbers that an agent needs, with the buffers and the monitor


class Parts(NamedTuple):
    term: DataTerm
    start: Array
    origin: Origin
    batches: Batches | None = None
    held_out: HeldOut | None = None
    smoothness: Array | None = None  # each agent's L, if the term cannot give it


def starting_point(usual: Array, x0: Array | None) -> Array:
    if x0 is not None and len(x0) != len(usual):
        raise InputError(
            f"--x0 has {len(x0):,} numbers, but this problem has {len(usual):,} variables: "
            "give a start that was found with the same features, classes and model"
        )
    return usual if x0 is None else x0.astype(usual.dtype, copy=False)


def require_memory_for(group: Group, numbers: int) -> None:
    needed = 8 * numbers * group.layout.most_ranks_on_a_machine
    group.on_each(lambda: require_memory(needed, "this problem", "make it smaller, or spread it over more hosts"))
