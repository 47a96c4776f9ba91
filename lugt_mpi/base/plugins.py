"""Load a user's own method or objective from `file.py:name` or `module:name`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from lugt_mpi.base.errors import InputError


def load(reference: str) -> object:
    source, _, name = reference.rpartition(":")
    try:
        module = _run_file(Path(source)) if source.endswith(".py") else importlib.import_module(source)
        is_defined = hasattr(module, name)  # which imports it, if it is lazy
    except Exception as error:
        raise InputError(f"cannot load {source}: {type(error).__name__}: {error}") from error
    if not is_defined:
        raise InputError(f"{source} defines no {name!r}: check the name after the colon")
    return getattr(module, name)


def _run_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"lugt_mpi_user_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # As for a script, the file may import the files beside it.
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    spec.loader.exec_module(module)
    return module
