"""What decides a problem. Two runs with equal options can share one."""

import hashlib
from typing import NamedTuple

from lugt_mpi.base.arrays import Array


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
    least_rows: int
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
    sampling: str
    model: object
    model_loss: object
    monitor_rows: int
    x0: Array | None  # as read
    seed: int

    def key(self, agents: int) -> str:
        """Equal for runs that can share a problem. An object's repr does not show all of it, so its identity counts."""
        plain = [each if isinstance(each, str | int | float | None) else id(each) for each in self._replace(x0=None)]
        return repr([agents, plain, None if self.x0 is None else hashlib.sha256(self.x0.tobytes()).hexdigest()])

    @property
    def is_own(self) -> bool:
        """An objective of the user's."""
        return not isinstance(self.problem, str) or ":" in self.problem

    @property
    def built_in(self) -> bool:
        return not self.is_own and self.model is None

    @property
    def replaces(self) -> bool:
        return self.sampling == "with-replacement"
