"""The described network of a run: its delays, its slow agents, and what sets the pace."""

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from lugt_mpi.base.arrays import Array
from lugt_mpi.report.asynchronous import NO_PACE
from lugt_mpi.report.clock import links_text, pace_text, steps_text
from lugt_mpi.report.colours import COLOURS
from lugt_mpi.report.options import PAGE
from lugt_mpi.report.page import Page
from lugt_mpi.report.series import Series
from lugt_mpi.report.style import for_print, literal, roomy
from lugt_mpi.report.view import View
from lugt_mpi.results import LINKS
from lugt_mpi.results.saved import SavedRun

MOST_NETWORKS, MOST_NAMED = 4, 8  # drawn in one report; series whose pace is told for each
LARGEST_DRAWN, LARGEST_LABELLED, MOST_DELAYS = 400, 50, 20  # agents, agents, and the longest links
SLOW = 1.5  # times the median step: such an agent is marked
LEGEND = (
    "Links are coloured by their latency, in ms, and thicker ones have more bandwidth. "
    "A square is a slow agent, and orange marks what sets the pace of the first setting."
)


def add_networks(page: Page, view: View) -> None:
    alike: dict[tuple[str, str], list[Series]] = {}
    for each in view.series:
        record = each.runs[0].record
        if (links := record.network.links) and record.model:
            alike.setdefault((each.graph, links_text(links) + links.digest), []).append(each)
    if not alike:
        return
    names, some = view.layout.names(), f"The first {MOST_NETWORKS} of {len(alike)} networks."
    page.section("What sets the pace", some * (len(alike) > MOST_NETWORKS))
    for number, members in enumerate(list(alike.values())[:MOST_NETWORKS], 1):
        run, network = members[0].runs[0], members[0].runs[0].record.network
        assert network.links
        page.text(f"Links of {network.name}: {links_text(network.links)}.", *network.links.remarks)
        for each in members[:MOST_NAMED]:
            model = each.runs[0].record.model
            assert model
            pace = NO_PACE if each.runs[0].record.asynchronous else pace_text(model.pace)
            page.text(f"{names[each]}: {steps_text(model)}. {pace}")
        if 1 < network.agents <= LARGEST_DRAWN and (run.folder / LINKS).exists():
            page.figure(f"network-{number}", network_figure(run, view.width or PAGE), LEGEND)


@for_print()
def network_figure(run: SavedRun, width: float) -> Figure:
    saved, pace = run.arrays(LINKS), run.record.model and run.record.model.pace
    graph = nx.empty_graph(run.record.agents)
    for arc in np.argsort(saved["latency"], kind="stable"):  # so an edge shows the slower of its two directions
        graph.add_edge(int(saved["sender"][arc]), int(saved["receiver"][arc]), arc=arc)
    places, ends = _places(graph, saved["coordinates"]), np.array(graph.edges)
    arcs = [arc for *_, arc in graph.edges(data="arc")]
    delays, rates = 1e3 * saved["latency"][arcs], np.unique(saved["bandwidth"][arcs], return_inverse=True)[1]

    figure = Figure(figsize=(width, 0.7 * width), layout=roomy())
    axes = figure.add_subplot()
    if pace and pace.kind == "link":
        axes.plot(*places[pace.agents].T, color=COLOURS[5], lw=9, solid_capstyle="round", zorder=1)
    shades = ListedColormap(colormaps["viridis_r"](np.linspace(0.2, 1, 64)))  # without its yellow
    lines = LineCollection(list(places[ends]), cmap=shades, lw=0.8 + 1.4 * rates / (rates.max() or 1), zorder=2)
    lines.set(array=delays, clim=(0, delays.max() or 1))
    figure.colorbar(axes.add_collection(lines), label="one-way latency, ms", shrink=0.6)
    if len(places) <= LARGEST_LABELLED and np.ptp(delays):
        longest = np.argsort(delays)[-MOST_DELAYS:]
        for (x, y), delay in zip(places[ends[longest]].mean(axis=1), delays[longest], strict=True):
            box = {"facecolor": "white", "edgecolor": "none", "pad": 0.4, "alpha": 0.8}
            axes.text(
                x, y, f"{delay:.3g}" if delay > 10 else f"{delay:.2g}", size=6, ha="center", va="center", bbox=box
            )
    _draw_agents(axes, run, places, saved["gradient_time"], pace.agents if pace and pace.kind != "link" else [])
    axes.set_aspect("equal", "datalim")
    axes.margins(0.06)
    axes.set_axis_off()
    return figure


def _draw_agents(axes: Axes, run: SavedRun, places: Array, steps: Array, culprits: list[int]) -> None:
    ratios, labelled = steps / (np.median(steps) or 1), len(places) <= LARGEST_LABELLED
    slow, box = ratios >= SLOW, {"facecolor": "white", "edgecolor": "none", "pad": 0.6}
    axes.scatter(places[culprits, 0], places[culprits, 1], s=320, color=COLOURS[5], zorder=3)
    for chosen, marker, size in ((~slow, "o", 36 if labelled else 10), (slow, "s", 70)):
        axes.scatter(
            places[chosen, 0], places[chosen, 1], s=size, marker=marker, color="white", edgecolor="black", zorder=4
        )
    for agent in range(len(places)) if labelled else culprits:
        name = run.record.nodes[agent].label if run.record.nodes else str(agent)
        text = literal(name + f", {ratios[agent]:.2g}× slower" * bool(slow[agent]))
        axes.annotate(
            text,
            places[agent],
            (4, 5),
            textcoords="offset points",
            size=8,
            weight="bold",
            zorder=5 + slow[agent],
            bbox=box if slow[agent] else None,
        )


def _places(graph: nx.Graph, coordinates: Array) -> Array:
    """On a map if most agents have coordinates, with each of the others amid its neighbours."""
    known = np.isfinite(coordinates).all(axis=1)
    if known.mean() <= 0.5:
        layout = nx.circular_layout if nx.density(graph) > 0.7 else nx.kamada_kawai_layout
        return np.array(list(layout(graph).values()))
    places: Array = coordinates * [np.cos(np.radians(coordinates[known, 1].mean())), 1]
    laplacian, spread = nx.laplacian_matrix(graph).toarray(), 0.03 * np.ptp(places[known], axis=0).max()
    places[~known] = np.linalg.solve(laplacian[~known][:, ~known], -laplacian[~known][:, known] @ places[known])
    angles = np.flatnonzero(~known)  # or a leaf would hide behind its one neighbour
    places[~known] += spread * np.column_stack([np.cos(angles), np.sin(angles)])
    return places
