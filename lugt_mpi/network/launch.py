"""Tell from the environment how this process was launched, and refuse a launch that cannot work."""

import os
from typing import Any

from lugt_mpi.base.errors import InputError
from lugt_mpi.network.group import Group

# In order of precedence: mpirun inside a Slurm job starts its helpers with srun.
SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE")
MPICH_SHARED_BYTES_PER_RANK = 5.4e6


def launcher_rank() -> int:
    """This process's number according to the launcher, which is known even if MPI cannot start."""
    names = (*RANK_VARIABLES, "SLURM_PROCID")
    return next((int(os.environ[name]) for name in names if name in os.environ), 0)


def connect(comm: Any = None) -> Group:
    """The ranks of `comm`; without one, all that the launcher started; with no launcher, this process."""
    if comm is None:
        announced = next((name for name in SIZE_VARIABLES if name in os.environ), None)
        expected = int(os.environ[announced]) if announced else None
        if expected == 1 or (expected is None and not any(name in os.environ for name in RANK_VARIABLES)):
            return Group()
        comm = _start_world(announced, expected)
    from lugt_mpi.network.mpi import MpiGroup

    return MpiGroup(comm)


def _start_world(announced: str | None, expected: int | None) -> Any:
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
        f"the launcher does not match the MPI library: it started {expected} processes ({announced}), but "
        f"{library_name()} cannot join them. Use the mpirun that belongs to this library (an MPI wheel in the "
        "Python environment brings its own), or srun --mpi=pmi2 for MPICH and srun --mpi=pmix for Open MPI"
    )
    if not MPI.Is_initialized():
        vendor = MPI.get_vendor()[0]
        # These would abort inside MPI_Init, before the sizes could be compared.
        if (vendor, announced) == ("MPICH", "OMPI_COMM_WORLD_SIZE"):
            raise mismatch
        if vendor == "Open MPI" and "PMIX_RANK" not in os.environ and "SLURM_JOB_ID" not in os.environ:
            raise mismatch
        if vendor == "MPICH":
            _require_shared_memory(int(os.environ.get("MPI_LOCALNRANKS", 1)))
        MPI.Init_thread(MPI.THREAD_FUNNELED)
    if expected is not None and MPI.COMM_WORLD.size != expected:
        raise mismatch
    return MPI.COMM_WORLD


def _require_shared_memory(ranks: int) -> None:
    if os.path.isdir("/dev/shm"):
        space = os.statvfs("/dev/shm")
        size, needed = space.f_blocks * space.f_frsize, ranks * MPICH_SHARED_BYTES_PER_RANK
        if 0 < size < needed:
            raise InputError(
                f"/dev/shm holds {size / 1e6:.0f} MB, but MPICH needs about {needed / 1e6:.0f} MB there for "
                f"{ranks} ranks: enlarge it (docker run --shm-size=1g), or use fewer ranks with --agents"
            )
