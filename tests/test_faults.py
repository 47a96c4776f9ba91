import networkx as nx
import numpy as np
import pytest
from check_kills import outcome
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import gradients_of, least_squares_solution, metropolis, random_data

import lugt_mpi
from lugt_mpi import InputError, solve
from lugt_mpi.base.arrays import Stream, uniform_rows

DATA, GRAPH = random_data(6), nx.lollipop_graph(4, 2)
PROBLEM = {"topology": GRAPH, "regularizer": "none", "reduction": "sum"}
BRIEFLY = {**PROBLEM, "step_size": 0.003, "rounds": 25, "tol": 0}
ARCS = sorted(nx.DiGraph(GRAPH).edges)  # (receiver, sender)
GRAD, W, SOLUTION = gradients_of(DATA), metropolis(GRAPH), np.tile(least_squares_solution(DATA), (6, 1))
SEVEN = ["lu-gt", "k-gt", "led", "exact-diffusion", "extra", "admm", "lt-admm"]


def lost_in(exchange, chance):
    (coins,) = uniform_rows(0, Stream.LOSS, (), range(exchange, exchange + 1), len(ARCS))
    return {arc for arc, coin in zip(ARCS, coins, strict=True) if coin < chance}


def away_in(round, chance):
    return uniform_rows(0, Stream.ABSENCE, (), range(round, round + 1), 6)[0] < chance


@pytest.mark.parametrize("faults", [{"loss": 0.05}, {"loss": 0.3}, {"absent": 0.2}], ids=str)
@pytest.mark.parametrize("method", SEVEN)
def test_exact_methods_stay_exact(method, faults):
    result = solve(DATA, method=method, local_steps=2 if method in SEVEN[:3] else 1, **PROBLEM, **faults)
    assert result.converged
    assert_allclose(result.x, SOLUTION, atol=2e-5)


@pytest.mark.parametrize("on_loss", ["undo", "own-value", "stale"])
def test_lu_gt_follows_the_protocol_as_each_agent_would_run_it(on_loss):
    """Each agent here knows only what has reached it."""
    pending, last, missed, sent, lost_count = {}, {}, {}, 0, 0

    def mix(name, v, exchange, away):
        nonlocal sent, lost_count
        out, lost = v.copy(), lost_in(exchange, 0.3)
        live = [(i, j) for i, j in ARCS if not (away[i] or away[j])]
        sent, lost_count = sent + len(live), lost_count + len(lost.intersection(live))
        for i, j in ARCS:
            last.setdefault((name, i, j), v[i])
        for i, j in live:
            if (i, j) in lost:
                missed[exchange, i, j] = True
                out[i] += W[i, j] * (last[name, i, j] - v[i]) * (on_loss == "stale")
                continue
            then, r = pending.get((name, i, j), (None, 0))
            out[i] -= r * (on_loss == "undo" and (then, j, i) in missed)  # j's message says so
            pending[name, i, j], last[name, i, j] = (exchange, W[i, j] * (v[j] - v[i])), v[j]
            out[i] += pending[name, i, j][1]
        return out

    x = np.zeros((6, 4))
    y, absences = GRAD(x), 0
    for round in range(1, 26):
        away = away_in(round, 0.2)
        absences += away.sum()
        new_x = mix("x", x - 0.003 * y, 2 * round - 2, away)
        new_y = mix("y", y + GRAD(new_x) - GRAD(x), 2 * round - 1, away)
        new_x, new_y = new_x - 0.003 * new_y, new_y + GRAD(new_x - 0.003 * new_y) - GRAD(new_x)
        x, y = np.where(away[:, None], x, new_x), np.where(away[:, None], y, new_y)
    result = solve(DATA, local_steps=2, loss=0.3, absent=0.2, on_loss=on_loss, **BRIEFLY)
    assert_allclose(result.x, x, atol=1e-12)
    assert result.record["faults"] == {"messages": sent, "lost": lost_count, "absences": absences}
    assert result.record["agent_bytes"] == sent * 4 * 8
    assert (result.history["tracking_drift"].max() < 1e-12) == (on_loss == "undo")


def test_admm_leaves_z_alone_when_its_message_is_lost():
    x, z = np.zeros((6, 4)), {arc: np.zeros(4) for arc in ARCS}
    for exchange in range(25):
        for i, (a, b) in enumerate(DATA):
            x[i] = np.linalg.solve(a.T @ a + 2 * GRAPH.degree[i] * np.eye(4), a.T @ b + sum(z[i, j] for j in GRAPH[i]))
        lost = lost_in(exchange, 0.3)
        z = {(i, j): z[i, j] if (i, j) in lost else 0.1 * z[i, j] - 0.9 * (z[j, i] - 4 * x[j]) for i, j in z}
    assert_allclose(solve(DATA, method="admm", param={"penalty": 2}, loss=0.3, **BRIEFLY).x, x, atol=1e-12)


@settings(max_examples=10)
@given(
    st.integers(2, 9), st.floats(0, 0.8), st.floats(0, 0.6), st.sampled_from(["lu-gt", "diging"]), st.integers(0, 99)
)
def test_the_invariant_holds_with_what_is_in_transit(agents, loss, absent, method, seed):
    graph = nx.compose(nx.random_labeled_tree(agents, seed=seed), nx.gnp_random_graph(agents, 0.3, seed))
    options = BRIEFLY | {"topology": graph, "step_size": 5e-4, "loss": loss, "absent": absent, "seed": seed}
    assert solve(random_data(agents), method=method, **options).history["tracking_drift"].max() < 1e-11


def test_with_no_faults_the_iterates_are_the_usual_ones():
    usual = solve(DATA, **BRIEFLY)
    assert (solve(DATA, loss=0, absent=0, **BRIEFLY).x == usual.x).all()
    assert_allclose(solve(DATA, loss=1e-12, absent=1e-12, **BRIEFLY).x, usual.x, atol=1e-15)


def test_a_naive_treatment_settles_on_a_wrong_point_and_the_summary_says_why(cli):
    printed = cli("--agents", 6, "--loss", "30%", "--on-loss", "own-value", "--rounds", 300, "--no-plot")
    assert "Not converged" in printed or "Stalled" in printed
    assert "drop --on-loss" in printed
    assert "messages lost (" in printed


def test_a_loss_for_each_link(here):
    (here / "links.csv").write_text("source,target,Loss (%)\n4,5,90\n5,4,0\n")
    counts = solve(DATA, links="links.csv", clock="simulated", **BRIEFLY | {"rounds": 200}).record["faults"]
    assert counts["lost"] / 400 == pytest.approx(0.9, abs=0.05)
    graph = GRAPH.copy()
    graph.edges[4, 5]["loss"] = 0.9
    options = BRIEFLY | {"rounds": 200, "topology": graph, "loss": 0.1, "clock": "simulated"}
    assert solve(DATA, links="graph", **options).record["faults"]["lost"] / 400 == pytest.approx(1.8 + 1.4, rel=0.1)
    (here / "links.csv").write_text("source,target,loss\n4,5,5\n")
    with pytest.raises(InputError, match=r"line 2: the loss must be a probability"):
        solve(DATA, links="links.csv", **BRIEFLY)


@pytest.mark.parametrize("method", ["lu-gt", "led"])
def test_on_the_clock_a_lost_message_is_waited_for_and_an_absent_agent_is_not(method):
    steps = np.array([1, 2, 9, 1, 3, 1]) * 1e-3
    options = BRIEFLY | {"method": method, "local_steps": 3, "clock": "simulated", "latency": 0.004}

    def seconds(**faults):
        return solve(DATA, gradient_time=steps.tolist(), **options, **faults).history["seconds"][-1]

    def exchange(times, away):
        heard = [[times[j] + 0.004 for j in GRAPH[i] if not (away[i] or away[j])] for i in GRAPH]
        return np.array([max([own, *others]) for own, others in zip(times, heard, strict=True)])

    times = steps * (method == "lu-gt")
    for round in range(1, 26):
        away = away_in(round, 0.3)
        if method == "led":
            times = exchange(times + 3 * steps * ~away, away)
        else:
            times = exchange(exchange(times, away) + steps * ~away, away) + 2 * steps * ~away
    assert seconds(absent=0.3) == pytest.approx(times.max(), abs=1e-8)
    assert seconds(loss=0.3) == seconds() > times.max()


@pytest.mark.parametrize(("method", "jit"), [("lu-gt", "off"), ("scaffnew", "off"), ("admm", "off"), ("lu-gt", "on")])
def test_a_run_resumes_bit_for_bit(here, stop_after, method, jit):
    options = {**BRIEFLY, "method": method, "loss": 0.3, "absent": 0.2 * (jit == "off"), "no_plot": True, "jit": jit}
    whole = solve(DATA, out="whole", **options)
    stop_after(6)
    assert solve(DATA, out="parts", **options).status == "interrupted"
    assert lugt_mpi.resume("parts", data=DATA, topology=GRAPH).record["faults"] == whole.record["faults"]
    assert outcome(here / "parts") == outcome(here / "whole")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"gossip": "exact"}, "exact gossip cannot work with lost messages"),
        ({"gossip": "chebyshev:3", "loss": 0, "absent": 0.1}, "chebyshev gossip cannot work with absent agents"),
        ({"compress": "quantize:4"}, "Drop --compress"),
        ({"method": "fedlin", "topology": "complete"}, "exact average"),
        ({"topology": "directed-ring"}, "fixed undirected"),
        ({"topology": "ring+star"}, "fixed undirected"),
        ({"loss": 1}, "--loss must be a probability"),
    ],
)
def test_what_cannot_work_is_refused(options, reason):
    with pytest.raises(InputError, match=reason):
        solve(**{"loss": 0.1} | options)
