"""Time to the tolerance with and without compression, on a real link that is shaped to 20 Mbit/s.

Needs root, iproute2, and an otherwise idle machine with two cores or more.
"""

import sys
import tempfile
from pathlib import Path

from launching import run_product
from testbed import Hosts

GOAL = 8
# 200 kB a message. With few rows, computing costs next to nothing, so encoding weighs all the more.
PROBLEM = {"agents": 8, "topology": "ring", "dim": 12_500, "samples": 4, "regularizer": "l2", "rho": 5000, "tol": 1e-10}

if __name__ == "__main__":
    seconds = {}
    with tempfile.TemporaryDirectory() as folder, Hosts(2) as hosts:
        hosts.limit_rate("20mbit")
        for compress in ("none", "quantize:4"):
            result = run_product(Path(folder, "run"), hosts.one_rank_each(), compress=compress, **PROBLEM)
            seconds[compress] = result["seconds_to_tol"]
            print(f"{compress}: {result['rounds_to_tol']} rounds, {seconds[compress]:.3g} s", flush=True)
    gain = seconds["none"] / seconds["quantize:4"]
    print(f"{gain:.1f} times sooner; the goal is {GOAL}")
    sys.exit(gain < GOAL)
