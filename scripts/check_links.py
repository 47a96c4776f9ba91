"""Check communication times, the emulated and simulated clocks, and `advise` against links of known speed.

Needs root, iproute2, vde-switch, vde-wirefilter, and an otherwise idle machine with two cores or more.
"""

import argparse
import json
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from launching import PRODUCT, busy_cores, flags, launch, mpirun, run_product
from testbed import Hosts

# Each is sized so that the best run is long enough to time on its link, and a full sweep takes minutes.
RING = {"topology": "ring", "agents": 8, "samples": 60, "dim": 30, "tol": 1e-8}
HEAVY_RING = {"topology": "ring", "agents": 4, "samples": 900, "dim": 500, "tol": 1e-10}
WIDE_RING = {"topology": "ring", "agents": 4, "samples": 1000, "dim": 250, "tol": 1e-12}
FIXED_ROUNDS = {"topology": "ring", "tol": 0, "step_size": 1e-9, "reference": "none"}
CHOICE = ("method", "gossip", "local_steps", "compress")
SWEPT = ["lu-gt", "k-gt", "led", "apapc", "heavy-ball", "newton", "admm", "lt-admm"]
misses = []


def compare(what, value, reference, allowed):
    print(f"| {what} | {value * 1e3:.4g} ms | {reference * 1e3:.4g} ms | {value / reference - 1:+.1%} |", flush=True)
    if abs(value / reference - 1) > allowed:
        misses.append(what)


def check_times(name, shaped, scratch, implied, emulation, **options):
    def exchange(before, **extra):
        result = run_product(scratch / "run", before, **FIXED_ROUNDS, **options, **extra)
        return result["seconds"]["communication"] / result["exchanges"]

    measured = exchange(shaped)
    compare(f"{name}: exchange, against what the link implies", measured, implied, 0.1)
    compare(f"{name}: emulated exchange, against the shaped link", exchange(mpirun(2), **emulation), measured, 0.1)


def repeating(cell):
    jit = "off" if cell["compiled"]["from_round"] is None else "on"
    return {key: cell["config"][key] or "none" for key in CHOICE} | {"jit": jit}


def check_advice(name, before, scratch, problem):
    launch([*before, *PRODUCT, "advise", *flags(out=scratch / name, **problem)], 3000)
    advice = json.loads((scratch / name / "advice.json").read_text())
    best = advice["best"]
    command = shlex.split(advice["command"].split("lugt_mpi ")[1])

    def median_seconds(*words):
        def once():
            launch([*before, *PRODUCT, *words, *flags(out=scratch / "run", overwrite=True, no_plot=True)], 600)
            return json.loads((scratch / "run/result.json").read_text())["seconds_to_tol"]

        return statistics.median(once() for _ in range(5))

    taken = median_seconds(*command)
    compare(f"{name}: predicted, against the run", best["predicted_seconds"], taken, 0.25)

    # The methods that can lead, in full and on the same link. The sweep's leaders are timed again, so luck picks none.
    axes = {"method": SWEPT, "gossip": ["single", "chebyshev", "exact"], "compress": ["none", "quantize:4"]}
    sweep = flags(out=scratch / f"{name}-sweep", local_steps=[1, 2, 5, 10, 20, 50], rounds=300, **axes, **problem)
    launch([*before, *PRODUCT, "sweep", *sweep], 3000)
    cells = [json.loads(path.read_text()) for path in (scratch / f"{name}-sweep").rglob("result.json")]
    leaders = sorted((cell for cell in cells if cell["seconds_to_tol"]), key=lambda cell: cell["seconds_to_tol"])[:3]
    settings = list(map(repeating, leaders))
    quickest = min(median_seconds(*flags(**setting, **problem)) for setting in settings)
    choice = ", ".join(str(best[key]) for key in CHOICE)
    compare(f"{name}: its choice ({choice}), against the best of {len(cells)}", taken, min(taken, quickest), 0.2)


def check_latency_under_load(before, scratch, implied):
    with busy_cores():
        options = flags(out=scratch / "load", method="led", gossip="single", local_steps=1, no_plot=True, **RING)
        launch([*before, *PRODUCT, "advise", *options], 300)
    latency = json.loads((scratch / "load/advice.json").read_text())["link"]["latency"]
    compare("the latency that advise finds beside busy processes, against the link's", latency, implied, 0.1)


def slowest_seconds(result):
    """A real run's history has rank 0's time, which leaves out its waits for a slower rank at the monitor."""
    if result["model"]:
        return result["model"]["seconds"]
    return max(float(rank["compute"]) + float(rank["communication"]) for rank in result["rows"])


def check_simulation(name, before, scratch, network, **options):
    """With measured gradient times. `network` describes the real one, and only the simulation is told of it."""
    options = FIXED_ROUNDS | options

    def seconds(before, **extra):
        runs = [run_product(scratch / "run", before, **options | extra) for _ in range(3)]
        return statistics.median(map(slowest_seconds, runs))

    simulated = seconds([], clock="simulated", **network)
    compare(f"{name}: simulated, against the real run", simulated, seconds(before), 0.1)
    return simulated, lambda: seconds([], clock="simulated", **network)


def computing(scratch, advise):
    for jit, dim in (("off", 300), ("on", 20)):
        options = {"problem": "logistic", "agents": 2, "samples": 400, "local_steps": 100, "rounds": 300}
        options |= {"jit": jit, "dim": dim}
        quiet, again = check_simulation(f"computing, jit {jit}", mpirun(2), scratch, {}, **options)
        with busy_cores():
            compare(f"computing, jit {jit}: simulated beside busy processes, against alone", again(), quiet, 0.15)


def unequal(scratch, advise):
    """Three hosts in a row. The last has 40 times the rows, is 5 ms away, and sends at 2 Mbit/s."""
    random = np.random.default_rng(0)
    for agent, rows in enumerate((100, 100, 4000)):
        features = random.normal(size=(rows, 1000))
        np.savez(scratch / f"agent{agent}.npz", A=features, b=np.sign(features[:, 0]))
    (scratch / "links.csv").write_text("source,target,latency,bandwidth\n0,1,20us,\n1,2,5ms,\n2,1,5ms,2Mbit\n")
    with Hosts(3) as hosts:
        hosts.limit_rate("2mbit", hosts.names[2:], burst="1600b")
        hosts.delay_last_host(5)
        network = {"links": scratch / "links.csv", "bandwidth": "1Gbit"}
        options = {"topology": "path", "problem": "logistic", "data": scratch / "agent{agent}.npz"}
        # With two cores, the polling of the other two ranks would take a third of the slow one's time.
        pin = f'exec taskset -c $([ "$(hostname)" = {hosts.names[2]} ] && echo 1 || echo 0) "$@"'
        before = [*hosts.one_rank_each(), "sh", "-c", pin, "sh"]
        check_simulation("3 hosts", before, scratch, network, local_steps=20, rounds=20, **options)


def shared_memory(scratch, advise):
    if advise:
        check_advice("shared memory", mpirun(2), scratch, HEAVY_RING)


def delayed(scratch, advise):
    with Hosts(2) as hosts:
        hosts.delay_last_host(5)
        check_times("5 ms", hosts.one_rank_each(), scratch, 5e-3, {"latency": "5ms"}, rounds=200)
        check_simulation("5 ms", hosts.one_rank_each(), scratch, {"latency": "5ms"}, agents=2, rounds=100)
        if advise:
            check_latency_under_load(hosts.one_rank_each(), scratch, 5e-3)
            check_advice("5 ms", hosts.one_rank_each(), scratch, RING)


def narrow(scratch, advise):
    with Hosts(2) as hosts:
        hosts.limit_rate("20mbit")
        size = {"dim": 31_250, "samples": 2, "local_steps": 1, "rounds": 20}  # 250 kB a message
        check_times("20 Mbit/s", hosts.one_rank_each(), scratch, 0.1, {"bandwidth": "20Mbit"}, **size)
        check_simulation("20 Mbit/s", hosts.one_rank_each(), scratch, {"bandwidth": "20Mbit"}, agents=2, **size)
        if advise:
            check_advice("20 Mbit", hosts.one_rank_each(), scratch, WIDE_RING)


LINKS = {"shared-memory": shared_memory, "5ms": delayed, "20Mbit": narrow, "computing": computing, "unequal": unequal}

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
