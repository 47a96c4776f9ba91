"""Tell whether two runs had the same inputs."""

import inspect
import math
import zlib
from pathlib import Path
from types import FunctionType

from lugt_mpi.base.errors import InputError
from lugt_mpi.methods import METHODS, AnyMethod
from lugt_mpi.results.record import Fingerprint
from lugt_mpi.run.setting import Setting

ACROSS_LAYOUTS = 1e-7  # sums over another number of ranks round differently


def fingerprint(setting: Setting) -> Fingerprint:
    problem = setting.problem
    found: Fingerprint = {
        "data": problem.digest,
        "model": problem.model_digest,
        "start": problem.start_digest,
        "graph or weights": setting.network.digest,
        "method's file": _checksum(setting.recipe.method, setting.method_name.rpartition(":")[0]),
        "objective": [problem.dim, *([] if problem.noisy else [problem.initial_objective, setting.gradient_size])],
        "curvature": [] if problem.noisy else [problem.smoothness],
    }
    if setting.network.links:
        found["links or speeds"] = setting.network.links.digest
    return found


def require_same_inputs(then: Fingerprint, now: Fingerprint, folder: Path) -> None:
    for name, earlier in then.items():
        later = dict(now).get(name)
        if isinstance(earlier, list) and isinstance(later, list):
            same = all(math.isclose(a, b, rel_tol=ACROSS_LAYOUTS) for a, b in zip(earlier, later, strict=False))
        else:
            same = earlier in (later, None)  # format 1 has no checksum of a class from Python
        if not same:
            raise InputError(
                f"the {name} changed since {folder} was started: restore it; or repeat the first command, with "
                "--overwrite to replace the old results or with another --out to keep them"
            )


def _checksum(method: type[AnyMethod], file: str) -> int | None:
    if file.endswith(".py"):
        return zlib.crc32(Path(file).read_bytes())
    if method in METHODS.values():
        return None
    own_classes = [each for each in method.__mro__ if not each.__module__.startswith("lugt_mpi.")]
    functions = [value for each in own_classes for value in vars(each).values() if isinstance(value, FunctionType)]
    return zlib.crc32("".join(map(_source, functions)).encode())


def _source(function: FunctionType) -> str:
    try:
        return inspect.getsource(function)
    except OSError:  # typed at a prompt
        code = function.__code__
        return repr([code.co_code, code.co_names, [each for each in code.co_consts if isinstance(each, int | float)]])
