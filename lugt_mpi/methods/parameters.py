"""A method's parameters beside its step: the numbers that its class declares."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import NamedTuple, Self

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError, UnsuitedError
from lugt_mpi.methods.base import AnyMethod
from lugt_mpi.methods.constants import Constants, Derived
from lugt_mpi.methods.lu_gt import LUGT

WIDE_RANGE = 100  # of positive values, past which a parameter is searched by factors


class Range(NamedTuple):
    low: float
    high: float

    def at(self, share: Array) -> Array:
        """The values that lie these shares of the way through it."""
        values: Array = self.low * (self.high / self.low) ** share if self._wide else self.low + self._width * share
        return values

    def share_of(self, value: float) -> float:
        return math.log(value / self.low, self.high / self.low) if self._wide else (value - self.low) / self._width

    @property
    def _wide(self) -> bool:
        return self.low > 0 and self.high >= WIDE_RANGE * self.low

    @property
    def _width(self) -> float:
        return self.high - self.low


class Tuned(float):
    """Stands for the middle of its range, until it is given or found."""

    range: Range

    def __new__(cls, low: float, high: float) -> Self:
        tuned = super().__new__(cls, (low + high) / 2)
        tuned.range = Range(low, high)
        return tuned

    def __getnewargs__(self) -> tuple[float, float]:  # type: ignore[override]
        return self.range


def tuned(low: float, high: float) -> float:
    """Declare a parameter that the search finds in this range, unless --param gives it."""
    if not low < high:
        raise InputError(f"tuned({low}, {high}) is no range: give the lower end first")
    return Tuned(low, high)


def declared(method: type[AnyMethod]) -> dict[str, float]:
    """Every public class attribute that is a number, with its default."""
    reserved = {"step", "local_steps", *(["alpha"] if issubclass(method, LUGT) else [])}
    values = {name: getattr(method, name) for name in dir(method) if name not in reserved and name[0] != "_"}
    return {name: value for name, value in values.items() if isinstance(value, int | float) and type(value) is not bool}


def settle(method: type[AnyMethod], name: str, given: Mapping[str, float]) -> tuple[dict[str, float], dict[str, Range]]:
    """The values of the parameters that are known, and the ranges of those that are left to the search."""
    defaults = declared(method)
    for unknown in given.keys() - defaults.keys():
        offered = f"choose from {', '.join(defaults)}" if defaults else "it has none, so drop --param"
        raise UnsuitedError(f"{name} has no parameter {unknown!r}: {offered}")
    left = {key: value for key, value in defaults.items() if key not in given}
    ranges = {key: value.range for key, value in left.items() if isinstance(value, Tuned)}
    ranges |= {key: Range(*ends) for key, value in left.items() if (ends := getattr(value, "otherwise_in", None))}
    known = {key: value for key, value in left.items() if not isinstance(value, Tuned | Derived)}
    for key, value in given.items():
        try:
            method.limits.get(key, float)(value)
        except ValueError as error:
            raise InputError(f"--param {key} must be {error}, not {value:g}") from None
        known[key] = int(value) if isinstance(defaults[key], int) and value == int(value) else value
    return known, ranges


def middles(ranges: Mapping[str, Range]) -> dict[str, float]:
    """Values to try a method with before its parameters have been searched."""
    return {name: (low + high) / 2 for name, (low, high) in ranges.items()}


def formulas(method: type[AnyMethod]) -> dict[str, Derived]:
    return {name: value for name, value in declared(method).items() if isinstance(value, Derived)}


def build(
    method: type[AnyMethod], local_steps: int, parameters: Mapping[str, float | Array], constants: Constants
) -> AnyMethod:
    """`parameters` hold the step too. A subclass need not be a dataclass, so not every parameter is an argument."""
    arguments = {each.name for each in fields(method) if each.init}
    built = method(local_steps=local_steps, **{name: parameters[name] for name in parameters.keys() & arguments})
    for name in parameters.keys() - arguments:
        object.__setattr__(built, name, parameters[name])
    for name, parameter in formulas(method).items():
        if name not in parameters:  # to three digits, so that --param repeats it
            value = np.asarray(parameter.formula(built, constants))
            rounded = np.array([float(f"{each:.3g}") for each in value.flat], np.result_type(built.step))
            object.__setattr__(built, name, rounded.reshape(value.shape) if value.ndim else float(rounded[0]))
    return built
