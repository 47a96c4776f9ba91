"""A network of 1.2 million parameters against plain PyTorch: a step, the monitor, memory, and a narrow link.

Needs PyTorch, an MNIST file with x_train, y_train, x_test and y_test, and an otherwise idle machine with two cores or
more. `link` also needs root and iproute2.
"""

import argparse
import csv
import json
import statistics
import sys
import tempfile
from pathlib import Path

from launching import flags, launch, mpirun, run_product
from testbed import Hosts

SCRIPTS = Path(__file__).parent
MODEL = f"{SCRIPTS.parent / 'examples/digit_images.py'}:large"
MODEL_BYTES = 4 * 1_199_882
ACCURACY = 0.93
# Each was the quickest to that accuracy of the few settings that were tried.
DDP = {"step": 0.1, "momentum": 0.5}
LOCAL = {"method": "local-dgd", "local_steps": 60, "step_size": 0.1}
misses = []


def report(what, value, goal, at_least=False):
    print(f"{what}: {value:.3g} (goal: at {'least' if at_least else 'most'} {goal:g})", flush=True)
    if (value < goal) if at_least else (value > goal):
        misses.append(what)


def bare(data, before=(), env=None, **options):
    command = [*before, sys.executable, SCRIPTS / "baselines/bare_torch.py", *flags(data=data, **options)]
    return json.loads(launch(command, 400, env=env).stdout.splitlines()[-1])


def history(folder):
    return list(csv.DictReader((folder / "history.csv").read_text().splitlines()))


def step(data, out):
    """In turns, and the quickest of three, since anything else on the machine only adds time."""
    ours, theirs = [], []
    for _ in range(3):
        theirs.append(statistics.fmean(bare(data, steps=110)["seconds"][10:]))
        options = {"agents": 1, "local_steps": 50, "rounds": 2, "step_size": 0.05, "monitor_rows": 32}
        result = run_product(out, data=data, model=MODEL, **options)
        ours.append(result["seconds"]["compute"] / result["gradients"])
    report(
        f"LU-GT's {min(ours) * 1e3:.1f} ms a step over SGD's {min(theirs) * 1e3:.1f} ms", min(ours) / min(theirs), 1.2
    )


def monitor(data, out):
    seconds = run_product(out, mpirun(2), data=data, model=MODEL, epochs=5, step_size=0.05)["seconds"]
    report(f"The monitor's share of a loop of {seconds['loop']:.0f} s", seconds["monitor"] / seconds["loop"], 0.2)


def memory(data, out):
    """Each rank has two neighbours, and the run has a search, checkpoints and records."""
    theirs = bare(data, steps=20)["peak_memory"]
    options = {"topology": "ring", "rounds": 2, "record_every": 1, "checkpoint_every": "2s", "monitor_rows": 96}
    result = run_product(out, mpirun(3), data=data, model=MODEL, **options)
    ours = max(int(row["peak_memory"]) for row in result["rows"])
    report(
        f"Models' worth of LU-GT's {ours / 1e6:.0f} MB beyond SGD's {theirs / 1e6:.0f} MB",
        (ours - theirs) / MODEL_BYTES,
        10,
    )


def link(data, out):
    """Two hosts with 20 Mbit/s each way. Neither side's clock counts the time of testing."""
    with Hosts(2) as hosts:
        hosts.limit_rate("20mbit")
        run_product(out, hosts.one_rank_each(), data=data, model=MODEL, rounds=3, record_every=1, **LOCAL)
        options = {"meeting": hosts.folder / "meeting", "accuracy": ACCURACY, "steps": 80, **DDP}
        theirs = bare(data, hosts.one_rank_each(), {"GLOO_SOCKET_IFNAME": "eth0"}, **options)
    there = [row for row in history(out) if float(row["test_accuracy"]) >= ACCURACY]
    if not there or theirs["accuracy"] < ACCURACY:
        sys.exit(f"{'DistributedDataParallel' if there else 'lugt-mpi'} did not reach {ACCURACY:.0%}")
    ours, steps, seconds = float(there[0]["seconds"]), len(theirs["seconds"]), sum(theirs["seconds"])
    what = f"To {ACCURACY:.0%}, DistributedDataParallel's {seconds:.1f} s ({steps} steps) over {ours:.1f} s"
    report(f"{what} ({there[0]['round']} rounds)", seconds / ours, 5, at_least=True)


CASES = {case.__name__: case for case in (step, monitor, memory, link)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the MNIST file")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.cases:
            CASES[name](arguments.data.resolve(), Path(folder, "run"))
    sys.exit(f"Missed: {'; '.join(misses)}" if misses else 0)
