"""Where the ranks run, and whether they have enough cores."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lugt_mpi.base.cgroups import Quota, cpu_quotas
from lugt_mpi.base.threads import threads_asked

RANKS_ON_THIS_HOST = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")  # from MPICH's mpirun, and Open MPI's


class Host(NamedTuple):
    """As one rank sees it."""

    name: str
    machine: str  # containers on one kernel have different names, but share its cores, memory and clock
    cores: frozenset[int]
    threads: int
    quotas: tuple[Quota, ...]
    overrun: bool = False  # by all the ranks of the launch, of which a communicator may hold only some

    @classmethod
    def here(cls) -> Host:
        machine = name = os.uname().nodename
        with suppress(OSError):
            machine = Path("/proc/sys/kernel/random/boot_id").read_text()
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
        threads = min(threads_asked() or len(cores), len(cores))  # BLAS starts no more than it has cores for
        launched = max(int(os.environ.get(variable, 1)) for variable in RANKS_ON_THIS_HOST)
        overrun = launched * threads > (os.cpu_count() or 1)  # the other ranks may be bound to any of its cores
        return cls(name, machine, frozenset(cores), threads, tuple(cpu_quotas()), overrun)


class Layout(NamedTuple):
    hosts: tuple[str, ...]
    machines: int
    most_ranks_on_a_machine: int
    cores: int
    oversubscribed: bool

    @classmethod
    def of(cls, hosts: Sequence[Host]) -> Layout:
        by_machine: dict[str, list[Host]] = {}
        for host in hosts:
            by_machine.setdefault(host.machine, []).append(host)
        machines = by_machine.values()
        return cls(
            hosts=tuple(dict.fromkeys(host.name for host in hosts)),
            machines=len(machines),
            most_ranks_on_a_machine=max(map(len, machines)),
            cores=sum(map(_usable_cores, machines)),
            oversubscribed=any(map(_is_crowded, machines)) or any(host.overrun for host in hosts),
        )


def _usable_cores(ranks: list[Host]) -> int:
    cores = len(frozenset().union(*(rank.cores for rank in ranks)))
    if all(rank.quotas for rank in ranks):
        tightest = {min(rank.quotas) for rank in ranks}
        return min(cores, max(1, int(sum(quota.cores for quota in tightest))))
    return cores


def _is_crowded(ranks: list[Host]) -> bool:
    threads_under: Counter[Quota] = Counter()
    for rank in ranks:
        threads_under.update(dict.fromkeys(rank.quotas, rank.threads))
    over_quota = any(threads > quota.cores for quota, threads in threads_under.items())
    return over_quota or sum(rank.threads for rank in ranks) > _usable_cores(ranks)
