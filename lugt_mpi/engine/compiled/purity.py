"""Whether code depends on nothing but its arguments and constants, so that one trace stands for every call.

This reads the code and runs none of it: a trial call would itself advance a counter or a generator.
"""

import dis
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from numbers import Number
from types import BuiltinFunctionType, CodeType, FunctionType, LazyImportType, ModuleType

import numpy as np

WRITES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_SUBSCR", "STORE_SLICE", "IMPORT_NAME")
UNREPEATABLE = {"random", "default_rng", "time", "datetime", "os", "next", "open", "setattr", "__setattr__", "print"}
CONSTANTS = (Number, str, Enum, type(None), np.generic, np.ufunc)
PURE_MODULES = ("math", "numpy", "numpy.linalg")  # any other may keep a counter or a generator
OUR_PACKAGE = __name__.partition(".")[0] + "."


def impurity(owner: object, entries: tuple[str, ...]) -> str | None:
    """What the functions of `owner` with these names do that a tape could not repeat; None if nothing."""
    seen: set[int] = set()
    return next((found for name in entries for found in _in_attribute(owner, name, seen)), None)


def _in_attribute(owner: object, name: str, seen: set[int]) -> Iterator[str]:
    """Every definition counts, since `super()` reaches those that are overridden."""
    scopes = [getattr(owner, "__dict__", {}), *map(vars, type(owner).__mro__[:-1])]
    for value in (scope[name] for scope in scopes if name in scope and not name.startswith("__")):
        if not isinstance(value, np.ndarray):  # a column of candidates
            yield from _in_value(value, name, owner, seen)


def _in_value(value: object, name: str, owner: object, seen: set[int]) -> Iterator[str]:
    if isinstance(value, LazyImportType):
        with suppress(ImportError):  # it may be for a branch that is never taken
            value = value.resolve()
    if id(value) in seen or isinstance(value, CONSTANTS):
        return
    seen.add(id(value))
    if isinstance(value, staticmethod | classmethod | property):
        yield from _in_value(value.fget if isinstance(value, property) else value.__func__, name, owner, seen)
    elif isinstance(value, FunctionType):
        yield from _in_function(value, owner, seen)
    elif isinstance(value, tuple):
        yield from (found for item in value for found in _in_value(item, name, owner, seen))
    elif not _is_plain(value):
        yield f"uses `{name}`, which can change"


def _is_plain(value: object) -> bool:
    """A named tuple's class, one of ours, a pure module, or a function of `math`."""
    if isinstance(value, ModuleType):
        return value.__name__ in PURE_MODULES
    if isinstance(value, type):
        return issubclass(value, tuple | Enum) or value.__module__.startswith(OUR_PACKAGE)
    return isinstance(value, BuiltinFunctionType) and value.__module__ == "math"


def _in_function(function: FunctionType, owner: object, seen: set[int]) -> Iterator[str]:
    ours = function.__module__.startswith(OUR_PACKAGE)
    closure = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    yield from _in_value(defaults, f"{function.__name__}'s default", owner, seen)
    for code in _nested(function.__code__):
        for name in code.co_names:  # even ours can call what a subclass overrides
            yield from _in_attribute(owner, name, seen)
        if ours:
            continue
        for step in dis.get_instructions(code):
            if step.opname in WRITES or (step.opname == "STORE_DEREF" and step.argval in closure):
                yield "changes something outside its state"
            elif step.opcode in dis.hasname and step.argval in UNREPEATABLE:
                yield f"uses `{step.argval}`"
            elif step.opname == "LOAD_GLOBAL" and step.argval in function.__globals__:
                yield from _in_value(function.__globals__[step.argval], step.argval, owner, seen)
            elif step.opname == "LOAD_DEREF" and step.argval in closure.keys() - {"__class__"}:
                yield from _in_value(closure[step.argval].cell_contents, step.argval, owner, seen)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
