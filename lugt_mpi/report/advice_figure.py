"""advice.png: the times on this network, and which candidate wins on others."""

import math
from collections import Counter

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.units import show_seconds
from lugt_mpi.report.clock import show_rate
from lugt_mpi.report.colours import method_colours
from lugt_mpi.report.names import method_name, value_names
from lugt_mpi.report.style import Look, add_legend, for_print, panels
from lugt_mpi.results.advice import Advice, Choice

PALEST, DARKEST = 0.2, 0.6  # shares of a method's colour in its regions, on which black must stay legible


@for_print()
def advice_figure(advice: Advice) -> Figure:
    figure, (left, right) = panels(2)
    figure.set_figheight(2.9)
    methods = list(dict.fromkeys(each.choice.method for each in (*advice.ranked, *filter(None, [advice.tuned]))))
    colours = dict(zip(methods, method_colours(methods), strict=True))
    legend = _draw_times(left, advice, colours) | _draw_map(right, advice, colours)
    add_legend(figure, list(legend.values()), list(legend))
    return figure


def _draw_times(axes: Axes, advice: Advice, colours: dict[str, str]) -> dict[str, Artist]:
    """The shortlist's methods and LU-GT, at each T_o that was tried, with the best compression."""
    baselines = list(filter(None, (advice.plain, advice.tuned)))
    curves: dict[Choice, dict[int, float]] = {each.choice.family: {} for each in (*advice.shortlist, *baselines)}
    for each in (*advice.ranked, *baselines):
        if each.choice.family in curves and 0 < each.seconds < math.inf:
            curves[each.choice.family].setdefault(each.choice.local_steps, each.seconds)
    legend: dict[str, Artist] = {}
    for index, (family, points) in enumerate(curves.items()):
        if points:
            line = Look(colours[family.method], index, index).line(*np.array(sorted(points.items())).T)
            legend[_name(family)] = axes.add_line(line)
    steps = sorted({steps for points in curves.values() for steps in points})
    if steps:
        axes.loglog()
        axes.autoscale()
    axes.set_xticks(steps, list(map(str, steps)))
    axes.set_xticks([], minor=True)
    axes.set(title="On this network", xlabel="local steps $T_o$", ylabel=f"predicted seconds ({advice.clock})")
    return legend


def _draw_map(axes: Axes, advice: Advice, colours: dict[str, str]) -> dict[str, Artist]:
    """Each cell has its winner's number too, for a grey print."""
    winners, latency, bandwidth = np.array(advice.map.winner).T, advice.map.latency, advice.map.bandwidth
    choices = {int(place): advice.ranked[place].choice for place in np.unique(winners)}
    regions, drawn = Counter(choice.method for choice in choices.values()), Counter[str]()
    image, legend = np.ones((*winners.shape, 3)), dict[str, Artist]()
    for number, (place, choice) in enumerate(choices.items(), start=1):
        share = DARKEST - (DARKEST - PALEST) * drawn[choice.method] / max(1, regions[choice.method] - 1)
        drawn[choice.method] += 1
        red, green, blue = image[winners == place] = 1 - share * (1 - np.array(to_rgb(colours[choice.method])))
        legend[f"{number}: {_name(choice)}"] = Patch(color=(red, green, blue))
        for row, column in np.argwhere(winners == place):
            axes.text(column, row, str(number), ha="center", va="center_baseline", fontsize=7)
    axes.imshow(image, origin="lower", aspect="auto")
    here = _place(advice.latency, latency), _place(advice.bandwidth, bandwidth)
    (legend["this network's typical link, or the nearest"],) = axes.plot(*here, "k*", mfc="white", markersize=8)
    axes.set_xticks(range(0, len(latency), 2), list(map(show_seconds, latency[::2])))
    axes.set_yticks(range(0, len(bandwidth), 2), list(map(show_rate, bandwidth[::2])))
    axes.grid(False)
    axes.set(title="The soonest, if all links were alike", xlabel="latency", ylabel="bandwidth")
    return legend


def _place(value: float, axis: list[float]) -> Array:
    return np.interp([math.log(max(value, axis[0]))], np.log(axis), np.arange(len(axis)))


def _name(choice: Choice) -> str:
    method, gossip, local_steps, compress = choice.method, choice.gossip, choice.local_steps, choice.compress
    parts = [
        method_name(method),
        *["asynchronous"] * choice.asynchronous,
        *[f"T_o = {local_steps}"] * (local_steps > 1),
    ]
    parts += [value_names("gossip", gossip, gossip)[0]] * (gossip != "single")
    return ", ".join(parts + ([value_names("compress", compress, compress)[0]] if compress else []))
