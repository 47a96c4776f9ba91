"""What is counted and measured as a run goes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array


@dataclass(slots=True)
class Tally:
    """The work of one agent so far. `bytes` are those of all the agents."""

    iteration: int = 0
    exchanges: int = 0
    bytes: int = 0
    gradients: int = 0
    other_passes: float = 0.0  # over the data, for anything but the method's gradients
    passes_per_gradient: float = 1.0

    @property
    def passes(self) -> float:
        return self.passes_per_gradient * self.gradients + self.other_passes

    @property
    def work(self) -> float:
        """The same, in the method's gradients."""
        return self.gradients + self.other_passes / self.passes_per_gradient

    def counts(self) -> tuple[float, ...]:
        return self.iteration, self.exchanges, self.bytes, self.gradients, self.other_passes

    def reset(self, counts: Sequence[float] = (0, 0, 0, 0, 0)) -> None:
        self.iteration, self.exchanges, self.bytes, self.gradients = map(int, counts[:-1])
        self.other_passes = counts[-1]


MARK_WIDTH = 6  # a stepper marks each record with the tally's counts and the seconds


class Work(NamedTuple):
    """What had been done at each of some records."""

    round: Array
    iteration: Array
    exchanges: Array
    bytes: Array
    gradients: Array
    passes: Array
    seconds: Array

    @classmethod
    def of(cls, rounds: Array, marks: Array, passes_per_gradient: float) -> Work:
        iteration, exchanges, sent, gradients = marks[:, :-2].astype(np.int64).T
        passes = passes_per_gradient * gradients + marks[:, -2]
        return cls(rounds, iteration, exchanges, sent, gradients, passes, marks[:, -1])


@dataclass
class Figures:
    """Of a block of records. Each measure is (records, points)."""

    work: Work
    objective: Array  # f(x̄)
    stationarity: Array  # ‖∇f(x̄)‖²
    consensus_error: Array  # the mean of ‖x_i − x̄‖²
    mean_norm: Array  # ‖x̄‖²
    deviation: Array | None = None  # at most 1 if every weight of every agent is within the minimiser's allowance
    further: dict[str, Array] = field(default_factory=dict)  # columns that only the history keeps

    def columns(self) -> dict[str, Array]:
        """Of history.csv, for a run, which has one point."""
        measures = {
            "objective": self.objective,
            "stationarity": self.stationarity,
            "consensus_error": self.consensus_error,
            "mean_norm": self.mean_norm,
            **self.further,
        }
        return self.work._asdict() | {name: values.ravel() for name, values in measures.items()}
