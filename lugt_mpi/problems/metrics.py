"""What a user's objective measures beside its value, as columns of the history."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.problems.own import AgentObjective

METRIC = "metric_"  # how the name of each such column begins
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")


def metrics_of(function: AgentObjective, x: Array) -> dict[str, float]:
    measure = getattr(function, "metrics", None)
    found = measure(x.copy()) if callable(measure) else {}
    if not isinstance(found, Mapping):
        raise InputError(f"metrics(x) must return a dictionary of numbers, not a {type(found).__name__}")
    for name, value in found.items():
        if not (isinstance(name, str) and NAME.fullmatch(name)) or name.startswith("test_"):
            raise InputError(
                f"{name!r} cannot name a metric: use up to 40 letters, digits and _, and no test_ in front"
            )
        if not (isinstance(value, Real) or (np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biuf")):
            raise InputError(f"metrics(x) must give one number for {name!r}, not a {type(value).__name__}")
    return {name: float(value) for name, value in found.items()}


class Weighted(NamedTuple):
    function: AgentObjective
    share: float  # those of all the ranks add up to 1


class OwnMetrics:
    """Is a `HeldOut`: the agents' mean of each metric, then the value and the metrics on held-out rows."""

    def __init__(
        self, names: Sequence[str], agents: list[Weighted], tests: list[Weighted] | None, start: Array
    ) -> None:
        """`tests` is None if no rows are held out, and empty if they are on another rank."""
        self._names, self._agents, self._tests, self._dtype = names, agents, tests, start.dtype
        tested = ["test_loss", *("test_accuracy" if name == "accuracy" else f"{METRIC}test_{name}" for name in names)]
        self.columns = (*(METRIC + name for name in names), *(() if tests is None else tested))

    def total(self, points: Array) -> Array:
        sums, count = np.zeros((len(points), len(self.columns))), len(self._names)
        for row, point in zip(sums, points.astype(self._dtype), strict=True):
            if not np.isfinite(point).all():
                row[:] = np.nan
                continue
            try:
                row[:count] = sum(share * self._measure(function, point) for function, share in self._agents)
                for function, share in self._tests or ():
                    row[count:] += share * np.append(function.value(point.copy()), self._measure(function, point))
            except OverflowError:  # a run that diverges
                row[:] = np.nan
        return sums

    def _measure(self, function: AgentObjective, x: Array) -> Array:
        found = getattr(function, "metrics")(x.copy()) if self._names else {}  # noqa: B009
        return np.array([found.get(name, np.nan) for name in self._names], dtype=float)
