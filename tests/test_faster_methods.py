"""Acceleration, Newton, ADMM and momentum."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import NEXT, gradients_of, metropolis, next_case, random_data
from scipy.optimize import minimize
from scipy.special import expit

from lugt_mpi import InputError, solve
from lugt_mpi.methods import METHODS, Needs

DATA, RING = random_data(8), nx.cycle_graph(8)
PROBLEM = {"topology": RING, "regularizer": "none", "reduction": "sum"}


def same(first, second):
    assert_allclose(first, second, rtol=0, atol=1e-12)


@pytest.mark.parametrize("method", ["dsgd-momentum", "quasi-global-momentum", "momentum-tracking"])
@pytest.mark.parametrize("jit", ["off", "on"])
def test_momentum_baselines_match_their_authors_code(method, jit):
    options, given, x = next_case(method)
    same(solve(**options, method=method, step_size=given["a"], param={"momentum": given["b"]}, jit=jit).x, x)


def test_admm_and_lt_admm_match_a_peer():
    options, given, x = next_case("admm")
    result = solve(**options, method="admm", param={"penalty": given["rho"], "relaxation": given["q"]})
    same(result.x, x)
    assert (result.record["tuning"], result.record["exchanges"]) == (None, NEXT["rounds"])
    options, given, x = next_case("lt-admm")
    param = {"penalty": given["rho"], "beta": given["beta"]}
    same(solve(**options, method="lt-admm", step_size=given["a"], local_steps=given["T"], param=param).x, x)


def test_heavy_ball_with_a_lookahead_is_mudag():
    class Mudag(METHODS["heavy-ball"]):
        needs = Needs.SYMMETRIC  # the peer's V as it is

    options, given, x = next_case("mudag")
    same(solve(**options, method=Mudag, step_size=given["a"], param={"momentum": given["b"], "lookahead": 1}).x, x)


def test_apapc_matches_a_peer():
    long_steps = []

    class Watched(METHODS["apapc"]):
        needs = Needs.SYMMETRIC

        def communicate(self, state, grad, mix):
            state = super().communicate(state, grad, mix)
            long_steps.append(state.z[:, 0])
            return state

    options, given, x = next_case("apapc")
    solve(**options, method=Watched, step_size=given["a"], param={"tau": given["t"], "mu": given["mu"]})
    same(long_steps[-1], x)


@pytest.mark.parametrize("jit", ["off", "on"])
def test_apapc_mixes_with_the_tightest_semidefinite_matrix(jit):
    w, grad, a, tau = metropolis(RING), gradients_of(DATA), 0.01, 0.3
    v = np.eye(8) - (np.eye(8) - w) / (1 - np.linalg.eigvalsh(w)[0])
    x = f = u = np.zeros((8, 4))
    for _ in range(15):
        between = tau * x + (1 - tau) * f
        p = x - a / tau * grad(between) - u
        x, u, f = v @ p, u + p - v @ p, between + 2 * tau / (2 - tau) * (v @ p - x)
    same(solve(DATA, method="apapc", step_size=a, param={"tau": tau}, rounds=15, tol=0, jit=jit, **PROBLEM).x, f)


def test_newton_tracks_hessians_and_sends_their_triangles():
    w, x = metropolis(RING), np.zeros((8, 4))
    z, u = np.array([a.T @ a for a, _ in DATA]), np.array([a.T @ b for a, b in DATA])
    for _ in range(5):
        z, u = np.einsum("ij,jkl->ikl", w, z), w @ u
        x = 0.3 * x + 0.7 * np.linalg.solve(z, u[..., None])[..., 0]
    result = solve(DATA, method="newton", step_size=0.7, param={"mixes": 1}, rounds=5, tol=0, **PROBLEM)
    same(result.x, x)
    assert result.record["agent_bytes"] == 5 * 16 * (4 + 10) * 8
    assert result.record["passes"] > 2 * result.record["gradients"]


def test_newton_with_exact_gossip_is_newtons_method():
    data = [(rows, np.sign(targets)) for rows, targets in DATA]
    a, b = map(np.concatenate, zip(*data, strict=True))
    x = np.zeros(4)
    for _ in range(3):
        p = expit(-b * (a @ x))
        x = x - np.linalg.solve(a.T * (p * (1 - p)) @ a / 8 + 9 * np.eye(4), -a.T @ (b * p) / 8 + 9 * x)
    options = {**PROBLEM, "problem": "logistic", "regularizer": "l2", "rho": 9, "rounds": 3, "tol": 0}
    same(solve(data, method="newton", gossip="exact", **options).x_mean, x)


class Cone:
    """Newton's undamped steps grow without bound from any start that is not near the tip."""

    x0 = np.full(3, 30.0)

    def __init__(self, agent, agents):
        self.tip = np.random.default_rng(agent).normal(size=3)

    def value(self, x):
        return np.sqrt(1 + (x - self.tip) ** 2).sum()

    def gradient(self, x):
        return (x - self.tip) / np.sqrt(1 + (x - self.tip) ** 2)


class Wall(Cone):
    """The first undamped step overflows."""

    x0 = np.full(3, -12.0)

    def value(self, x):
        return (np.exp(x + self.tip) - 5 * x).sum()

    def gradient(self, x):
        return np.exp(x + self.tip) - 5

    def hessian(self, x):
        return np.diag(np.exp(x + self.tip))


@pytest.mark.parametrize("problem", [Cone, Wall])
@pytest.mark.parametrize("how", ["newton single", "newton chebyshev", "newton exact", "admm single"])
def test_second_order_methods_are_safe_far_from_the_solution(problem, how):
    agents = [problem(agent, 8) for agent in range(8)]
    best = minimize(lambda x: sum(each.value(x) for each in agents), np.zeros(3), tol=1e-9).x
    method, gossip = how.split()
    result = solve(problem=problem, method=method, gossip=gossip, topology=RING)
    assert result.converged
    assert_allclose(result.x_mean, best, atol=1e-4)


@pytest.mark.parametrize("gossip", ["single", "chebyshev", "exact"])
def test_newton_on_raw_columns_with_one_class_an_agent(gossip):
    options = {"problem": "logistic", "regularizer": "l2", "rho": 1e-6, "partition": "sorted", "topology": RING}
    assert solve("sklearn:breast_cancer", method="newton", gossip=gossip, rounds=40, **options).converged


def test_newton_agrees_on_one_of_many_minimisers():
    data = [(np.column_stack([rows, rows[:, 0] + rows[:, 1], 0 * targets]), targets) for rows, targets in DATA]
    result = solve(data, method="newton", **PROBLEM)
    a, b = map(np.concatenate, zip(*data, strict=True))
    assert result.converged
    assert_allclose(a @ result.x_mean, a @ np.linalg.lstsq(a, b)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("method", "gossip", "topology", "most"),
    [("newton", "exact", "grid", 16), ("newton", "exact", "ring", 24), ("heavy-ball", "exact", "grid", 49)],
)
def test_exchanges_on_the_papers_problem(method, gossip, topology, most):
    assert solve(method=method, gossip=gossip, topology=topology, tol=1e-16).record["exchanges_to_tol"] <= most


def test_admm_finds_its_sharp_optimum_and_can_be_repeated_from_its_penalty():
    found = solve(method="admm", tol=1e-16)
    assert found.record["exchanges_to_tol"] <= 49
    assert solve(method="admm", tol=1e-16, param=found.record["parameters"]).rounds_to_tol == found.rounds_to_tol


@pytest.mark.parametrize("method", ["apapc", "heavy-ball"])
def test_momentum_comes_from_the_model_or_from_the_search(method):
    scales = np.array([1, 0.3, 0.1, 0.03])
    data, options = [(rows * scales, b) for rows, b in DATA], {**PROBLEM, "precondition": "none", "gossip": "chebyshev"}
    plain, found = solve(data, method="exact-diffusion", **options), solve(data, method=method, **options)
    assert found.rounds_to_tol < plain.rounds_to_tol / 5
    given = solve(data, method=method, step_size=found.step_size, **options)
    assert given.record["tuning"]["candidates"] == 0
    assert given.rounds_to_tol < plain.rounds_to_tol / 5
    assert solve(data, method=method, reference="none", **options).rounds_to_tol < plain.rounds_to_tol / 2


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"method": "newton", "dim": 1001, "samples": 2}, "at most 1,000"),
        ({"method": "admm", "batch_size": 2}, "drop --batch-size"),
        ({"method": "admm", "gossip": "exact"}, "drop --gossip"),
        ({"method": "lt-admm", "topology": "directed-ring"}, "undirected"),
        ({"method": "newton", "precondition": "diagonal"}, "drop --precondition"),
        ({"method": "newton", "topology": "ring", "agents": 2000, "samples": 30}, "--gossip chebyshev"),
        ({"method": "admm", "param": {"penalty": 0}}, "penalty must be"),
        ({"method": "admm", "param": {"relaxation": 1.5}}, "relaxation must be"),
        ({"method": "apapc", "param": {"tau": 0}}, "tau must be"),
        ({"method": "dsgd-momentum", "param": {"momentum": 1}}, "momentum must be"),
    ],
)
def test_what_cannot_work_is_refused(options, reason):
    with pytest.raises(InputError, match=reason):
        solve(**options)


def test_a_wrong_hessian_is_refused():
    class Wrong(Wall):
        def hessian(self, x):
            return -super().hessian(x)

    with pytest.raises(InputError, match="does not match"):
        solve(problem=Wrong, method="newton", topology=RING)


def test_a_momentum_that_no_step_can_hold_is_named(cli):
    printed = cli("--method", "heavy-ball", "--param", "momentum=0.95", "--samples", 2, "--agents", 6, code=3)
    assert "no step that holds: check its --param" in printed
    assert "Expect" not in printed
