"""The plot of one run."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lugt_mpi.base.arrays import Array
from lugt_mpi.report.names import graph_name, method_name
from lugt_mpi.report.style import Look, draw_line, for_print, literal, plottable, save, tidy
from lugt_mpi.results import HISTORY, PLOT
from lugt_mpi.results.facts import Facts
from lugt_mpi.results.ownership import is_foreign
from lugt_mpi.results.record import Record
from lugt_mpi.results.saved import read_curves

CURVES = {
    "stationarity": "‖∇f(x̄)‖²",
    "mean_gradient": "‖mean of ∇fᵢ(xᵢ)‖²",
    "consensus_error": "consensus error of x",
    "tracker_consensus_error": "consensus error of y",
    "objective_gap": "f(x̄) − f*",
    "distance": "‖x̄ − x*‖²",
}


def plot_convergence(history: dict[str, Array], record: Record, axes: Axes) -> None:
    facts = Facts.of(record)
    along, per_round = ("iteration", facts.local_steps) if facts.every_iteration else ("round", 1)
    axes.set_yscale("log")
    for index, (column, label) in enumerate(CURVES.items()):
        if column in history and np.isfinite(plottable(history[column])).any():
            measured = ~np.isnan(history[column])
            x, y = history[along][measured] / per_round, plottable(history[column][measured])
            draw_line(axes, x, y, Look.nth(index), index).set_label(literal(label))
    title = f"{method_name(facts.method)} on {graph_name(facts.graph)}, T_o = {facts.local_steps}"
    axes.set(xlabel="rounds", title=literal(facts.name or title))
    if tidy(axes).lines:
        axes.autoscale()
        axes.legend(frameon=False)


@for_print()
def draw_convergence(folder: Path, record: Record) -> None:
    if is_foreign(folder / PLOT):  # the user has saved a plot of their own since the run began
        return
    figure = Figure(figsize=(4.6, 3.3))
    axes = figure.add_axes((0.11, 0.25, 0.86, 0.67))
    plot_convergence(read_curves(folder / HISTORY, Facts.of(record).history_rows), record, axes)
    if axes.lines:  # below the curves, whatever their course
        axes.legend(loc="upper center", bbox_to_anchor=(0.45, -0.16), ncols=3)
    save(figure, folder / PLOT)
