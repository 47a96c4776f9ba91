"""Advice as a table, a plot and advice.json."""

import math
from dataclasses import asdict
from pathlib import Path

from lugt_mpi.base.units import show_seconds
from lugt_mpi.report.figures import time_figure
from lugt_mpi.report.outcome import OVERSUBSCRIBED
from lugt_mpi.report.style import save
from lugt_mpi.report.summary import labelled
from lugt_mpi.report.tables import Table
from lugt_mpi.results import ADVICE, ADVICE_PLOT, FORMAT_VERSION
from lugt_mpi.results.advice import Advice, Candidate
from lugt_mpi.results.formats import write_json

SHOWN = 10  # candidates in the table


def write_advice(advice: Advice, folder: Path, draw: bool) -> list[str]:
    """Write the files, and return what to print."""
    finite = [each for each in advice.ranked if math.isfinite(each.seconds)]
    if draw:
        curves: dict[tuple[str, str], list[tuple[int, float]]] = {}
        for each in sorted(finite, key=lambda each: (each.method, each.gossip, each.local_steps)):
            curves.setdefault((each.method, each.gossip), []).append((each.local_steps, each.seconds))
        save(time_figure(curves), folder / ADVICE_PLOT)
    candidates = [{**asdict(each), "predicted_seconds": each.seconds} for each in advice.ranked]
    write_json(
        folder / ADVICE,
        {
            "format_version": FORMAT_VERSION,
            "best": candidates[0],
            "command": advice.command,
            "link": {"latency": advice.latency, "bandwidth": advice.bandwidth},
            "emulated": advice.emulated,
            "oversubscribed": advice.oversubscribed,
            "candidates": candidates,
        },
    )

    best, header = advice.ranked[0], ["method", "gossip", "T_o", "step", "rounds", "a round", "predicted"]
    bandwidth = f"{advice.bandwidth / 1e6:,.1f} Mbit/s" if math.isfinite(advice.bandwidth) else "too high to matter"
    return [
        labelled(
            "Link", f"{'emulated, ' * advice.emulated}latency {show_seconds(advice.latency)}, bandwidth {bandwidth}"
        ),
        labelled("Step", f"{show_seconds(best.compute_per_round / best.local_steps)} of computing in each"),
        "",
        *Table("", header, [_row(each) for each in finite[:SHOWN]]).lines(),
        "",
        f"Soonest: {best.method} with T_o = {best.local_steps}, {best.gossip} gossip and a step of {best.step_size:g}, "
        f"in a predicted {show_seconds(best.seconds)} (without start-up and the monitor).",
        *[OVERSUBSCRIBED] * advice.oversubscribed,
        f"  {advice.command}",
        f"All {len(advice.ranked)} candidates are in {folder}",
    ]


def _row(each: Candidate) -> list[object]:
    rounds = ("" if each.confirmed else "~") + f"{each.rounds:,.0f}"
    times = show_seconds(each.seconds_per_round), show_seconds(each.seconds)
    return [each.method, each.gossip, each.local_steps, each.step_size, rounds, *times]
