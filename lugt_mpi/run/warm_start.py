"""Read the start that --x0 gives."""

from pathlib import Path

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.files import reading
from lugt_mpi.results import SOLUTION, WEIGHTS
lazy from lugt_mpi.base.contents import holds_arrays, open_arrays


def read_start(x0: object) -> Array:
    with reading("--x0", "an array of numbers", TypeError, RuntimeError):
        start = np.asarray(_stored(Path(x0)) if isinstance(x0, str) else x0)
    if start.dtype.kind not in "biuf":
        raise InputError(f"--x0 must hold real numbers, not {start.dtype}")
    if start.size not in (1, *start.shape):
        raise InputError(f"--x0 must be one flat vector, but its shape is {start.shape}: give x_mean, or use ravel()")
    if not np.isfinite(start).all():
        raise InputError("--x0 has values that are not finite, as the solution of a run that diverged has")
    return start.reshape(-1)


def _stored(path: Path) -> object:
    if path.is_dir() and not (path := path / SOLUTION).exists():
        raise InputError(f"there is no {SOLUTION} in {path.parent}: give --x0 the folder of one run that has ended")
    if not path.exists():
        raise InputError(f"--x0 names {path}, which does not exist: check the path")
    if path.name == WEIGHTS:
        raise InputError(f"--x0 takes the run's folder, not its {WEIGHTS}: give {path.parent}")
    if not holds_arrays(str(path)):
        raise InputError(f"--x0 must be an .npy file or a run's folder, not {path}: save the vector with numpy.save")
    with open_arrays(str(path)) as arrays:
        if "x_mean" not in arrays and len(arrays) != 1:
            raise InputError(f"{path} must hold one array, or a run's x_mean: save the vector with numpy.save")
        return arrays["x_mean" if "x_mean" in arrays else next(iter(arrays))]
