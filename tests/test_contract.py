"""What a researcher's own method may use."""

from pathlib import Path

import networkx as nx
import numpy as np
import own_methods
import pytest
from check_kills import outcome
from launching import read_result
from numpy.testing import assert_allclose
from own_methods import ADMM, MASKED, Wrapped
from reference import gradients_of, least_squares_solution, metropolis, random_data

import lugt_mpi
from lugt_mpi import InputError, solve
from lugt_mpi.methods import Communicates
from lugt_mpi.methods.dgd import DGD, Iterate

DATA, GRAPH = random_data(6), nx.lollipop_graph(4, 2)
PROBLEM = {"topology": GRAPH, "regularizer": "none", "reduction": "sum"}
BRIEFLY = {**PROBLEM, "step_size": 0.005, "rounds": 12, "tol": 0}
GRAD, W = gradients_of(DATA), metropolis(GRAPH)


@pytest.mark.parametrize("example", [ADMM, MASKED])
def test_the_examples_are_short_and_need_no_step(example):
    assert len(Path(example.rpartition(":")[0]).read_text().splitlines()) < 40
    result = solve(DATA, method=example, tol=1e-18, **PROBLEM)
    assert_allclose(result.x, np.tile(least_squares_solution(DATA), (6, 1)), atol=1e-7)


def test_arcs_carry_a_message_for_each_neighbour():
    x, z, a, rho = np.zeros((6, 4)), {arc: np.zeros(4) for arc in nx.DiGraph(GRAPH).edges}, 0.005, 0.3 / 0.005
    for _ in range(12):
        pulls = np.array([sum(z[i, j] for j in GRAPH[i]) for i in GRAPH])
        x = (x - a * GRAD(x) + a * pulls) / (1 + a * rho * np.array([[GRAPH.degree[i]] for i in GRAPH]))
        z = {(i, j): (z[i, j] + 2 * rho * x[j] - z[j, i]) / 2 for i, j in z}
    result = solve(DATA, method=ADMM, param={"penalty": 0.3}, **BRIEFLY)
    assert_allclose(result.x, x, atol=1e-13)
    assert (result.record["exchanges"], result.record["agent_bytes"]) == (12, 12 * len(z) * 4 * 8)


def test_weights_on_arcs_give_w():
    class ByArcs(DGD):
        def communicate(self, state, grad, mix):
            own = mix.to_arcs(state.x)
            return Iterate(state.x + mix.sum_arcs(mix.weights * (mix.swap(own) - own)) - self.step * grad(state.x))

    assert_allclose(solve(DATA, method=ByArcs, **BRIEFLY).x, solve(DATA, method="dgd", **BRIEFLY).x, atol=1e-13)
    with pytest.raises(InputError, match="fixed undirected graph"):
        solve(DATA, method=ByArcs, topology="directed-ring")
    with pytest.raises(InputError, match="at least two --agents"):
        solve(DATA[:1], method=ByArcs)
    ByArcs.communicates = Communicates.LAST
    with pytest.raises(InputError, match="a local step has no mix"):
        solve(DATA, method=ByArcs, **BRIEFLY)


def test_iterations_count_from_1_and_random_numbers_are_fresh_uniform_and_seeded():
    seen = {}

    class Looking(DGD):
        communicates = Communicates.FIRST

        def communicate(self, state, grad, mix):
            seen[grad.iteration] = [grad.random(state.x.shape, shared=shared) for shared in (False, False, True)]
            return state

    def drawn(seed):
        solve(DATA, method=Looking, **{**BRIEFLY, "rounds": 40}, seed=seed)
        return np.array(list(seen.values()))

    numbers = drawn(0)
    assert list(seen) == list(range(1, 201))
    own = numbers[:, :2].ravel()
    assert len(np.unique(own)) == own.size
    assert (own.mean(), own.var()) == pytest.approx((1 / 2, 1 / 12), rel=0.03)
    assert (numbers[:, 2] == numbers[:, 2, :1]).all()
    assert (drawn(0) == numbers).all()
    assert (drawn(1) != numbers).all()


def test_wrappers_compose_in_order_and_each_mix_has_its_own_memory():
    x, mean, last = np.zeros((6, 4)), 0, {}

    def grad(x):
        nonlocal mean
        mean = (mean + GRAD(2 * x)) / 2
        return mean

    def mix(name, vector):
        sent, last[name] = (vector + last.get(name, vector)) / 2, vector
        return vector + W @ sent - sent

    y = g = grad(x)
    for k in range(24):
        x = x - 0.005 * y if k % 2 else mix("x", x - 0.005 * y)
        g, old = grad(x), g
        y = y + g - old if k % 2 else mix("y", y + g - old)
    assert_allclose(solve(DATA, method=Wrapped, local_steps=2, **BRIEFLY).x, x, atol=1e-13)


@pytest.mark.parametrize("kind", own_methods.ALL)
def test_checkpoints_need_nothing_from_the_author(here, stop_after, kind):
    options = {**own_methods.ALL[kind], **BRIEFLY, "no_plot": True}
    solve(DATA, out="whole", **options)
    stop_after(6)
    assert solve(DATA, out="parts", **options).status == "interrupted"
    again = {} if isinstance(options["method"], str) else {"method": options["method"]}
    lugt_mpi.resume("parts", data=DATA, topology=GRAPH, **again)
    assert outcome(here / "parts") == outcome(here / "whole")


@pytest.mark.parametrize("kind", ["odd state", "wrappers"])
def test_nor_does_the_search(kind):
    result = solve(DATA, **own_methods.ALL[kind], **PROBLEM, rounds=200)
    assert result.history["objective"][-1] < result.history["objective"][0]
    assert result.record["tuning"]["candidates"] > 5


def test_a_numeric_class_attribute_is_a_parameter(cli, here):
    method = "--method", f"{own_methods.EXAMPLES}/momentum_tracking.py:MomentumTracking"
    briefly = "--step-size", 1e-5, "--rounds", 9, "--no-plot"
    cli(*method, *briefly, "--out", "default")
    cli(*method, *briefly, "--out", "none", "--param", "beta=0")
    cli("--method", "atc-gt", *briefly, "--out", "plain")
    cli("--config", "none/result.json", "--no-plot", "--out", "again")
    assert [read_result(run)["parameters"] for run in ("default", "again", "plain")] == [{"beta": 0.3}, {"beta": 0}, {}]
    assert_allclose(lugt_mpi.load("again").x, lugt_mpi.load("plain").x, atol=1e-13)
    assert "no parameter 'gamma': choose from beta" in cli(*method, "--param", "gamma=1", code=2)
    assert "NAME=VALUE" in cli(*method, "--param", "beta", code=2)


def test_the_state_and_the_messages_have_the_objectives_dtype():
    types = set()

    class Single:
        x0 = np.ones(3, np.float32)

        def __init__(self, agent, agents):
            self.value, self.gradient = lambda x: ((x - agent) ** 2).sum(), lambda x: 2 * (x - agent)

    class Looking(lugt_mpi.methods.LUGT):
        def communicate(self, state, grad, mix):
            state = super().communicate(state, grad, mix)
            types.update(vector.dtype for vector in state)
            return state

    result = solve(problem=Single, method=Looking, agents=4, topology="ring", step_size=0.05)
    assert (types, result.x.dtype, result.status) == ({np.dtype("float32")}, np.float32, "converged")
    assert result.record["agent_bytes"] == result.record["exchanges"] * 8 * 3 * 4
    assert_allclose(result.x, 1.5, rtol=1e-4)
