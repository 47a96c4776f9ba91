"""Time a sweep of many small cells in one process, and side by side on two ranks. Needs two idle cores."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from check_kills import outcome
from launching import PRODUCT, flags, launch, mpirun

GOAL = 1.8
AXES = {"method": ["lu-gt", "led", "k-gt"], "topology": ["grid", "star", "ring"], "local_steps": [1, 5], "agents": 12}


def outcomes(folder):
    return {path.parent.name: outcome(path.parent) for path in folder.glob("cells/*/result.json")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30, help="each makes 18 cells")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    sweep = [*PRODUCT, "sweep", *flags(**AXES), "--quiet", "--seed"]
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        launch([*sweep, 0, "--out", Path(scratch, "warm-up")], 300)  # fills Numba's cache
        sweep += range(arguments.seeds)
        for repeat in range(arguments.repeats):
            alone, dealt = Path(scratch, f"alone-{repeat}"), Path(scratch, f"dealt-{repeat}")
            one = launch([*sweep, "--out", alone], 300).seconds
            two = launch([*mpirun(2), *sweep, "--ranks-per-run", 1, "--out", dealt], 300).seconds
            if (cells := outcomes(alone)) != outcomes(dealt):
                sys.exit("the results differ")
            print(f"{len(cells)} cells, the same bit for bit: {one:.1f} s in one process, {two:.1f} s on two ranks")
            ratios.append(one / two)
    print(f"median ratio {median(ratios):.2f}, goal {GOAL}")
    sys.exit(median(ratios) < GOAL)


if __name__ == "__main__":
    main()
