"""A run and a sweep, as a Python program gets them."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

lazy import msgspec
lazy from matplotlib import pyplot

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError, from_data_extra
from lugt_mpi.engine.figures import Work
from lugt_mpi.results import CELLS, HISTORY, RESULT, SOLUTION, WEIGHTS, Json
from lugt_mpi.results.record import Record
lazy from lugt_mpi.experiments.runs_table import NUMBERS
lazy from lugt_mpi.report.convergence import plot_convergence
lazy from lugt_mpi.report.notebook import run_html, sweep_html
lazy from lugt_mpi.results.formats import read_json
lazy from lugt_mpi.results.history import read_history
lazy from lugt_mpi.results.saved import SavedRun
lazy from lugt_mpi.results.weights import read_weights

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame
    from torch.nn import Module

    from lugt_mpi.experiments.runs_table import RunsTable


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
    weights: bytes | None = field(default=None, repr=False)  # model.pt, if a PyTorch module was trained

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    def load_into(self, module: "Module") -> "Module":
        """Give a module of the kind that was trained x̄, the frozen parameters and the buffers. Returns the module."""
        if self.weights is None:
            raise InputError("this run has trained no module: only a run with model= that has begun its rounds has")
        module.load_state_dict(read_weights(self.weights))
        return module

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Stationarity and consensus error against rounds."""
        if axes is None:
            _, axes = pyplot.subplots()
        plot_convergence(self.history, self._typed_record, axes)
        return axes

    def _repr_html_(self) -> str:
        return run_html(self._typed_record, self.history)

    @property
    def _typed_record(self) -> Record:
        return msgspec.convert(self.record, Record)


class Sweep:
    """What a sweep found. Every rank gets the same."""

    def __init__(self, table: "RunsTable", folder: Path, is_kept: bool = True) -> None:
        """From a folder that is not kept, all is read at once."""
        self._table, self._cells = table, folder.absolute() / CELLS
        self.folder = folder if is_kept else None
        if not is_kept:
            self.results = self.results

    @property
    def finished(self) -> bool:
        """False while any cell is interrupted or has not begun."""
        return self._table.finished

    @cached_property
    def results(self) -> list[Result | None]:
        """One for each row of the table; None for a cell that has no result."""
        return [read_result(self._cells / str(row["cell"])) if "ranks" in row else None for row in self._table.rows]

    def table(self) -> "DataFrame":
        """runs.csv: a row for each run, with the options that vary, its status and its costs."""
        pandas = from_data_extra("pandas", "table()")
        frame = pandas.DataFrame(self._table.rows, columns=self._table.columns)
        return frame.astype({name: float for name in NUMBERS if frame[name].dtype == object})

    def __len__(self) -> int:
        return len(self._table.rows)

    def __repr__(self) -> str:
        return f"Sweep(runs={len(self)}, varied={self._table.varied}, finished={self.finished}, folder={self.folder!r})"

    def _repr_html_(self) -> str:
        return sweep_html(*self._table)


def read_result(folder: Path) -> Result:
    saved = SavedRun(folder)
    record, history = saved.record, read_history(saved.folder / HISTORY)
    counts = set(Work._fields) - {"passes", "seconds"}
    history |= {name: history[name].astype(int) for name in counts & history.keys()}
    solution = saved.arrays(SOLUTION) if record.final else {}
    x_mean, x, whole = solution.get("x_mean"), solution.get("x"), read_json(saved.folder / RESULT)
    weights = saved.folder / WEIGHTS
    trained = weights.read_bytes() if record.problem.model_digest and weights.exists() else None
    return Result(record.status, record.rounds_to_tol, record.step_size, x_mean, x, history, whole, trained)
