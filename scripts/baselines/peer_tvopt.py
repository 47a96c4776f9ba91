"""tvopt's ATC tracking on a ring of 25, with AᵀA and no regularizer or metrics. usage: peer_tvopt.py ROUNDS"""

import sys

from common import STEP, data, report
from tvopt import costs, distributed_solvers, networks

terms = [costs.Quadratic(rows.T @ rows, -(rows.T @ targets)[:, None]) for rows, targets in map(data, range(25))]
problem = {"f": costs.SeparableCost(terms), "network": networks.Network(networks.circle_graph(25))}
report(lambda rounds: distributed_solvers.aug_dgm(problem, STEP, num_iter=rounds), int(sys.argv[1]))
