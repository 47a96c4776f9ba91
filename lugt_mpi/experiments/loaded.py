"""A run, as a Python program gets it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.figures import Work
from lugt_mpi.results import HISTORY, RESULT, SOLUTION, Json
from lugt_mpi.results.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Result:
    """What a run found. Every rank gets the same."""

    status: str  # converged, max-rounds, diverged or interrupted
    rounds_to_tol: int | None
    step_size: float | None
    x_mean: Array | None = field(repr=False)  # the solution; None if interrupted before the first round
    x: Array | None = field(repr=False)  # agents × m
    history: dict[str, Array] = field(repr=False)  # the columns of history.csv
    record: Json = field(repr=False)  # all of result.json

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Stationarity and consensus error against rounds."""
        import msgspec

        from lugt_mpi.report.convergence import plot_convergence

        if axes is None:
            from matplotlib import pyplot

            _, axes = pyplot.subplots()
        plot_convergence(self.history, msgspec.convert(self.record, Record), axes)
        return axes


def read_result(folder: Path) -> Result:
    from lugt_mpi.results.formats import read_json
    from lugt_mpi.results.history import read_history
    from lugt_mpi.results.saved import SavedRun

    saved = SavedRun(Path(folder))
    record, history = saved.record, read_history(saved.folder / HISTORY)
    counts = set(Work._fields) - {"passes", "seconds"}
    history |= {name: history[name].astype(int) for name in counts & history.keys()}
    solution = saved.arrays(SOLUTION) if record.final else {}
    x_mean, x, whole = solution.get("x_mean"), solution.get("x"), read_json(saved.folder / RESULT)
    return Result(record.status, record.rounds_to_tol, record.step_size, x_mean, x, history, whole)
