"""Parameters that follow by a formula from the step, the problem and the graph."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

from lugt_mpi.base.arrays import Array


class Constants(NamedTuple):
    gap: float  # 1 − λ of a whole `mix`
    laplacian: float  # a bound on the largest eigenvalue of the graph's Laplacian
    smoothness: float = math.nan  # L and μ of f at its minimiser, which are known only to the search on a model
    convexity: float = math.nan


class Derived(float):
    """Stands for what its formula will give."""

    formula: Callable[..., float | Array]
    otherwise_in: tuple[float, float] | None

    def __new__(cls, *_: object) -> Self:
        return super().__new__(cls, math.nan)


def derived[M](
    otherwise_in: tuple[float, float] | None = None,
) -> Callable[[Callable[[M, Constants], float | Array]], float]:
    """Declare a parameter by its formula. One that needs L or μ is searched in a range where those are not known."""

    def declare(formula: Callable[[M, Constants], float | Array]) -> float:
        parameter = Derived()
        parameter.formula, parameter.otherwise_in = formula, otherwise_in
        return parameter

    return declare
