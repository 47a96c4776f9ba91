"""Check communication times, the emulation and `advise` against links of known speed.

Needs root, iproute2, vde-switch, vde-wirefilter, and an otherwise idle machine with two cores or more.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from launching import PRODUCT, flags, launch, mpirun, run_product
from testbed import Hosts

# Each is sized so that the best run is long enough to time on its link, and a full sweep takes minutes.
RING = {"topology": "ring", "agents": 8, "samples": 60, "dim": 30, "tol": 1e-8}
HEAVY_RING = {"topology": "ring", "agents": 4, "samples": 900, "dim": 500, "tol": 1e-10}
WIDE_RING = {"topology": "ring", "agents": 4, "samples": 1000, "dim": 250, "tol": 1e-12}
misses = []


def compare(what, value, reference, allowed):
    print(f"| {what} | {value * 1e3:.4g} ms | {reference * 1e3:.4g} ms | {value / reference - 1:+.1%} |", flush=True)
    if abs(value / reference - 1) > allowed:
        misses.append(what)


def check_times(name, shaped, scratch, implied, emulation, **options):
    def exchange(before, **extra):
        result = run_product(scratch / "run", before, topology="ring", tol=0, step_size=1e-6, **options, **extra)
        return result["seconds"]["communication"] / result["exchanges"]

    measured = exchange(shaped)
    compare(f"{name}: exchange, against what the link implies", measured, implied, 0.1)
    compare(f"{name}: emulated exchange, against the shaped link", exchange(mpirun(2), **emulation), measured, 0.1)


def check_advice(name, before, scratch, problem):
    launch([*before, *PRODUCT, "advise", *flags(out=scratch / name, **problem)], 3000)
    advice = json.loads((scratch / name / "advice.json").read_text())
    best, chosen = advice["best"], ("method", "gossip", "local_steps", "step_size")
    command = advice["command"].split("lugt_mpi ")[1].split()

    def median_seconds(*words):
        def once():
            launch([*before, *PRODUCT, *words, *flags(out=scratch / "run", overwrite=True, no_plot=True)], 600)
            return json.loads((scratch / "run/result.json").read_text())["seconds_to_tol"]

        return statistics.median(once() for _ in range(5))

    taken = median_seconds(*command)
    compare(f"{name}: predicted, against the run", best["predicted_seconds"], taken, 0.25)

    # Every candidate in full, on the same link. The sweep's leaders are timed again, so that luck picks none.
    axes = {"method": ["lu-gt", "k-gt", "led"], "gossip": ["single", "chebyshev", "exact"]}
    sweep = flags(out=scratch / f"{name}-sweep", local_steps=[1, 2, 5, 10, 20, 50], jit="off", **axes, **problem)
    launch([*before, *PRODUCT, "sweep", *sweep], 3000)
    cells = [json.loads(path.read_text()) for path in (scratch / f"{name}-sweep").rglob("result.json")]
    leaders = sorted((cell for cell in cells if cell["seconds_to_tol"]), key=lambda cell: cell["seconds_to_tol"])[:3]
    settings = [{key: cell.get(key) or cell["config"][key] for key in chosen} for cell in leaders]
    quickest = min(median_seconds(*flags(**setting, **problem)) for setting in settings)
    choice = ", ".join(str(best[key]) for key in chosen[:3])
    compare(f"{name}: its choice ({choice}), against the best of {len(cells)}", taken, min(taken, quickest), 0.2)


def shared_memory(scratch, advise):
    if advise:
        check_advice("shared memory", mpirun(2), scratch, HEAVY_RING)


def delayed(scratch, advise):
    with Hosts(2) as hosts:
        hosts.delay_last_host(5)
        check_times("5 ms", hosts.one_rank_each(), scratch, 5e-3, {"latency": "5ms"}, rounds=200)
        if advise:
            check_advice("5 ms", hosts.one_rank_each(), scratch, RING)


def narrow(scratch, advise):
    with Hosts(2) as hosts:
        hosts.limit_rate("20mbit")
        size = {"dim": 31_250, "samples": 2, "local_steps": 1, "rounds": 20}  # 250 kB a message
        check_times("20 Mbit/s", hosts.one_rank_each(), scratch, 0.1, {"bandwidth": "20Mbit"}, **size)
        if advise:
            check_advice("20 Mbit", hosts.one_rank_each(), scratch, WIDE_RING)


LINKS = {"shared-memory": shared_memory, "5ms": delayed, "20Mbit": narrow}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--advise", action="store_true", help="also check advise against a full sweep (minutes)")
    parser.add_argument("--links", nargs="+", choices=LINKS, default=LINKS)
    arguments = parser.parse_args()
    print("| Check | Value | Reference | Off by |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for link in arguments.links:
            LINKS[link](Path(folder), arguments.advise)
    sys.exit(f"Out of bounds: {'; '.join(misses)}" if misses else 0)
