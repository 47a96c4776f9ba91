"""What the simulated clock adds to a run in one process, in processor time. The goal is at most 10%."""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import sys
import time

from lugt_mpi import solve

GOAL, PAIRS = 1.1, 5
NETWORK = {"clock": "simulated", "latency": "5ms", "bandwidth": "100Mbit", "slow": "3:5"}  # and measured steps
CASES = {
    "25 agents, compiled": {"jit": "on", "rounds": 50_000},
    "25 agents, NumPy": {"jit": "off", "rounds": 10_000},
    "10,000 agents, compiled": {"jit": "on", "rounds": 200, "agents": 10_000, "samples": 20},
    "10,000 agents, NumPy": {"jit": "off", "rounds": 100, "agents": 10_000, "samples": 20},
}


def processor_seconds(**options):
    began = time.process_time()
    solve(step_size=1e-7, tol=0, reference="none", **options)
    return time.process_time() - began


if __name__ == "__main__":
    processor_seconds(jit="on", rounds=1, **NETWORK)  # imports are paid before
    misses = []
    print(f"| Case | Without | With | Ratio (goal {GOAL}) |\n|---|---|---|---|")
    for name, case in CASES.items():
        pairs = [(processor_seconds(**case), processor_seconds(**case, **NETWORK)) for _ in range(PAIRS)]
        without, with_clock = map(min, zip(*pairs, strict=True))
        print(f"| {name} | {without:.2f} s | {with_clock:.2f} s | {with_clock / without:.3f} |", flush=True)
        misses += [name] * (with_clock > GOAL * without)
    sys.exit(f"Out of bounds: {'; '.join(misses)}" if misses else 0)
