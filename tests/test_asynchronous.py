import heapq
import itertools
import math
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from check_asynchronous import quickest
from check_kills import outcome
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import gradients_of, least_squares_solution, metropolis, random_data

import lugt_mpi
from lugt_mpi import solve
from lugt_mpi.base.errors import UnsuitedError
from lugt_mpi.config import Config
from lugt_mpi.network import Group
from lugt_mpi.run import Session
from lugt_mpi.run.asynchronous import foresee, without_waiting
from lugt_mpi.run.hosts import BareHost
from lugt_mpi.run.preparation import prepare

DATA, GRAPH = random_data(6), nx.lollipop_graph(4, 2)
GRAD, W, SOLUTION = gradients_of(DATA), metropolis(GRAPH), np.tile(least_squares_solution(DATA), (6, 1))
ARCS = sorted(nx.DiGraph(GRAPH).edges)  # (receiver, sender)
PLAIN = {"topology": GRAPH, "regularizer": "none", "reduction": "sum", "asynchronous": True}
UNEQUAL = {**PLAIN, "clock": "simulated", "gradient_time": "1ms", "slow": "2:3", "latency": "2ms", "local_steps": 2}
BACKBONE = str(Path(__file__).parent.parent / "examples/backbone.csv")
MS, BITS = 10**6, 8 * 16 * 4  # in nanoseconds; in a message


def order_of(**options):
    with prepare(Config(data=DATA, reference="none", **options), Group()) as setting:
        return setting.recipe.order


def event_by_event(steps, local_steps, latency, busy, chance, step_size, until):
    """One event at a time, with links that queue, and with the running sums of each arc as ASY-SONATA has them."""
    x, g = np.zeros((6, 4)), GRAD(np.zeros((6, 4)))
    y, s, ages, sent = g.copy(), np.zeros((6, 4)), [[] for _ in range(6)], 0
    heard, used = {arc: (0, x[0].copy(), 0) for arc in ARCS}, dict.fromkeys(ARCS, 0)
    waiting, is_idle, taken = {}, dict.fromkeys(ARCS, True), [0] * 6
    events, tie = [], itertools.count()
    ready, link, arrives, step = range(4)  # the order of what happens at the same time

    def at(moment, kind, *what):
        heapq.heappush(events, (moment, kind, next(tie), what))

    for i in range(6):
        at(steps[i], step, i)
    while events[0][0] < until:
        now, kind, _, what = heapq.heappop(events)
        if kind == ready:
            waiting[what[0]] = what[1:]
            if is_idle[what[0]]:
                is_idle[what[0]] = False
                at(now, link, what[0])
        elif kind == link:
            (arc,) = what
            is_idle[arc] = arc not in waiting
            if not is_idle[arc]:
                number, message = waiting.pop(arc)
                late, lost = chance(arc, number)
                at(now + busy(arc), link, arc)
                sent += 1
                if not lost:
                    at(now + busy(arc) + latency + late, arrives, arc, message)
        elif kind == arrives:
            heard[what[0]] = max(heard[what[0]], what[1], key=lambda message: message[0])
        else:
            (i,) = what
            v, (turn, place) = x[i] - step_size * y[i], divmod(taken[i], local_steps)
            x[i] = v if place else W[i, i] * v + sum(W[i, j] * heard[i, j][1] for j in GRAPH[i])
            y[i] += GRAD(x)[i] - g[i]
            g[i] = GRAD(x)[i]
            if not place:
                for j in GRAPH[i]:
                    y[i] += W[i, j] * (heard[i, j][2] - used[i, j])
                    used[i, j] = heard[i, j][2]
                    ages[i].append(now - heard[i, j][0])
                s[i] += y[i]
                y[i] *= W[i, i]
                for j in GRAPH[i]:
                    at(now + steps[i], ready, (j, i), turn, (now + steps[i], v, s[i].copy()))
            taken[i] += 1
            at(now + steps[i], step, i)
    return x, taken, ages, sent


@settings(max_examples=30)
@given(
    steps=st.lists(st.sampled_from([10, 10, 13, 20, 57]), min_size=6, max_size=6),
    local_steps=st.integers(1, 3),
    latency=st.sampled_from([0, 10, 47]),
    on_link=st.sampled_from([0, 4, 32]),
    on_uplink=st.sampled_from([0, 8]),
    jitter=st.sampled_from([0, 50]),
    loss=st.sampled_from([0, 0.3]),
)
def test_waves_equal_one_event_at_a_time(steps, local_steps, latency, on_link, on_uplink, jitter, loss):
    options = {**PLAIN, "clock": "simulated", "gradient_time": [each / 1e3 for each in steps], "loss": loss}
    options |= {"local_steps": local_steps, "latency": f"{latency}ms", "jitter": f"{jitter}ms"}
    options |= {name: f"{BITS * 1000 // ms}bit" for name, ms in (("bandwidth", on_link), ("uplink", on_uplink)) if ms}
    result, order = solve(DATA, step_size=0.003, rounds=6, tol=0, reference="none", **options), order_of(**options)

    def busy(arc):
        return MS * max(on_link, on_uplink * GRAPH.degree[arc[1]])

    def chance(arc, number):
        (under_way,), (lost,) = order.fates(np.array([ARCS.index(arc)]), np.array([number]))
        return under_way - busy(arc) - MS * latency, lost

    until = round(result.history["seconds"][-1] * 1e9)
    ticks = [MS * each for each in steps]
    x, taken, ages, sent = event_by_event(ticks, local_steps, MS * latency, busy, chance, 0.003, until)
    facts = result.record["asynchronous"]
    assert_allclose(result.x, x, rtol=0, atol=1e-13)
    assert (facts["steps"], result.record["iterations"]) == (taken, sum(taken) // 6)
    assert_allclose(facts["mean_age"], [np.mean(each) / 1e9 for each in ages])
    assert_allclose(facts["largest_age"], [max(each) / 1e9 for each in ages])
    assert 0 <= facts["messages"] - sent <= len(ARCS)  # one that is next on a busy link has been counted
    assert result.record["agent_bytes"] == facts["messages"] * BITS / 8
    assert result.history["tracking_drift"].max() < 1e-13
    longest = local_steps * max(steps) + max(map(busy, ARCS)) / MS + latency + jitter
    assert facts["round_seconds"] == pytest.approx(math.ceil(longest / min(steps)) * min(steps) / 1e3)


def test_the_coins_are_fair_and_follow_the_seed():
    arcs, numbers = np.divmod(np.arange(16 * 2000), 2000)
    under_way, lost = order_of(**UNEQUAL, loss=0.3, jitter="1ms").fates(arcs, numbers)
    late = under_way / MS - 2
    assert_allclose(np.quantile(late, [0, 0.25, 0.5, 1]), [0, 0.25, 0.5, 1], atol=0.01)
    assert_allclose(lost.reshape(16, -1).mean(axis=1), 0.3, atol=0.04)
    other_seed = order_of(**UNEQUAL, loss=0.3, seed=1).fates(arcs, numbers)[1]
    for unrelated in (np.roll(lost, 1), np.roll(lost, 2000), np.roll(lost, 1999), late, other_seed):
        assert abs(np.corrcoef(lost, unrelated)[0, 1]) < 0.02


@pytest.mark.parametrize(
    "options",
    [{"tol": 1e-22}, {"loss": 0.3, "jitter": "4ms"}, {"topology": "directed-ring", "loss": 0.1}, {"method": "atc-gt"}],
    ids=str,
)
def test_it_reaches_the_solution_with_a_searched_step(options):
    result = solve(DATA, **UNEQUAL | {"local_steps": 1} | options)
    assert result.converged
    assert not result.record["tuning"]["abandoned"]
    assert result.record["rounds_to_tol"] == pytest.approx(result.record["tuning"]["expected_rounds"], rel=0.1)
    assert_allclose(result.x, SOLUTION, atol=20 * result.record["tol"] ** 0.5)
    faults = result.record["faults"]
    assert (faults["lost"] / faults["messages"] if faults else 0) == pytest.approx(options.get("loss", 0), abs=0.04)


@pytest.mark.parametrize(
    "term", [{"l1": 1.0}, {"constraint": "ball:1", "loss": 0.2}, {"constraint": "box:0:1"}], ids=str
)
def test_scaled_variables_and_a_prox_leave_the_solution_as_it_is(term):
    data = [(features * [1, 30, 0.1, 1], targets) for features, targets in DATA]
    result = solve(data, **UNEQUAL, **term, precondition="diagonal", rounds=2000)
    waiting = solve(data, topology=GRAPH, regularizer="none", reduction="sum", **term)
    assert result.converged
    assert_allclose(result.x_mean, waiting.x_mean, atol=1e-4)
    assert (result.x_mean == 0).tolist() == (waiting.x_mean == 0).tolist()
    assert result.history["tracking_drift"].max() < 1e-12


@pytest.mark.parametrize(
    ("slow", "more"), [("0:1", {}), ("2:3,3:3,4:2", {"seed": 3}), ("0:1", {"schedule": "sqrt", "latency": 0})]
)
def test_an_agent_draws_its_own_batches_in_turn(slow, more):
    """Agents that hear nothing and keep nearly all of their own point are a reference for each other."""
    nearly_apart = np.eye(6) + 1e-9 * (W - np.eye(6))
    options = {"weights": nearly_apart, "batch_size": 3, "step_size": 0.003, "tol": 0, "local_steps": 1} | more
    result = solve(DATA, **UNEQUAL | options | {"slow": slow, "rounds": 5})
    for agent, steps in enumerate(result.record["asynchronous"]["steps"]):
        waiting = solve(DATA, **PLAIN | options | {"asynchronous": False, "rounds": steps})
        assert_allclose(result.x[agent], waiting.x[agent], atol=1e-6)


def test_an_own_objective_is_asked_only_when_its_agent_steps():
    batches = [0] * 6

    class Bowl:
        dim = 2

        def __init__(self, agent, agents):
            self.agent = agent

        def value(self, x):
            return np.sum((x - self.agent) ** 2)

        def gradient(self, x):
            return 2 * (x - self.agent)

        def batch_gradient(self, x, size, random):
            batches[self.agent] += 1
            return self.gradient(x)

    def calls(rounds):
        batches[:] = [0] * 6
        result = solve(problem=Bowl, **UNEQUAL | {"reduction": None}, batch_size=1, step_size=0.1, rounds=rounds, tol=0)
        return result, np.array(batches)

    (_, at_the_start), (result, in_all) = calls(0), calls(150)
    assert (in_all - at_the_start).tolist() == result.record["asynchronous"]["steps"]
    assert_allclose(result.x, 2.5, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"jitter": "7ms", "loss": 0.2, "bandwidth": "100kbit", "l1": 5.0},
        {"batch_size": 4, "step_size": 0.002, "topology": "directed-ring"},
        {"gradient_time": None, "latency": "20us", "step_size": 0.002},
    ],
    ids=["in the search too", "minibatches", "measured steps"],
)
def test_it_resumes_bit_for_bit(here, stop_after, monkeypatch, options):
    options = UNEQUAL | {"rounds": 30, "tol": 0, "no_plot": True} | options
    monkeypatch.setattr("lugt_mpi.run.asynchronous.measure_steps", lambda *_: np.full(6, 1e-5))
    whole = solve(DATA, out="whole", **options)
    stop_after(7)
    result = solve(DATA, out="parts", **options)
    monkeypatch.setattr("lugt_mpi.run.asynchronous.measure_steps", lambda *_: np.full(6, 3e-5))
    while result.status == "interrupted":
        stop_after(13)
        result = lugt_mpi.resume("parts", data=DATA, **{"topology": GRAPH} if options["topology"] is GRAPH else {})
    assert result.record["launches"] > 2
    assert outcome(here / "parts") == outcome(here / "whole")
    assert result.record["asynchronous"] == whole.record["asynchronous"]
    assert result.history["seconds"].tolist() == whole.history["seconds"].tolist()


def test_one_process_on_the_real_clock_follows_the_simulated_order_and_says_so(cli):
    words = "--agents 4 --asynchronous --gradient-time 1ms --slow 1:2 --rounds 20 --step-size 1e-5 --no-plot".split()  # noqa: SIM905
    began = time.perf_counter()
    printed = cli(*words, "--out", "real")
    assert time.perf_counter() - began > 0.2
    assert "followed the simulated order" in printed
    assert "100 steps by agent 1, up to 200 by the others" in printed
    assert "a round is 10 ms" in cli(*words, "--clock", "simulated", "--out", "simulated")
    real, simulated = map(lugt_mpi.load, ("real", "simulated"))
    assert real.x.tolist() == simulated.x.tolist()
    assert (real.history["seconds"] >= simulated.history["seconds"]).all()


@pytest.mark.parametrize("agents", [1, 4])
def test_with_no_description_the_agents_are_as_quick_as_measured(agents):
    first, second = (solve(agents=agents, samples=40, dim=3, asynchronous=True) for _ in range(2))
    assert first.converged
    assert first.x.tolist() == second.x.tolist()


def test_not_waiting_for_a_slow_agent_is_twice_as_quick(monkeypatch):
    monkeypatch.setattr("check_asynchronous.LOCAL_STEPS", (1, 3))
    options = {"topology": BACKBONE, "links": BACKBONE, "gradient_time": "2ms", "slow": "3:5", "samples": 12, "dim": 4}
    assert quickest(**options, tol=1e-8)[0] > 2 * quickest(**options, tol=1e-8, asynchronous=True)[0]


def test_a_waiting_setting_can_be_asked_what_not_waiting_would_take():
    with prepare(Config(data=DATA, **UNEQUAL | {"asynchronous": False}), Group()) as waiting:
        found, seconds = foresee(without_waiting(waiting), BareHost(waiting, Session(Group())))
    record = solve(DATA, **UNEQUAL).record
    assert (found.values["step"], seconds) == (record["step_size"], pytest.approx(record["seconds_to_tol"], rel=0.05))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"method": "led"}, "no asynchronous form"),
        ({"gossip": "chebyshev"}, "--gossip single"),
        ({"compress": "sign"}, "Drop --compress"),
        ({"absent": 0.1}, "no common rounds"),
        ({"loss": 0.1, "on_loss": "stale"}, "Drop --on-loss"),
        ({"topology": "ring+star"}, "fixed graph"),
        ({"topology": "star", "weights": "best-constant"}, "negative weights"),
        ({"batch_size": 2, "variance_reduction": "svrg"}, "anchors"),
        ({"every_iteration": True}, "no iterations in common"),
        ({"timeline": True}, "nothing to show"),
        ({"jit": "on"}, "not compiled"),
        ({"step_size": "theory"}, "agents that wait"),
        ({"gradient_time": 0}, "raise --gradient-time"),
        ({"latency": "2s"}, "longer --gradient-time"),
        ({"slow": "1:5000"}, "the limit is 2,000"),
    ],
    ids=str,
)
def test_what_cannot_work_is_refused_with_the_reason(options, reason):
    with pytest.raises(UnsuitedError, match=reason):
        solve(DATA, **UNEQUAL | options)
