"""The ring, the data and the timing that the baseline programs share. None of them uses the product."""

import time

import numpy as np

SAMPLES, DIM, STEP, RHO = 500, 20, 2e-5, 0.01


def neighbours(topology, rank, size):
    if topology == "complete":
        return [other for other in range(size) if other != rank]
    return sorted({(rank - 1) % size, (rank + 1) % size})


def data(agent):
    random = np.random.default_rng(agent)
    features = random.standard_normal((SAMPLES, DIM))
    return features, features @ random.standard_normal(DIM)


def report(run, rounds, comm=None):
    """Warm up, then print the seconds that `run` takes for each round."""
    run(max(2, rounds // 20))
    if comm:
        comm.Barrier()
    began = time.perf_counter()
    run(rounds)
    if comm:
        comm.Barrier()
    if not comm or comm.rank == 0:
        print((time.perf_counter() - began) / rounds)
