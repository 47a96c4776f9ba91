"""The errors that the product raises on purpose."""

import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Bad input or a wrong launch. The message names the cause and the cure."""


class UnsuitedError(InputError):
    """Each option is valid, but this method, graph and step do not go together. A sweep notes that and goes on."""


class RankError(RuntimeError):
    """Another rank failed or stopped answering."""


def unknown(what: str, name: str, known: Iterable[str], otherwise: str = "") -> InputError:
    return InputError(f"unknown {what} {name!r}: choose from {', '.join(known)}{otherwise}")


def from_data_extra(module: str, purpose: str) -> ModuleType:
    return from_extra("data", module, purpose)


def from_extra(extra: str, module: str, purpose: str) -> ModuleType:
    """Import a library that only an extra installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs the package {error.name}: install lugt-mpi with its '{extra}' extra, "
            f"as in pip install '.[{extra}]'"
        ) from None
