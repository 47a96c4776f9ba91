"""The figures that compare settings. Each comes with the numbers that it draws."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.units import show_bytes
from lugt_mpi.report.layout import Layout, is_choice, is_ordered
from lugt_mpi.report.listings import note
from lugt_mpi.report.options import COLUMN, PAGE
from lugt_mpi.report.quantities import Cost, Metric
from lugt_mpi.report.ranking import Contest, Score
from lugt_mpi.report.series import Level, Series, Spread
from lugt_mpi.report.style import (
    add_legend,
    draw_line,
    for_print,
    literal,
    panel_width,
    panels,
    plottable,
    roomy,
    shortened,
    tidy,
)
from lugt_mpi.report.tables import finite
from lugt_mpi.report.view import View

MOST_PANELS = 24
MOST_BARS = 120
POINTS = 250  # of a curve, spaced evenly; as many again are spaced for a logarithmic axis
WIDEST_LINEAR = 12  # if one value is this many times another, the axis is logarithmic
BEYOND = 1.5  # the x-axis ends this far out from the last curve to converge
BAR = 0.15  # inches
NAME_PER_INCH = 8  # letters of a ranking's names, for each inch of its width


class Chart(NamedTuple):
    figure: Figure
    header: list[str]
    rows: list[list[object]]


@for_print()
def curves_figure(view: View, metric: Metric, cost: Cost) -> Chart:
    """A line for the median over the seeds, and a band from the lowest to the highest."""
    layout, having = view.layout, [each for each in view.series if each.has(metric.column)] or view.series
    groups = layout.panels(having, layout.panel, cost.key == "seconds")[:MOST_PANELS]
    figure, all_axes = panels(len(groups), view.width, layout.in_a_row(len(groups)))
    names = layout.names(layout.panel)
    rows: list[list[object]] = []
    all_bands = [_bands(members, metric, cost) for _, members in groups]
    rivals = all(map(is_choice, layout.panel))  # then the panels are compared with each other, on one x-axis
    rivals &= cost.key != "seconds" or len({each.clock for each in having}) == 1
    together = {each: band for bands in all_bands for each, band in bands.items()}
    for axes, (title, members), bands in zip(all_axes, groups, all_bands, strict=True):
        _cost_axis(axes, together if rivals else bands, cost)
        _draw_bands(axes, bands, layout, metric)
        _name(axes, view.capital(title), cost.label(each.clock for each in members), metric.axis)
        for each, band in bands.items():
            clock = [each.clock] * (cost.key == "seconds")
            rows += [[title, names[each], *map(finite, point), *clock] for point in band[[0, 2, 1, 3]].T.tolist()]
    _share_y(all_axes)
    _legend(figure, layout, [each for _, members in groups for each in members])
    header = ["panel", "setting", cost.key, metric.column, "min", "max", *["time"] * (cost.key == "seconds")]
    return Chart(figure, header, rows)


def sample(values: Array) -> Array:
    """The indices of as many points as print can show, with the last that is known."""
    if len(values) <= 2 * POINTS:
        return np.arange(len(values))
    last, known = len(values) - 1, np.flatnonzero(np.isfinite(values))[-1:]
    return np.unique(np.r_[np.linspace(0, last, POINTS), np.geomspace(1, last, POINTS), known].round().astype(int))


def _bands(members: list[Series], metric: Metric, cost: Cost) -> dict[Series, Array]:
    bands = {each: np.array(each.band(cost.column, metric.column)) for each in members}
    return {each: band[:, sample(band[2])] for each, band in bands.items() if band.size}


def _cost_axis(axes: Axes, bands: dict[Series, Array], cost: Cost) -> None:
    """The curves that converge set the scale, since one that stalls may go on for ever."""
    sound = [each for each in bands if "diverged" not in each.failures()]
    arrived = [each for each in sound if math.isfinite(each.to_tol("rounds").median)]
    ends = np.array([bands[each][0, -1] for each in arrived or sound or bands])
    last = min(BEYOND * ends.max(initial=0), max((band[0, -1] for band in bands.values()), default=0))
    if _is_wide(ends):
        first = min(band[0, 1:][band[0, 1:] > 0].min(initial=last) for band in bands.values())
        axes.set(xscale="log", xlim=(first / 1.3, last * 1.3))
        return
    whole = cost.key not in ("seconds", "passes")
    axes.xaxis.set_major_locator(MaxNLocator(int(2 * panel_width(axes)) + 1, integer=whole, steps=[1, 2, 5, 10]))
    axes.set_xlim(np.array([-0.03, 1.04]) * (last or 1))
    if cost.key == "bytes":
        axes.xaxis.set_major_formatter(_in_bytes)


def _draw_bands(axes: Axes, bands: dict[Series, Array], layout: Layout, metric: Metric) -> None:
    sound = [each for each in bands if "diverged" not in each.failures()]
    if axes.get_xscale() == "log":
        bands = {each: band[:, 1:] for each, band in bands.items()}  # the start has no place on this axis
    # A run that diverged leaves the frame, which keeps the others readable.
    framed = np.concatenate([[], *(band[1:, : None if each in sound else 1].ravel() for each, band in bands.items())])
    logarithmic = np.isfinite(plottable(framed)).any() if metric.is_error else _is_wide(framed, WIDEST_LINEAR**2)
    for index, (each, band) in enumerate(bands.items()):
        low, median, high = plottable(band[1:]) if logarithmic else band[1:]
        look = layout.look(each)
        draw_line(axes, band[0], median, look, index)
        if len(each.runs) > 1:
            axes.fill_between(band[0], low, high, color=look.colour, alpha=0.15, lw=0)

    if logarithmic:
        axes.set_yscale("log")
        if len(sound) < len(bands):
            lowest = min(np.nanmin(plottable(band[1]), initial=np.inf) for band in bands.values())
            axes.set_ylim(lowest / 3, np.nanmax(plottable(framed)) * 100)
    elif metric.is_error and bands:
        axes.text(0.5, 0.75, "0 throughout", ha="center", transform=axes.transAxes)
    elif metric.is_share:
        axes.yaxis.set_major_formatter(_in_percent)
        later, starts = ([bands[each][1:, part].ravel() for each in sound] for part in (slice(1, None), slice(1)))
        values = np.concatenate([[], *later])  # a start that is only a guess would squeeze them
        highest_start = np.nanmax(np.concatenate([[0], *starts]))
        _frame(axes, np.append(values, [highest_start] * bool((values < highest_start).any())))
    elif len(sound) < len(bands):
        _frame(axes, framed)


def _frame(axes: Axes, values: Array) -> None:
    values = values[np.isfinite(values)]
    if len(values) and (margin := 0.06 * np.ptp(values)):
        axes.set_ylim(values.min() - margin, values.max() + margin)


def _in_percent(value: float, _: float) -> str:
    return f"{100 * value:g}%"


def _in_bytes(value: float, _: float) -> str:
    return show_bytes(value) if value else "0"


@for_print()
def against_figure(score: Score, contests: list[Contest], option: str) -> Chart:
    """Each setting's outcome against one option, with bars from the lowest seed to the highest."""
    view, scores = score.view, {each.series: score.of(each) for contest in contests for each in contest.standings}
    layout, timed = Layout(view.series, view.roles, option), score.to_tol and view.cost.key == "seconds"
    scored = [each for each in view.series if math.isfinite(scores[each].median)]
    groups = layout.panels(scored, layout.panel, timed)[:MOST_PANELS]
    figure, all_axes = panels(len(groups), view.width, layout.in_a_row(len(groups)))
    levels, ordered = sorted({each.levels[option] for each in view.series}), is_ordered(view.series, option)
    names = layout.names([option, *layout.panel])
    rows: list[list[object]] = []
    for axes, (title, members) in zip(all_axes, groups, strict=True):
        ticks, lines = _level_axis(axes, levels), layout.split(members, [*layout.colour, *layout.style]).values()
        apart = np.ptp(ticks) * min(0.015, 0.06 / len(lines)) * (len(view.runs) > len(view.series))  # for the bars
        for index, line in enumerate(lines):
            places = ticks + apart * (index - (len(lines) - 1) / 2)
            known = {each.levels[option]: scores[each] for each in line}
            low, median, high = np.array([known.get(level, [math.nan] * 3) for level in levels]).T
            look = layout.look(line[0])
            drawn = axes.add_line(look.line(places, median))
            if not ordered:
                drawn.set_linestyle("none")
            axes.vlines(places, low, np.where(np.isfinite(high), high, median), color=look.colour, lw=0.7, zorder=1.5)
            clock = [line[0].clock] * timed
            rows += [[title, names[line[0]], at.typed, *_numbers(known[at]), *clock] for at in sorted(known)]
        _score_axis(axes, "y", score, _rivals(score, scores, members))
        _name(axes, view.capital(title), view.option_name(option), score.label(members))
    _share_y(all_axes)
    _legend(figure, layout, scored)
    return Chart(figure, ["panel", "setting", option, score.column, "min", "max", *["time"] * timed], rows)


@for_print()
def ranking_figure(score: Score, contests: list[Contest]) -> Chart:
    """A row for each setting, the best first. One that has no outcome says why."""
    view, contests = score.view, contests[:MOST_PANELS]
    scores = {each.series: score.of(each) for contest in contests for each in contest.standings}
    shown = [sorted(contest.standings, key=score.order)[: MOST_BARS // len(contests)] for contest in contests]
    longest = max(len(each.name) for standings in shown for each in standings)
    width = view.width or (COLUMN if longest <= NAME_PER_INCH * COLUMN else PAGE)
    figure = Figure(figsize=(width, 0.35 + sum(BAR * len(rows) + 0.35 for rows in shown)), layout=roomy())
    all_axes = figure.subplots(len(shown), squeeze=False, height_ratios=list(map(len, shown)))[:, 0]
    rows: list[list[object]] = []
    for axes, contest, standings in zip(all_axes, contests, shown, strict=True):
        members, remarks = [each.series for each in standings], []
        for place, each in enumerate(members):
            (low, median, high), look = scores[each], view.layout.look(each)
            if known := math.isfinite(median):
                axes.plot([median], [place], "o", color=look.colour, markersize=4)
                axes.hlines(place, low, high if math.isfinite(high) else median, color=look.colour, lw=1)
            remarks.append(
                "; ".join(filter(None, [score.show(median) if known else "", note(each, view.by_tolerance)]))
            )
            rows.append([contest.title, standings[place].name, *_numbers(scores[each]), each.clock])
        tidy(axes).set_yticks(
            range(len(members)), [literal(shortened(each.name, int(NAME_PER_INCH * width))) for each in standings]
        )
        for place, remark in enumerate(remarks):
            axes.text(1.03, place, literal(remark), transform=axes.get_yaxis_transform(), va="center", fontsize=8)
        _score_axis(axes, "x", score, _rivals(score, scores, members))
        axes.set_ylim(len(members) - 0.4, -0.6)
        _name(axes, view.capital(contest.title), score.label(members), "")
    for axes, below in pairwise(all_axes):
        if axes.get_xlabel() == below.get_xlabel():
            axes.set_xlabel("")
            axes.tick_params(labelbottom=False)
    return Chart(figure, ["case", "setting", score.column, "min", "max", "time"], rows)


def _rivals(score: Score, scores: dict[Series, Spread], members: list[Series]) -> list[Spread]:
    """All panels have one scale, unless their times are of different kinds."""
    return [spread for each, spread in scores.items() if score.label([each]) == score.label(members)]


def _numbers(spread: Spread) -> list[float | None]:
    return [finite(value) for value in (spread.median, spread.low, spread.high)]


def _score_axis(axes: Axes, side: str, score: Score, scores: list[Spread]) -> None:
    """A cost starts at 0, so that equal costs look equal."""
    axis, values = axes.xaxis if side == "x" else axes.yaxis, np.array(scores).ravel()
    values = values[np.isfinite(values)]
    if not len(values):
        axis.set_ticks([])
        return
    is_share, low, high = score.view.metric.is_share and not score.to_tol, values.min(), values.max()
    if _is_wide(values) and not is_share:
        margin = (high / low) ** 0.05
        axes.set(**{f"{side}scale": "log", f"{side}lim": (low / margin, high * margin)})
        axis.set_minor_formatter(NullFormatter())
        if not _is_wide(values, 100):  # too few powers of ten to read it by
            axis.set_major_locator(LogLocator(subs=(1, 3)))
            axis.set_major_formatter(lambda value, _: literal(f"{value:,g}"))
    else:
        margin = 0.06 * (high - low or abs(high) or 1)
        axes.set(**{f"{side}lim": (0, 1.08 * high or 1) if score.to_tol else (low - margin, high + margin)})
        axis.set_major_locator(MaxNLocator(4 if side == "x" else 6, steps=[1, 2, 5, 10]))
    if is_share:
        axis.set_major_formatter(_in_percent)
    elif score.to_tol and score.view.cost.key == "bytes":
        axis.set_major_formatter(_in_bytes)


def _level_axis(axes: Axes, levels: list[Level]) -> Array:
    """Tick each value, and return where they lie. Words, and numbers that would crowd, are spaced evenly."""
    numbers = np.array([level.number for level in levels], dtype=float)
    logarithmic = _is_wide(numbers, 8)
    places = np.log10(numbers) if logarithmic else numbers
    if not np.diff(places).min() > np.ptp(places) / (4 * len(places)):
        places = np.arange(len(levels), dtype=float)
    room = panel_width(axes) / len(levels)
    ticked = slice(None, None, math.ceil(0.2 / room))
    slanted = max(len(level.short) for level in levels) > max(4, 20 * room)
    labels = [literal(level.short) for level in levels[ticked]]
    axes.set_xticks(
        places[ticked],
        labels,
        rotation=30 * slanted,
        ha="right" if slanted else "center",
        rotation_mode="anchor" if slanted else "default",
    )
    axes.set_xlim(places[0] - 0.07 * np.ptp(places), places[-1] + 0.07 * np.ptp(places))
    return places


def _is_wide(values: Array, ratio: float = WIDEST_LINEAR) -> bool:
    known = values[np.isfinite(values)]
    return bool(len(known) and known.max() >= ratio * known.min() > 0)


def _name(axes: Axes, title: str, x: str, y: str) -> None:
    width = panel_width(axes)
    axes.set(title=literal(title, width), xlabel=literal(x, width + 0.3), ylabel=literal(y, max(1.5, 0.7 * width)))


def _share_y(all_axes: Sequence[Axes]) -> None:
    """Panels with the same kind of scale get the same range, and a row names it once."""
    if len({(axes.get_yscale(), axes.get_ylabel()) for axes in all_axes}) == 1:
        limits = np.array([axes.get_ylim() for axes in all_axes])
        for axes in all_axes:
            axes.set_ylim(limits.min(), limits.max())
            if (place := axes.get_subplotspec()) and not place.is_first_col():
                axes.set_ylabel("")
                axes.tick_params(labelleft=False, which="both")


def _legend(figure: Figure, layout: Layout, drawn: list[Series]) -> None:
    entries = layout.legend(drawn)
    add_legend(figure, [look.line() for look, _ in entries], [label for _, label in entries])
