"""DISROPT's gradient tracking on the ring, with AᵀA and no regularizer or metrics. usage: peer_disropt.py ROUNDS"""

import sys

import numpy as np
from common import DIM, STEP, data, neighbours, report
from disropt.agents import Agent
from disropt.algorithms import GradientTracking
from disropt.functions import QuadraticForm, Variable
from disropt.problems import Problem
from mpi4py import MPI

world = MPI.COMM_WORLD
near = neighbours("ring", world.rank, world.size)
weights = [1 / (len(near) + 1) if rank in (world.rank, *near) else 0.0 for rank in range(world.size)]
agent = Agent(in_neighbors=near, out_neighbors=near, in_weights=weights)
features, targets = data(world.rank)
agent.set_problem(Problem(QuadraticForm(Variable(DIM), features.T @ features / 2, -(features.T @ targets)[:, None])))
method = GradientTracking(agent, np.zeros((DIM, 1)))
report(lambda rounds: method.run(rounds, STEP), int(sys.argv[1]), world)
