import networkx as nx
import numpy as np
import pytest
from check_kills import outcome
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import gradients_of, metropolis, next_case, random_data
from scipy.optimize import brentq, lsq_linear, nnls
from sklearn.linear_model import ElasticNet, Lasso

import lugt_mpi
from lugt_mpi import InputError, solve
from lugt_mpi.methods import METHODS, Needs
from lugt_mpi.problems.proximal import Shrinkage

RING = nx.cycle_graph(6)
PROBLEM = {"topology": RING, "regularizer": "none", "tol": 1e-18}
WITHOUT = {"apapc", "heavy-ball", "newton", "admm", "lt-admm", "dsgd-momentum", "quasi-global-momentum"}
WITHOUT.add("momentum-tracking")


def sparse_problem(rows=90, dim=30, seed=0):
    random = np.random.default_rng(seed)
    a = random.standard_normal((rows, dim)) + 0.5 * random.standard_normal((rows, 1))
    return a, a[:, :5] @ [2, -1, 0.5, 1, -3] + random.standard_normal(rows)


A, B = sparse_problem()


def matches(result, expected):
    assert result.converged
    assert_allclose(result.x_mean, expected, rtol=0, atol=1e-6)
    assert ((result.x_mean == 0) == (expected == 0)).all()


def lasso(a, b, l1):
    return Lasso(l1, fit_intercept=False, tol=1e-14, max_iter=10**6).fit(a, b).coef_


@pytest.mark.parametrize("jit", ["off", "on"])
@pytest.mark.parametrize(
    ("case", "method"), [("pg-extra", "extra"), ("prox-ed", "exact-diffusion"), ("prox-nids", "nids")]
)
def test_the_published_forms_match_a_peer(case, method, jit):
    options, given, x = next_case(case)
    assert_allclose(solve(**options, method=method, step_size=given["a"], l1=given["l1"], jit=jit).x, x, atol=1e-12)


@pytest.mark.parametrize("jit", ["off", "on"])
def test_lu_gt_shrinks_at_every_step_before_it_mixes(jit):
    data, x = random_data(6), np.full((6, 4), 0.1)
    grad, w = gradients_of(data), metropolis(RING)
    y = 3 * grad(x)
    for k in range(30):
        mixing, v = w if k % 3 == 0 else np.eye(6), x - 0.002 * y
        new_x = mixing @ np.clip(np.sign(v) * np.maximum(np.abs(v) - 0.006 * 2, 0), 0.1, 0.8)
        x, y = new_x, mixing @ (y + 3 * (grad(new_x) - grad(x)))
    options = {**PROBLEM, "eta": 0.002, "alpha": 3, "local_steps": 3, "rounds": 10, "reduction": "sum", "jit": jit}
    assert_allclose(solve(data, l1=2, constraint="box:0.1:0.8", **options).x, x, atol=1e-13)


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if name in WITHOUT or not method.biased])
def test_lasso_by_each_method_that_has_a_proximal_form(name):
    options = {**PROBLEM, "method": name, "l1": 0.2}
    options |= {"topology": "complete", "agents": 6} if METHODS[name].needs is Needs.AVERAGE else {}
    if name in WITHOUT:
        with pytest.raises(InputError, match="no proximal form"):
            solve((A, B), **options)
    else:
        matches(solve((A, B), **options), lasso(A, B, 0.2))


def test_elastic_net_with_more_weights_than_rows():
    a, b = sparse_problem(30, 80)
    expected = ElasticNet(alpha=0.4, l1_ratio=0.75, fit_intercept=False, tol=1e-14, max_iter=10**6).fit(a, b).coef_
    result = solve((a, b), **PROBLEM | {"regularizer": "l2"}, rho=0.1, l1=0.3)
    matches(result, expected)
    best = np.mean((a @ expected - b) ** 2) / 2 + 0.3 * np.abs(expected).sum() + 0.05 * expected @ expected
    assert result.record["reference"]["objective"] == pytest.approx(best, rel=1e-10)
    assert result.history["objective"][-1] == pytest.approx(best, rel=1e-8)
    assert result.history["distance"][-1] < 1e-12


@pytest.mark.parametrize("scales", [1, np.geomspace(1e-2, 1e3, 30)], ids=["even", "rescaled"])
def test_constraints_match_scipy_and_hold_exactly(scales):
    a = A * scales
    matches(solve((a, B), constraint="nonnegative", **PROBLEM | {"tol": 1e-22}), nnls(a, B)[0])

    boxed = solve((a, B), constraint="box:0.01:0.5", **PROBLEM | {"tol": 1e-22})
    matches(boxed, lsq_linear(a, B, (0.01, 0.5), method="bvls", tol=1e-15).x)
    assert 0.01 == boxed.x_mean.min() <= boxed.x_mean.max() <= 0.5

    def ridge(weight):
        return np.linalg.solve(a.T @ a + weight * np.eye(30), a.T @ B)

    inside = solve((a, B), constraint="ball:0.7", **PROBLEM | {"tol": 1e-22})
    matches(inside, ridge(brentq(lambda weight: np.linalg.norm(ridge(weight)) - 0.7, 0, 1e6)))
    assert np.linalg.norm(inside.x_mean) <= 0.7


@given(st.integers(0, 999), st.floats(0, 2), st.floats(0.01, 10), st.integers(0, 6))
def test_no_feasible_point_beats_the_prox_on_a_ball(seed, l1, radius, decades):
    random, term = np.random.default_rng(seed), Shrinkage(l1, radius=radius)
    v, steps = 3 * random.standard_normal(5), 10 ** random.uniform(-decades, 0, 5)
    best = term.prox(v, steps)
    others = best + 1e-3 * random.standard_normal((300, 5))
    others /= np.maximum(1, np.linalg.norm(others, axis=1, keepdims=True) / radius)
    costs = [l1 * np.abs(y).sum() + np.sum((y - v) ** 2 / steps) / 2 for y in (best, *others)]
    assert np.linalg.norm(best) <= radius
    assert costs[0] <= min(costs[1:]) * (1 + 1e-12)


def test_a_term_so_large_that_the_start_is_the_solution():
    result = solve((A, B), l1=100, **PROBLEM)
    assert (result.status, result.rounds_to_tol, result.x_mean.any()) == ("converged", 0, False)


def test_with_compression_and_variance_reduction():
    options = {**PROBLEM, "batch_size": 5, "variance_reduction": "svrg", "compress": "quantize:4", "step_size": 0.01}
    matches(solve((A, B), l1=0.2, method="led", **options), lasso(A, B, 0.2))


class OwnLasso:
    dim = 30

    def __init__(self, agent, agents):
        self.a, self.b, self.l1 = A[agent::agents], B[agent::agents], 0.2

    def value(self, x):
        return np.mean((self.a @ x - self.b) ** 2) / 2

    def gradient(self, x):
        return self.a.T @ (self.a @ x - self.b) / len(self.b)

    def prox(self, x, step):
        return np.sign(x) * np.maximum(np.abs(x) - step * self.l1, 0)


def test_an_own_prox_which_must_be_the_same_everywhere():
    matches(solve(problem=OwnLasso, method="nids", topology=RING, tol=1e-18), lasso(A, B, 0.2))

    class Uneven(OwnLasso):
        def __init__(self, agent, agents):
            super().__init__(agent, agents)
            self.l1 = 1 + (agent == 4)

    class Careless(OwnLasso):
        def prox(self, x, step):
            pass

    class Stepless(OwnLasso):
        def prox(self, x):
            return x

    for problem, options, reason in [
        (Uneven, {}, "agent 4 differs"),
        (Careless, {}, "prox.* returned None"),
        (Stepless, {}, r"must take \(x, step\)"),
        (OwnLasso, {"l1": 1}, "drop --l1"),
    ]:
        with pytest.raises(InputError, match=reason):
            solve(problem=problem, topology=RING, **options)


@pytest.mark.parametrize("method", ["lu-gt", "nids"])
def test_a_run_resumes_bit_for_bit(here, stop_after, method):
    options = {**PROBLEM, "method": method, "l1": 0.2, "step_size": 0.01, "rounds": 12, "no_plot": True}
    solve((A, B), out="whole", **options)
    stop_after(6)
    assert solve((A, B), out="parts", **options).status == "interrupted"
    lugt_mpi.resume("parts", data=(A, B), topology=RING)
    assert outcome(here / "parts") == outcome(here / "whole")


@pytest.mark.parametrize("constraint", ["box:1:0", "box:1", "box:nan:1", "ball:0", "ball", "positive"])
def test_a_constraint_that_does_not_exist(constraint):
    with pytest.raises(InputError, match="--constraint must be nonnegative"):
        solve(constraint=constraint)


def test_a_tight_ball_is_felt_as_curvature_and_spares_the_rescaling():
    a = A * np.geomspace(1e-3, 1, 30)
    assert solve((a, B), rounds=1, **PROBLEM).record["precondition"] == "diagonal"
    result = solve((a, B), constraint="ball:0.1", **PROBLEM)
    assert (result.record["precondition"], result.status) == ("none", "converged")
    assert result.rounds_to_tol < 200
