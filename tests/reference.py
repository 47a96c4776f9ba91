"""Independent answers: the methods in their papers' own forms, with dense matrices and none of the product's code."""

import json
from pathlib import Path

import networkx as nx
import numpy as np

PEERS = json.loads(Path(__file__).with_name("peer_iterates.json").read_text())
PEER_DATA = [(np.array(rows), np.array(targets)) for rows, targets in zip(PEERS["A"], PEERS["b"], strict=True)]
PEER_GRAPH = nx.Graph(PEERS["edges"])
PEER_PROBLEM = {"data": PEER_DATA, "topology": PEER_GRAPH, "rho": PEERS["rho"], "reduction": "sum", "tol": 0}
NEXT = json.loads(Path(__file__).with_name("next_iterates.json").read_text())


def next_case(name):
    """A peer's problem as options of `solve`, its parameters, and its iterates."""
    (case,) = (case for case in NEXT["cases"] if case["method"] == name)
    options = {"data": list(zip(map(np.array, NEXT["A"]), map(np.array, NEXT["b"]), strict=True))}
    options |= {"topology": nx.Graph(case.get("edges", NEXT["edges"])), "regularizer": "none", "reduction": "sum"}
    options |= {"weights": np.array(case["V"])} if "V" in case else {}
    return options | {"rounds": NEXT["rounds"], "tol": 0}, case["parameters"], case["x"]


def random_data(agents, dim=4, rows=12, seed=0):
    """Agents with different minimizers, curvatures and numbers of rows."""
    random = np.random.default_rng(seed)
    data = []
    for agent in range(agents):
        features = random.standard_normal((rows + agent % 3, dim)) * random.uniform(0.7, 1.3)
        data.append((features, features @ (1 + random.standard_normal(dim))))
    return data


def least_squares_solution(data):
    return np.linalg.lstsq(*map(np.concatenate, zip(*data, strict=True)))[0]


def gradients_of(data, rho=0.0):
    def gradients(x):
        fit = [rows.T @ (rows @ own - targets) for (rows, targets), own in zip(data, x, strict=True)]
        return np.array(fit) + rho * 2 * x / (1 + x**2) ** 2

    return gradients


def objective_of(data, rho=0.0):
    return lambda x: np.mean([np.sum((a @ x - b) ** 2) / 2 for a, b in data]) + rho * np.sum(x**2 / (1 + x**2))


def metropolis(graph):
    weights = np.zeros((len(graph), len(graph)))
    for i, j in graph.edges:
        weights[i, j] = weights[j, i] = 1 / (1 + max(graph.degree[i], graph.degree[j]))
    return weights + np.diag(1 - weights.sum(axis=1))


def algorithm_1(grad, matrices, x, eta, alpha, local_steps, rounds):
    """(x, y) after each iteration, from the start. Round r mixes with matrices[r], cyclically."""
    y = alpha * grad(x)
    trail = [(x, y)]
    for k in range(rounds * local_steps):
        w = matrices[k // local_steps % len(matrices)] if k % local_steps == 0 else np.eye(len(x))
        new_x = w @ (x - eta * y)
        x, y = new_x, w @ (y + alpha * grad(new_x) - alpha * grad(x))
        trail.append((x, y))
    return trail


def diging(grad, w, x, a, _, rounds):
    y = grad(x)
    for _ in range(rounds):
        new_x = w @ x - a * y
        x, y = new_x, w @ y + grad(new_x) - grad(x)
    return x


def push_pull(grad, w, x, a, _, rounds, column=None):
    y = grad(x)
    for _ in range(rounds):
        new_x = w @ (x - a * y)
        x, y = new_x, (w if column is None else column) @ y + grad(new_x) - grad(x)
    return x


def extra(grad, w, x, a, _, rounds):
    old, x = x, w @ x - a * grad(x)
    for _ in range(rounds - 1):
        old, x = x, x + w @ x - (old + w @ old) / 2 - a * (grad(x) - grad(old))
    return x


def nids(grad, w, x, a, _, rounds, mix_first=False):
    lazy = (np.eye(len(x)) + w) / 2
    old, x = x, (lazy if mix_first else np.eye(len(x))) @ (x - a * grad(x))
    for _ in range(rounds - 1):
        old, x = x, lazy @ (2 * x - old - a * (grad(x) - grad(old)))
    return x


def exact_diffusion(*arguments):
    return nids(*arguments, mix_first=True)


def scaffold(grad, _, x, a, steps, rounds):
    own, server = np.zeros_like(x), np.zeros(x.shape[1])
    for _ in range(rounds):
        p = x
        for _ in range(steps):
            p = p - a * (grad(p) - own + server)
        new_own = own - server + (x - p) / (steps * a)
        x, server, own = x + (p - x).mean(axis=0), server + (new_own - own).mean(axis=0), new_own
    return x


def fedlin(grad, _, x, a, steps, rounds):
    for _ in range(rounds):
        p = x
        for _ in range(steps):
            p = p - a * (grad(p) - grad(x) + grad(x).mean(axis=0))
        x = np.tile(p.mean(axis=0), (len(x), 1))
    return x


def scaffnew(grad, w, x, a, p, coins):
    h = np.zeros_like(x)
    for coin in coins:
        z = x - a * (grad(x) - h)
        x = (z + w @ z) / 2 if coin else z
        h = h + p / a * (x - z)
    return x


def s_local_gd(grad, _, x, a, _p, coins):
    anchor = x
    for coin in coins:
        z = x - a * (grad(x) + grad(anchor).mean(axis=0) - grad(anchor))
        if coin:
            z, anchor = np.tile(z.mean(axis=0), (len(x), 1)), np.tile(x.mean(axis=0), (len(x), 1))
        x = z
    return x
