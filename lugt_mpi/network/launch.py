"""Join the ranks that a launcher started. Its variables say whether to start MPI, and MPI says whether that worked."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lugt_mpi.base.errors import InputError
from lugt_mpi.network.group import Group

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

# The variables for a rank's number and for the number of ranks. Slurm's come late: mpirun starts its helpers with srun.
LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_ID", ""),  # mpirun -pmi-port
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PALS_RANKID", ""),
    ("ALPS_APP_PE", ""),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("PMIX_RANK", ""),
)
ON_THIS_HOST = "MPI_LOCALNRANKS"  # from MPICH's mpirun
MPICH_SHARED_BYTES_PER_RANK = 5.4e6


class Launch(NamedTuple):
    """What the launcher announced, which is known even if MPI cannot start."""

    variable: str | None = None
    rank: int = 0
    size: int | None = 1

    @classmethod
    def here(cls) -> Launch:
        for rank, size in LAUNCHERS:
            # A launcher that gives no size is known by its rank. SLURM_PROCID is not: a batch script has it too.
            if size in os.environ or (rank in os.environ and rank != "SLURM_PROCID"):
                count = int(os.environ[size]) if size in os.environ else None
                return cls(size if count else rank, int(os.environ.get(rank, 0)), count)
        return cls()

    @property
    def has_others(self) -> bool:
        return max(self.size or 1, self.rank + 1, _ranks_on_this_host()) > 1

    @property
    def speaks(self) -> bool:
        """Is it for this process to explain a refusal? Rank 0 may not know that there are others."""
        return self.rank == 0 or (self.rank == 1 and self.size is None and _ranks_on_this_host() == 1)


def connect(comm: Intracomm | None = None) -> Group:
    """The ranks of `comm`; without one, all that the launcher started; with no launcher, this process."""
    if comm is None:
        launch = Launch.here()
        if launch.size == 1 or _typed_in_srun_shell():
            return Group()
        comm = _start_world(launch)
    from lugt_mpi.network.mpi import MpiGroup

    return MpiGroup(comm)


def _typed_in_srun_shell() -> bool:
    """After `srun --pty bash`, the shell is the task. What is typed there inherits its variables, but has no peers."""
    if "SLURM_PTY_PORT" not in os.environ:
        return False
    with suppress(OSError, KeyError):
        task = int(os.environ["SLURM_TASK_PID"])
        os.close(os.open("/dev/tty", os.O_RDONLY))  # the tasks of a further srun have no terminal
        entries = os.fsdecode(Path(f"/proc/{task}/environ").read_bytes()).split("\0")
        shell = {name: value for name, _, value in (entry.partition("=") for entry in entries)}
        # Only an interactive shell gives each command a process group of its own; an mpirun adds variables.
        return os.getpgrp() != task and _announced(shell) == _announced(os.environ)
    return False


def _announced(environment: Mapping[str, str]) -> list[str | None]:
    return [environment.get(name) for names in (*LAUNCHERS, (ON_THIS_HOST, "PMI_FD")) for name in names if name]


def _ranks_on_this_host() -> int:
    return int(os.environ.get(ON_THIS_HOST, 1))


def _start_world(launch: Launch) -> Intracomm:
    import mpi4py

    mpi4py.rc(initialize=False, finalize=True)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"a launcher started this process, but no MPI library loads ({str(error).splitlines()[0]}): "
            "load your cluster's MPI module, or install lugt-mpi with its 'mpich' extra"
        ) from None
    from lugt_mpi.network.mpi import library_name

    mismatch = InputError(
        f"the launcher does not match the MPI library: it started {launch.size or 'several'} processes "
        f"({launch.variable}), but {library_name()} cannot join them. Use the mpirun that belongs to this library (an "
        "MPI wheel in the Python environment brings its own), or srun --mpi=pmi2 for MPICH and srun --mpi=pmix for "
        "Open MPI. An MPICH built with PMIx, such as Ubuntu 24.04's, needs mpirun.openmpi or srun --mpi=pmix"
    )
    if not MPI.Is_initialized():
        if MPI.get_vendor()[0] == "MPICH":
            if launch.variable == "OMPI_COMM_WORLD_SIZE" and not _links_pmix(MPI.__file__):
                raise mismatch  # it would abort inside MPI_Init, before it could be asked
            _require_shared_memory(_ranks_on_this_host())
        MPI.Init_thread(MPI.THREAD_FUNNELED)
    if MPI.COMM_WORLD.size == 1 and launch.has_others:
        raise mismatch
    return MPI.COMM_WORLD


def _links_pmix(library: str) -> bool:
    import ctypes

    return hasattr(ctypes.CDLL(library), "PMIx_Init")


def _require_shared_memory(ranks: int) -> None:
    if os.path.isdir("/dev/shm"):
        space = os.statvfs("/dev/shm")
        size, needed = space.f_blocks * space.f_frsize, ranks * MPICH_SHARED_BYTES_PER_RANK
        if 0 < size < needed:
            raise InputError(
                f"/dev/shm holds {size / 1e6:.0f} MB, but MPICH needs about {needed / 1e6:.0f} MB there for "
                f"{ranks} ranks: enlarge it (docker run --shm-size=1g), or use fewer ranks with --agents"
            )
