"""The floor: LU-GT's two exchanges a round, and nothing else.

usage: floor.py TOPOLOGY ROUNDS NUMBERS {blocking,polling,yielding,cold}
"""

import os
import sys
import time

import numpy as np
from common import neighbours, report
from mpi4py import MPI

topology, rounds, numbers, style = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
world = MPI.COMM_WORLD
near = neighbours(topology, world.rank, world.size)
graph = world.Create_dist_graph_adjacent(near, near, reorder=False)
sent, received = np.ones(numbers), np.ones((len(near), numbers))
try:
    request = graph.Neighbor_allgather_init(sent, received)
except NotImplementedError:
    request = None


def run(rounds):
    yields, patience = style == "yielding", 4 + 2 * len(near)  # MPICH takes in one message a poll
    for _ in range(2 * rounds):
        if style == "blocking":
            graph.Neighbor_allgather(sent, received)
            continue
        done = (request.Start() or request).Test if request else graph.Ineighbor_allgather(sent, received).Test
        polls = 0
        while not done():
            polls += 1
            if yields and polls % patience == 0:
                os.sched_yield()


def run_cold(rounds):
    """As in a real run, the message is freshly written and other work has pushed the buffers out of the cache."""
    other_work, seconds = np.ones(16 * numbers), []
    for _ in range(2 * rounds):
        other_work += 1
        sent[:] = other_work[:numbers]
        world.Barrier()
        began = time.perf_counter()
        graph.Neighbor_allgather(sent, received)
        seconds.append(time.perf_counter() - began)
        received.sum()
    if world.rank == 0:
        print(2 * np.median(seconds))


if style == "cold":
    run_cold(rounds)
else:
    report(run, rounds, world)
