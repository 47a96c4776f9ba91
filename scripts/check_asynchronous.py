"""What not waiting gains on a real backbone, and whether ranks that run free agree with the simulation.

    check_asynchronous.py gain Abilene.gml heart_scale
    check_asynchronous.py ranks Abilene.gml heart_scale [--tries 20]

The files are the Internet Topology Zoo's and LIBSVM's. `ranks` uses the MPI of the Python that runs it.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from launching import PRODUCT, flags, kill, launch, mpirun, read_result, start, wait_for

from lugt_mpi import solve

LEAST_GAIN, MOST_OFF, SAME_SOLUTION = 2, 0.2, 1e-3  # the last is relative to the largest weight
LOCAL_STEPS = (1, 2, 3, 5, 10, 20)
COMMON = {"links": "graph", "bandwidth": "10Gbit", "tol": 1e-10}
COMMON |= {"problem": "logistic", "partition": "sorted", "regularizer": "l2", "rho": 0.01}


def quickest(**options):
    """The simulated seconds to the tolerance, and the T_o that gives them."""
    records = [solve(**options, clock="simulated", local_steps=steps).record for steps in LOCAL_STEPS]
    return min((each["seconds_to_tol"], each["local_steps"]) for each in records if each["status"] == "converged")


def gain(options, slow_agents):
    print(f"| A gradient | Slow agent | Waiting | Asynchronous | Ratio (goal {LEAST_GAIN}) |\n|---|---|---|---|---|")
    misses = []
    for gradient_time in ("2ms", "10ms"):
        for agent in slow_agents:
            case = options | {"gradient_time": gradient_time, "slow": f"{agent}:5"}
            both = quickest(**case), quickest(**case, asynchronous=True)
            cells, ratio = [f"{seconds:.3g} s, T_o = {steps}" for seconds, steps in both], both[0][0] / both[1][0]
            print(f"| {gradient_time} | {agent} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)
            misses += [f"{gradient_time} with agent {agent} slow"] * (ratio < LEAST_GAIN)
    return misses


def on_ranks(options, agents, folder, killed_at=None):
    """With `killed_at`, the job is killed once a checkpoint is past that round, and is then resumed."""
    command = [*mpirun(agents), *PRODUCT, *flags(**options, out=folder, no_plot=True, checkpoint_every="0.1s")]
    if killed_at is None:
        return launch(command, 300)
    job, history = start(command), folder / "history.csv"
    try:
        wait_for(lambda: history.exists() and history.read_text().count("\n") > killed_at, 300)
        saved = (folder / "checkpoint.npz").stat().st_mtime_ns
        wait_for(lambda: (folder / "checkpoint.npz").stat().st_mtime_ns > saved)
        time.sleep(killed_at % 5 / 20)  # at various points after it
    finally:
        kill(job)
    resumed = launch([*mpirun(agents), *PRODUCT, "resume", folder], 300)
    assert "resuming after round" in resumed.stdout
    return resumed


def ranks(options, tries):
    """Every other try is killed and resumed."""
    options = options | {"asynchronous": True, "slow": "3:5", "local_steps": 1}
    simulated = solve(**options, clock="simulated")
    seconds, rounds = simulated.record["seconds_to_tol"], simulated.record["rounds_to_tol"]
    print(f"Simulated: {seconds:.3g} s\n| Try | Killed | Seconds | Ratio (goal 1 ± {MOST_OFF}) | Off by | Drift |")
    print("|---|---|---|---|---|---|")
    misses = []
    for attempt in range(tries):
        with tempfile.TemporaryDirectory() as temporary:
            folder, killed_at = Path(temporary, "run"), rounds * attempt // (5 * tries) + 2 if attempt % 2 else None
            on_ranks(options, simulated.record["agents"], folder, killed_at)
            result, x = read_result(folder), np.load(folder / "solution.npz")["x"]
        off = np.abs(x - simulated.x_mean).max() / np.abs(simulated.x_mean).max()
        ratio, drift = result["seconds_to_tol"] / seconds, result["final"]["tracking_drift"]
        killed = "no" if killed_at is None else f"after round {killed_at}"
        print(
            f"| {attempt + 1} | {killed} | {ratio * seconds:.3g} | {ratio:.2f} | {off:.0e} | {drift:.0e} |", flush=True
        )
        holds = result["asynchronous"]["order"] == "free" and abs(ratio - 1) <= MOST_OFF and off <= SAME_SOLUTION
        misses += [f"try {attempt + 1}"] * (not holds)
    print(result["environment"]["mpi_library"])
    return misses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=["gain", "ranks"])
    parser.add_argument("graph")
    parser.add_argument("data")
    parser.add_argument("--tries", type=int, default=20)
    parser.add_argument("--gradient-time", default="5ms", help="for ranks; shorter ones need an idle core or two")
    parser.add_argument("--slow-agents", type=int, nargs="+", default=[3])
    given = parser.parse_args()
    problem = COMMON | {"topology": given.graph, "data": given.data}
    if given.check == "gain":
        missed = gain(problem, given.slow_agents)
    else:
        missed = ranks(problem | {"gradient_time": given.gradient_time}, given.tries)
    sys.exit(f"Out of bounds: {'; '.join(missed)}" if missed else 0)
