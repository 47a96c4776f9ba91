from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import PEER_PROBLEM, PEERS, gradients_of, least_squares_solution, metropolis, random_data

from lugt_mpi import InputError, solve
from lugt_mpi.methods import METHODS, Method, Needs

DATA, RING, START = random_data(8), nx.cycle_graph(8), np.zeros((8, 4))
GRAD, W = gradients_of(DATA, 0.01), metropolis(RING)
EXAMPLE = Path(__file__).parent.parent / "examples/momentum_tracking.py"


def twenty_rounds(method, local_steps=None, topology=RING, **options):
    options = {"step_size": 0.002, "rounds": 20, "tol": 0, "reduction": "sum", **options}
    return solve(DATA, method=method, local_steps=local_steps, topology=topology, **options)


def same(first, second):
    assert_allclose(first, second, rtol=0, atol=1e-12)


@pytest.mark.parametrize("jit", ["off", "on"])
@pytest.mark.parametrize("run", PEERS["runs"], ids=lambda run: f"{run['method']}-{run['local_steps']}")
def test_iterates_match_independent_programs(run, jit):
    options = {name: run[name] for name in ("method", "local_steps", "step_size")}
    same(solve(**PEER_PROBLEM, **options, rounds=PEERS["rounds"], jit=jit).x, run["x"])


@given(st.integers(1, 12), st.integers(1, 6), st.floats(0.01, 5), st.integers(0, 1000))
def test_lu_gt_is_algorithm_1_and_keeps_its_invariant_on_random_graphs(agents, local_steps, alpha, seed):
    graph = nx.compose(nx.random_labeled_tree(agents, seed=seed), nx.gnp_random_graph(agents, 0.3, seed))
    data, eta = random_data(agents, seed=seed), 0.002 / local_steps / alpha
    options = {"eta": eta, "alpha": alpha, "local_steps": local_steps, "rounds": 12, "tol": 0, "reduction": "sum"}
    result = solve(data, topology=graph, **options)
    start = np.zeros((agents, 4))
    trail = reference.algorithm_1(gradients_of(data, 0.01), [metropolis(graph)], start, eta, alpha, local_steps, 12)
    same(result.x, trail[-1][0])
    assert result.history["tracking_drift"].max() < 1e-12 * max(1, alpha)


@pytest.mark.parametrize(
    ("method", "steps", "topology", "transcription", "exchanges"),
    [
        ("diging", 1, RING, reference.diging, 20),
        ("next", 1, RING, reference.push_pull, 20),
        ("extra", 1, RING, reference.extra, 20),
        ("exact-diffusion", 1, RING, reference.exact_diffusion, 20),
        ("nids", 1, RING, reference.nids, 19),
        ("scaffold", 4, "complete", reference.scaffold, 20),
        ("fedlin", 4, "complete", reference.fedlin, 41),
    ],
)
def test_methods_match_their_papers(method, steps, topology, transcription, exchanges):
    result = twenty_rounds(method, steps, topology)
    same(result.x, transcription(GRAD, W, START, 0.002, steps, 20))
    assert result.record["exchanges"] == exchanges


@pytest.mark.parametrize(
    ("method", "topology", "transcription"),
    [("scaffnew", RING, reference.scaffnew), ("s-local-gd", "complete", reference.s_local_gd)],
)
def test_methods_on_a_coin_match_their_papers(method, topology, transcription):
    result = twenty_rounds(method, 4, topology, rounds=400)
    heads = result.history["iteration"][1:]
    assert 3.5 < heads[-1] / 400 < 4.5
    coins = np.isin(np.arange(1, heads[19] + 1), heads)
    same(twenty_rounds(method, 4, topology).x, transcription(GRAD, W, START, 0.002, 1 / 4, coins))


def test_push_pull_on_an_unbalanced_directed_graph():
    graph = nx.DiGraph([*nx.cycle_graph(8, nx.DiGraph).edges, (0, 3), (0, 5), (6, 2)])
    hears = nx.to_numpy_array(graph, range(8)).T + np.eye(8)
    pull, push = hears / hears.sum(axis=1, keepdims=True), hears / hears.sum(axis=0)
    same(twenty_rounds("push-pull", topology=graph).x, reference.push_pull(GRAD, pull, START, 0.002, 1, 20, push))
    found = solve(DATA, method="push-pull", topology=graph, regularizer="none", tol=1e-20)
    assert_allclose(found.x_mean, least_squares_solution(DATA), atol=1e-8)
    with pytest.raises(InputError, match="push-pull"):
        solve(DATA, topology=graph)


def test_time_varying_graphs_advance_by_round():
    matrices = [(np.eye(8) + np.roll(np.eye(8), hop, axis=1)) / 2 for hop in (1, 2, 4)]
    expected = reference.algorithm_1(GRAD, matrices, START, 0.002, 1, 3, 20)[-1][0]
    same(twenty_rounds("lu-gt", 3, "one-peer-exponential").x, expected)


def test_identities_between_methods():
    same(twenty_rounds("lu-gt", 1).x, twenty_rounds("atc-gt").x)
    same(twenty_rounds("lu-gt", 5).x, twenty_rounds("lu-gt", 5, step_size="auto", eta=0.01, alpha=0.2).x)
    same(twenty_rounds("k-gt", 1).x, reference.push_pull(GRAD, W, START, 0.002, 1, 20))
    for method in ("led", "scaffnew"):
        same(twenty_rounds(method, 1).x, reference.exact_diffusion(GRAD, W, START, 0.002, 1, 20))
    for method in ("led", "k-gt"):
        same(twenty_rounds(method, 4, gossip="exact").x, reference.scaffold(GRAD, W, START, 0.002, 4, 20))
    x = START
    for _ in range(20):
        x = x - 0.002 * GRAD(x).mean(axis=0)
    same(twenty_rounds("fedlin", 1, "complete").x, x)


@pytest.mark.parametrize("gossip", ["single", "chebyshev", "exact"])
@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if not method.biased])
def test_exact_methods_reach_the_centralized_solution_with_auto(name, gossip):
    needs = METHODS[name].needs
    options = {"method": name, "topology": RING, "gossip": gossip, "regularizer": "none", "tol": 1e-20}
    if (needs is Needs.AVERAGE and gossip != "exact") or (
        needs in (Needs.ROW_AND_COLUMN, Needs.EDGES) and gossip != "single"
    ):
        with pytest.raises(InputError, match="--gossip"):
            solve(DATA, **options)
        return
    result = solve(DATA, **options)
    assert result.converged
    assert_allclose(result.x, np.tile(least_squares_solution(DATA), (8, 1)), atol=1e-8)


@pytest.mark.parametrize(("method", "steps"), [("dgd", 1), ("local-dgd", 1), ("local-dgd", 5), ("local-gd", 5)])
def test_biased_methods_stall_at_their_closed_form_limits(method, steps):
    from scipy.linalg import block_diag

    graph = nx.complete_graph(8) if method == "local-gd" else RING
    result = solve(DATA, method=method, local_steps=steps, topology=graph, regularizer="none", reduction="sum")
    assert (result.status, result.record["stalled"], result.rounds_to_tol) == ("max-rounds", True, None)

    a, eye, mix = result.step_size, np.eye(32), np.kron(metropolis(graph), np.eye(4))
    h, c = block_diag(*(rows.T @ rows for rows, _ in DATA)), np.concatenate([rows.T @ b for rows, b in DATA])
    m = np.linalg.matrix_power(eye - a * h, steps)
    system = (eye - mix + a * h, a * c) if method == "dgd" else (eye - mix @ m, mix @ (eye - m) @ np.linalg.solve(h, c))
    assert_allclose(result.x.ravel(), np.linalg.solve(*system), atol=1e-4)
    options = {"regularizer": "none", "step_size": a, "rounds": 10_000}
    assert_allclose(twenty_rounds(method, steps, graph, **options).x.ravel(), np.linalg.solve(*system), atol=1e-10)


@pytest.mark.parametrize("method", ["extra", "led", "k-gt", "scaffold"])
def test_methods_that_need_symmetry_refuse_a_time_varying_graph(method):
    with pytest.raises(InputError, match="needs"):
        solve(DATA, method=method, topology="one-peer-exponential")


@pytest.mark.parametrize("jit", ["off", "on"])
def test_a_method_from_a_file_of_under_40_lines(jit):
    assert len(EXAMPLE.read_text().splitlines()) < 40
    result = solve(DATA, method=f"{EXAMPLE}:MomentumTracking", topology=RING, regularizer="none", tol=1e-20, jit=jit)
    assert_allclose(result.x_mean, least_squares_solution(DATA), atol=1e-8)


def test_a_method_with_a_bad_state_is_refused():
    class Bare(Method):
        def init(self, x, grad, mix):
            return x

        def communicate(self, state, grad, mix):
            return state

    with pytest.raises(InputError, match="named tuple"):
        solve(DATA, method=Bare)


@pytest.mark.parametrize(("batch_size", "share"), [(None, 1), (2, 16 / 103), (13, 101 / 103)])
def test_work_is_counted_in_passes_over_the_data(batch_size, share):
    result = twenty_rounds("lu-gt", 3, batch_size=batch_size)
    assert result.record["gradients"] == 61
    assert result.record["passes"] == pytest.approx(61 * share)
    assert_allclose(result.history["passes"], result.history["gradients"] * share)
