"""Check `advise` on a described network: its processor time, its choice against a full sweep, and that load leaves
its ranking alone.

Further options go to the product, as in --rho 1e-4 --partition sorted.
"""

import argparse
import json
import math
import resource
import shlex
import sys
import tempfile
from pathlib import Path

from launching import PRODUCT, busy_cores, flags, launch, read_result

from lugt_mpi.methods import METHODS

BACKBONE = Path(__file__).parent.parent / "examples/backbone.csv"
CHOICE = ("method", "gossip", "local_steps", "compress")
CHECKS = ("sweep", "load")
misses = []


def show(what, value, goal):
    print(f"| {what} | {value:.3g} | {goal:g} |", flush=True)
    if not value <= goal:
        misses.append(what)


def named(options):
    return ", ".join(str(options[name]) for name in CHOICE)


def advise(problem, folder):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    launch([*PRODUCT, "advise", *problem, "--out", folder], 900)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return json.loads((folder / "advice.json").read_text()), used


def check_sweep(problem, result, folder):
    """A round takes at least the longest link's latency, so a cell with more rounds than these has lost."""
    rounds = math.ceil(result["seconds_to_tol"] / result["network"]["links"]["latency"]["most"])
    common = [*problem, *flags(rounds=rounds, gossip=["single", "chebyshev", "exact"], no_plot=True)]
    exact = [name for name, method in METHODS.items() if not method.biased]
    sweeps = {
        "all": flags(method=exact, local_steps=[1, 2, 5, 10, 20, 50], compress=["none", "quantize:4", "quantize:8"]),
        "newton": flags(method="newton", compress=["float16", "float32"]),
    }
    for name, axes in sweeps.items():
        launch([*PRODUCT, "sweep", *common, *axes, "--out", folder / name], 3000)
    cells = [read_result(path.parent) for path in folder.rglob("result.json")]
    best = min((cell for cell in cells if cell["status"] == "converged"), key=lambda cell: cell["seconds_to_tol"])
    what = f"Its choice ({named(result['config'])}) / the best of {len(cells)} cells ({named(best['config'])})"
    show(what, result["seconds_to_tol"] / best["seconds_to_tol"], 1.15)


def check_load(problem, advice, folder):
    with busy_cores():
        again, _ = advise(problem, folder)
    pairs = zip(advice["shortlist"], again["shortlist"], strict=True)
    moved = sum(named(advice["candidates"][one]) != named(again["candidates"][other]) for one, other in pairs)
    show("Rows of the table that differ beside busy processes", moved, 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", default="sklearn:breast_cancer", help="for logistic regression, such as LIBSVM's a1a")
    parser.add_argument("--graph", default=str(BACKBONE), help="a table of links, or a file of the Topology Zoo")
    parser.add_argument("--checks", nargs="*", choices=CHECKS, default=CHECKS, help="beside the time and the forecast")
    arguments, further = parser.parse_known_args()
    links = arguments.graph if arguments.graph.endswith(".csv") else "graph"
    problem = flags(data=arguments.data, problem="logistic", topology=arguments.graph, links=links, clock="simulated")
    problem += ["--standardize"] * arguments.data.startswith("sklearn:") + further
    print("| Check | Value | At most |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        advice, used = advise(problem, scratch / "advice")
        show("Processor seconds", used, 60)
        launch([sys.executable, *shlex.split(advice["command"])[1:], "--out", scratch / "run", "--no-plot"], 900)
        result, best = read_result(scratch / "run"), advice["best"]
        show("Rounds by which its command differs", abs(result["rounds_to_tol"] - best["rounds"]), 0)
        show("The prediction's relative error", abs(best["predicted_seconds"] / result["seconds_to_tol"] - 1), 0.15)
        if "sweep" in arguments.checks:
            check_sweep(problem, result, scratch / "sweeps")
        if "load" in arguments.checks:
            check_load(problem, advice, scratch / "busy")
    sys.exit(f"Out of bounds: {'; '.join(misses)}" if misses else 0)
