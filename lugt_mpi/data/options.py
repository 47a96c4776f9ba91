"""What decides a problem. Two runs with equal options can share one."""

from typing import NamedTuple


class ProblemOptions(NamedTuple):
    """Each is as the option of the same name."""

    problem: object  # a name, or a user's class
    regularizer: str | None
    rho: float
    l1: float
    constraint: str | None
    data: object
    samples: int
    dim: int
    reduction: str | None
    partition: str
    intercept: bool
    standardize: bool
    test_fraction: float
    test_data: object
    label_column: str | None
    ignore_columns: str | None
    one_hot: str | None
    missing: str
    header: str
    decimal: str
    batch_size: int | None
    seed: int

    @property
    def built_in(self) -> bool:
        return isinstance(self.problem, str) and ":" not in self.problem
