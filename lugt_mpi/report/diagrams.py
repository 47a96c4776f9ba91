"""The figures on how the runs were made: their graphs, each rank's time, and Theorem 1's bound."""

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from lugt_mpi.report.colours import COLOURS
from lugt_mpi.report.figures import MOST_PANELS, Chart, sample
from lugt_mpi.report.listings import graph_title
from lugt_mpi.report.series import Series
from lugt_mpi.report.style import Look, add_legend, draw_line, for_print, literal, panel_width, panels, plottable
from lugt_mpi.report.view import View
from lugt_mpi.results import GRAPH
from lugt_mpi.results.saved import SavedRun

LARGEST_DRAWN = 400


@for_print()
def graphs_figure(view: View) -> Chart:
    graphs = list({graph_title(each): each.runs[0] for each in view.series}.items())[:MOST_PANELS]
    figure, all_axes = panels(len(graphs), view.width)
    rows: list[list[object]] = []
    for axes, (title, run) in zip(all_axes, graphs, strict=True):
        axes.set_title(literal(f"{view.capital(title)}, λ = {run.facts.mixing_rate:.4g}", panel_width(axes)))
        axes.set_axis_off()
        if run.facts.agents > LARGEST_DRAWN:
            axes.text(0.5, 0.5, f"more than {LARGEST_DRAWN} agents: not drawn", ha="center")
        else:
            rows += [[title, *arc] for arc in _draw_graph(axes, run)]
    return Chart(figure, ["graph", "sender", "receiver"], rows)


def _draw_graph(axes: Axes, run: SavedRun) -> list[tuple[int, int]]:
    arcs, agents = run.arrays(GRAPH), run.facts.agents
    pairs = set(zip(arcs["sender"].tolist(), arcs["receiver"].tolist(), strict=True))
    graph = nx.empty_graph(agents)
    graph.add_edges_from(sorted(pairs))
    one_way = [pair for pair in pairs if pair[::-1] not in pairs]
    layout = nx.circular_layout if one_way or nx.density(graph) > 0.7 else nx.kamada_kawai_layout
    places = np.array(list(layout(graph).values()))
    axes.add_collection(LineCollection([places[list(edge)] for edge in graph.edges], color="0.55", lw=0.6, zorder=1))
    if one_way:
        tails, heads = places[np.array(one_way).T]
        shafts = 0.8 * (heads - tails)
        axes.quiver(*tails.T, *shafts.T, angles="xy", scale_units="xy", scale=1, color="0.55", width=0.003, headwidth=8)
    numbered = agents <= 36
    axes.scatter(
        places[:, 0], places[:, 1], s=80 if numbered else 8, lw=0.7, color="white", edgecolor=COLOURS[0], zorder=2
    )
    for agent, (x, y) in enumerate(places if numbered else ()):
        axes.text(x, y, str(agent), fontsize=6, ha="center", va="center")
    axes.set_aspect("equal")
    axes.margins(0.08)
    return sorted(pairs)


@for_print()
def ranks_figure(view: View, series: list[Series]) -> Chart:
    """Where each rank's time went, in the first run of each series."""
    figure, all_axes = panels(len(series), view.width)
    parts, names = {"compute": "", "communication": "////", "monitor": "...."}, view.layout.names()
    rows: list[list[object]] = []
    for axes, each in zip(all_axes, series, strict=True):
        ranks = each.runs[0].ranks()
        seconds = np.array([[float(rank[part].replace(",", ".")) for rank in ranks] for part in parts])
        bars = [
            axes.bar(range(len(ranks)), heights, bottom=bottom, color=colour, hatch=hatch, ec="white", lw=0)
            for heights, bottom, colour, hatch in zip(
                seconds, seconds.cumsum(0) - seconds, COLOURS, parts.values(), strict=False
            )
        ]
        clock = "emulated" if each.clock == "emulated" else "measured"
        axes.set(xlabel="rank", ylabel=f"{clock} seconds", xlim=(-1, len(ranks)))
        axes.set_title(literal(names[each], panel_width(axes)))
        axes.set_xticks(range(0, len(ranks), -(-len(ranks) // 7)))
        rows += [[names[each], clock, rank, *times] for rank, times in enumerate(seconds.T.tolist())]
    add_legend(figure, [bar[0] for bar in bars], list(parts))
    return Chart(figure, ["setting", "time", "rank", *parts], rows)


@for_print()
def bound_figure(view: View, series: list[Series]) -> Chart:
    figure, all_axes = panels(len(series), view.width)
    columns, names = ["iteration", "bound_left", "bound_right"], view.layout.names()
    rows: list[list[object]] = []
    for axes, each in zip(all_axes, series, strict=True):
        numbers = np.array([each.runs[0].curves[column][1:] for column in columns])
        iterations, *sides = numbers = numbers[:, sample(numbers[1])]
        for index, side in enumerate(sides):
            draw_line(axes, iterations, plottable(side), Look.nth(index), index)
        axes.set(title=literal(names[each], panel_width(axes)), xlabel="iterations $K$")
        if np.isfinite(plottable(numbers[1:])).any():
            axes.loglog()
            axes.autoscale()
        rows += [[names[each], *row] for row in numbers.T.tolist()]
    add_legend(figure, [Look.nth(index).line() for index in range(2)], ["left side of (6)", "right side of (6)"])
    return Chart(figure, ["setting", *columns], rows)
