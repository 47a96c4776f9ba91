"""Advice in words and as advice.json."""

import math
from dataclasses import asdict
from pathlib import Path

from lugt_mpi.base.units import counted, show_seconds
from lugt_mpi.report.clock import show_rate
from lugt_mpi.report.summary import labelled
from lugt_mpi.report.tables import Table
from lugt_mpi.results import ADVICE, ADVICE_PLOT, FORMAT_VERSION, Json
from lugt_mpi.results.advice import Advice, Candidate
from lugt_mpi.results.formats import write_json
lazy from lugt_mpi.report.advice_figure import advice_figure
lazy from lugt_mpi.report.style import save

HEADER = ["method", "gossip", "T_o", "compress", "step", "rounds", "a round", "predicted"]
CROWDED = "The ranks outnumber the cores here, and the prediction is for a core each."


def write_advice(advice: Advice, folder: Path, draw: bool) -> list[str]:
    """Write the files, and return what to print."""
    if draw:
        save(advice_figure(advice), folder / ADVICE_PLOT)
    write_json(folder / ADVICE, _record(advice))

    best, measured = advice.ranked[0], advice.clock == "measured"
    bandwidth = show_rate(advice.bandwidth) if math.isfinite(advice.bandwidth) else "too high to matter"
    tried = f"{counted(len(advice.ranked), 'candidate')} tried, and {len(advice.ruled_out):,} ruled out by bounds"
    return [
        *[labelled("Link", f"measured: latency {show_seconds(advice.latency)}, bandwidth {bandwidth}")] * measured,
        "",
        *Table("", HEADER, [_row(each) for each in advice.shortlist]).lines(),
        "",
        f"Soonest: {best.choice}, in a predicted {show_seconds(best.seconds)} "
        f"({advice.clock}; without start-up and the monitor).",
        *_gains(advice),
        *[CROWDED] * (measured and advice.oversubscribed),
        f"  {advice.command}",
        f"{tried}. They are in {folder}, with a map of which wins on other links.",
    ]


def _gains(advice: Advice) -> list[str]:
    plain, tuned, best = advice.plain, advice.tuned, advice.ranked[0]

    def against(other: Candidate, what: str) -> str:
        about = "" if other.confirmed else "about "
        factor = float(f"{other.seconds / best.seconds:.3g}") if best.seconds else 1
        ratio = f", {factor:,g} times as long" * (factor != 1)
        return f"{what} T_o = {other.choice.local_steps}, takes {about}{show_seconds(other.seconds)}{ratio}."

    lines = [against(plain, "Plain LU-GT, with")] if plain and not (tuned and tuned.choice == plain.choice) else []
    return lines + ([against(tuned, "Plain LU-GT at its best, with")] if tuned else [])


def _row(each: Candidate) -> list[object]:
    choice, method = each.choice, Path(each.choice.method).name + " --asynchronous" * each.choice.asynchronous
    rounds = ("" if each.confirmed else "~") + f"{each.rounds:,.0f}"
    times = show_seconds(each.seconds_per_round), show_seconds(each.seconds)
    return [method, choice.gossip, choice.local_steps, choice.compress or "none", each.step_size, rounds, *times]


def _record(advice: Advice) -> Json:
    def fields(candidate: Candidate) -> Json:
        rest = {name: value for name, value in asdict(candidate).items() if name not in ("choice", "seconds")}
        return candidate.choice._asdict() | rest | {"predicted_seconds": candidate.seconds}

    def baseline(candidate: Candidate | None) -> Json | None:
        soonest = advice.ranked[0].seconds
        return fields(candidate) | {"gain": candidate.seconds / soonest if soonest else None} if candidate else None

    return {
        "format_version": FORMAT_VERSION,
        "best": fields(advice.ranked[0]),
        "command": advice.command,
        "link": {"latency": advice.latency, "bandwidth": advice.bandwidth},
        "emulated": advice.clock == "emulated",
        "clock": advice.clock,
        "oversubscribed": advice.oversubscribed,
        "plain_lu_gt": baseline(advice.plain),
        "tuned_lu_gt": baseline(advice.tuned),
        "candidates": list(map(fields, advice.ranked)),
        "shortlist": list(map(advice.ranked.index, advice.shortlist)),
        "ruled_out": [choice._asdict() | {"least_seconds": seconds} for choice, seconds in advice.ruled_out.items()],
        "map": asdict(advice.map),
    }
