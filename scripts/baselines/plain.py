"""LU-GT as one would first write it: Aᵀ(Ax − b), blocking exchanges, and metrics reduced in every round.

usage: plain.py ROUNDS LOCAL_STEPS
"""

import sys

import numpy as np
from common import DIM, RHO, STEP, data, neighbours, report
from mpi4py import MPI

rounds, local_steps = map(int, sys.argv[1:])
world = MPI.COMM_WORLD
near = neighbours("ring", world.rank, world.size)
graph = world.Create_dist_graph_adjacent(near, near, reorder=False)
features, targets = data(world.rank)
received = np.empty((len(near), DIM))


def gradient(x):
    return features.T @ (features @ x - targets) + 2 * RHO * x / (1 + x * x) ** 2


def mix(vector):
    graph.Neighbor_allgather(vector, received)
    return (vector + received.sum(axis=0)) / (len(near) + 1)


def run(rounds):
    x, mean, sums = np.zeros(DIM), np.empty(DIM), np.empty(DIM + 1)
    y = g = gradient(x)
    for _ in range(rounds):
        for step in range(local_steps):
            x = x - STEP / local_steps * y
            x = x if step else mix(x)
            g, previous = gradient(x), g
            y = y + g - previous
            y = y if step else mix(y)
        world.Allreduce(x / world.size, mean)
        world.Reduce(np.append(gradient(mean), np.sum((x - mean) ** 2)), sums)


report(run, rounds, world)
