"""The simulated and the emulated clock, in one process."""

import json
import time

import networkx as nx
import numpy as np
import own_methods
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import SIMGRID, graph_of, options_of, seconds_by_hand
from numpy.testing import assert_allclose, assert_array_equal

from lugt_mpi import InputError, resume, solve
from lugt_mpi.config import Config
from lugt_mpi.engine.compiled.switch import Jit
from lugt_mpi.engine.compiled.timetable import Player
from lugt_mpi.graphs.arcs import Arcs
from lugt_mpi.graphs.links import Links, Scenario
from lugt_mpi.methods import METHODS, Needs, Wrapper
from lugt_mpi.methods.dgd import DGD
from lugt_mpi.network import Group
from lugt_mpi.network.timetable import READING, Legs, Message, Timetable
from lugt_mpi.run.assembly import assemble
from lugt_mpi.run.preparation import prepare

UNEVEN = graph_of([(0, 1, 3, 0.02), (1, 2, 1, 1), (2, 3, 7, 0.1), (3, 0, 2, 10), (3, 4, 5, 0.05)])
STEPS = [1e-3, 4e-3, 2e-3, 9e-3, 1e-3]
SMALL = {"samples": 6, "dim": 4, "step_size": 1e-4, "tol": 0, "reference": "none"}  # 32 bytes a vector
SIMULATED = {**SMALL, "clock": "simulated", "topology": UNEVEN, "links": "graph", "gradient_time": STEPS, "rounds": 12}
ONE = UNEVEN, 32
VARIANTS = {name: {"method": name} for name in METHODS} | own_methods.ALL
VARIANTS |= {codec: {"compress": codec, "dim": 40} for codec in ("float16", "quantize:4", "top-k:10")}
VARIANTS["svrg"] = {"batch_size": 2, "variance_reduction": "svrg"}
VARIANTS["compressed arcs"] = {"method": "lt-admm", "compress": "float32"}


def seconds(**options):
    return solve(**SIMULATED | options).history["seconds"]


@pytest.mark.parametrize("jit", ["off", "on"])
@pytest.mark.parametrize("case", SIMGRID, ids=lambda case: f"{len(case['gradient_ms'])} agents")
def test_simulated_time_is_simgrids(case, jit):
    result = solve(**options_of(case), jit=jit)
    assert result.history["seconds"][-1] == pytest.approx(case["seconds"], abs=1e-6)
    assert (result.record["clock"], result.record["emulated"]) == ("simulated", False)
    assert result.record["model"]["seconds"] == result.history["seconds"][-1] > 10 * result.record["seconds"]["loop"]


@pytest.mark.parametrize("jit", ["off", "on"])
@pytest.mark.parametrize(
    ("options", "init", "each_round"),
    [
        ({"local_steps": 3}, [1], [ONE, 1, ONE, 2]),
        ({"local_steps": 2, "gossip": "chebyshev:3"}, [1], [*[ONE] * 3, 1, *[ONE] * 3, 1]),
        ({"method": "diging"}, [1], [(UNEVEN, 64), 1]),
        ({"method": "led", "local_steps": 4}, [], [4, ONE]),
    ],
    ids=["lu-gt", "chebyshev", "two vectors", "led"],
)
@pytest.mark.parametrize("uplink", [None, 3e4])
def test_each_record_is_at_the_time_worked_out_by_hand(options, init, each_round, jit, uplink):
    expected = seconds_by_hand([*init, "record", *[*each_round, "record"] * 12], STEPS, uplink or np.inf)
    assert_allclose(seconds(**options, jit=jit, uplink=uplink), expected, atol=1e-7)


def test_directed_and_time_varying_graphs_wait_only_for_those_who_send():
    forth = graph_of([(0, 1, 9, 1), (1, 2, 1, 0.01), (2, 3, 2, 1), (3, 4, 1, 1), (4, 0, 4, 1)], nx.DiGraph)
    back = graph_of([(1, 0, 2, 1), (2, 1, 3, 1), (3, 2, 30, 1), (4, 3, 1, 1), (0, 4, 1, 0.1)], nx.DiGraph)
    for graphs in ([forth], [forth, back]):
        rounds = [[(graphs[at % len(graphs)], 32), 1, (graphs[at % len(graphs)], 32), "record"] for at in range(12)]
        expected = seconds_by_hand([1, "record", *np.array(rounds, dtype=object).ravel()], STEPS)
        assert_allclose(seconds(topology=graphs, local_steps=1), expected, atol=1e-7)


def test_exact_gossip_on_a_grid_uses_its_rows_and_then_its_columns():
    grid, link = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3)), {"latency": 1e-3, "bandwidth": 1e5}
    along, down = (nx.Graph((a, b, link) for a, b in grid.edges if abs(a - b) == step) for step in (1, 3))
    mix, steps = [(along, 32)] * 2 + [(down, 32)] * 2, np.arange(1, 10)[::-1] ** 2 / 1e3
    expected = seconds_by_hand([1, "record", *[*mix, 1, *mix, "record"] * 12], steps)
    found = seconds(topology="grid", agents=9, links=None, gossip="exact", local_steps=1, gradient_time=steps, **link)
    assert_allclose(found, expected, atol=1e-7)


def on_a_ring(variant):
    exact = variant in METHODS and METHODS[variant].needs is Needs.AVERAGE
    return (
        SMALL
        | {"topology": "ring", "agents": 4, "gossip": "exact" if exact else "single", "rounds": 9}
        | VARIANTS[variant]
    )


@pytest.mark.parametrize("method", VARIANTS)
def test_on_equal_links_every_method_takes_the_sum_of_what_it_counts(method):
    options = on_a_ring(method)
    plain = solve(**options)
    for jit in ("off", "on") if method in ("lu-gt", "scaffnew", "s-local-gd", "fedlin") else ("off",):
        result = solve(**options, clock="simulated", latency="3ms", bandwidth="1Mbit", gradient_time="2ms", jit=jit)
        done = result.history
        expected = (
            2e-3 * done["passes"] * (3 if method == "svrg" else 1) + 3e-3 * done["exchanges"] + done["bytes"] / 8 * 8e-6
        )  # on 8 arcs
        assert_allclose(done["seconds"], expected, atol=1e-7)
        assert_allclose(result.x, plain.x, rtol=0, atol=0 if jit == "off" else 1e-12)


@pytest.mark.parametrize("method", VARIANTS)
def test_every_method_is_timed_by_its_real_step(monkeypatch, method):
    monkeypatch.delattr("lugt_mpi.engine.step_times._gradient_seconds")  # which stands in for a step that fails
    assert solve(**on_a_ring(method), clock="simulated").record["model"]["step_seconds"]["least"] > 0


def test_a_method_that_cannot_run_alone_is_timed_by_its_gradient():
    class Together(DGD):
        def communicate(self, state, grad, mix):
            return type(state)(mix(state.x - self.step * grad(state.x[[0, 1, 2, 3, 4]])))

    assert solve(**SIMULATED | {"gradient_time": None}, method=Together).record["model"]["step_seconds"]["least"] > 0


def test_work_that_differs_from_step_to_step_is_charged_where_it_is_done():
    class Refresh(Wrapper):
        def grad(self, x, grad, memory):
            return (grad(x) + grad(x) + grad(x)) / 3 if grad.iteration % 3 == 0 else grad(x)

    class Refreshed(DGD):
        wrappers = (Refresh(),)

        def communicate(self, state, grad, mix):
            return type(state)(mix(state.x - self.step * grad(state.x)))

    expected = seconds_by_hand(["record", *[1, ONE, "record", 1, ONE, "record", 3, ONE, "record"] * 4], STEPS)
    assert_allclose(seconds(method=Refreshed, batch_size=2), expected, atol=1e-7)


def test_a_slow_agent_scales_its_own_steps_and_sparse_records_change_no_time():
    every = seconds(gradient_time=[1e-3, 1e-3, 5e-3, 1e-3, 2e-3])
    assert_array_equal(seconds(gradient_time="1ms", slow="2:5,4:2"), every)
    assert_array_equal(seconds(gradient_time="1ms", slow={2: 5, 4: 2}, record_every=4), every[::4])
    assert_array_equal(seconds(gradient_time="1ms", slow="2:5,4:2", every_iteration=True)[::5], every)


def test_jitter_is_seeded_and_uniform():
    two = {"topology": "ring", "agents": 2, "links": None, "gradient_time": 0, "jitter": "1ms", "rounds": 500}
    jittered = seconds(**two, jit="off")
    assert_array_equal(seconds(**two, jit="on"), jittered)
    assert jittered[-1] != seconds(**two, seed=1)[-1]
    assert 0.5 < jittered[-1] < 2 / 3  # of 1,000 exchanges: between the mean of one delay, and of the later of two


@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_every_way_of_playing_legs_gives_the_same_bits(seed, has_uplink, has_jitter):
    random = np.random.default_rng(seed)
    arcs = Arcs.of(nx.gnp_random_graph(6, 0.5, seed, directed=True), list(range(6)))
    links = Links(arcs, *random.random((2, len(arcs.senders))) * [[1e-2], [1e6]], 1e5 if has_uplink else np.inf)
    scenario = Scenario.of(links._replace(jitter=1e-3 * has_jitter), [arcs.where(arcs.senders % 2 == 0)])
    kinds, steps = np.tile(random.integers(-1, 2, 6), 40), random.random(6) / 100
    legs = Legs(np.tile(random.integers(0, 3, 6) / 3, 40), kinds, [Message(0, 160), Message(1, 24)])
    one_by_one, expected = Timetable(scenario, steps, 0), []
    for at, kind in enumerate(kinds):
        expected += [one_by_one.latest(legs.work[at])] * int(kind == READING)
        list(one_by_one.trace(legs.part(at, at + 1)))
    compiled = Player(one_by_one, legs.messages)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lugt_mpi.network.timetable.MOST_RECALLED", int(random.choice([5, 1000])))
        for ways in ([Timetable.play] * 2, [compiled] * 2, [Timetable.play, compiled]):
            timetable, cut = Timetable(scenario, steps, 0), int(random.integers(1, 240))
            found = [*ways[0](timetable, legs.part(0, cut)), *ways[1](timetable, legs.part(cut))]
            assert found == expected
            assert (timetable.exchanges, *timetable.times) == (one_by_one.exchanges, *one_by_one.times)


@pytest.mark.parametrize(
    "options", [{"jit": "on", "jitter": "2ms"}, {"method": "scaffnew", "batch_size": 2, "uplink": 1e4}], ids=str
)
def test_the_clock_resumes_bit_for_bit(here, stop_after, options):
    whole = seconds(**options)
    stop_after(7)
    assert solve(**SIMULATED | options, out="run", no_plot=True).status == "interrupted"
    assert_array_equal(resume("run", topology=UNEVEN).history["seconds"], whole)


def test_a_resume_keeps_the_measured_steps_and_refuses_other_links(here, stop_after):
    stop_after(7)
    first = solve(**SIMULATED | {"gradient_time": None}, jit="on", out="run", no_plot=True).record["model"]
    changed = UNEVEN.copy()
    changed.edges[0, 1]["latency"] *= 2
    with pytest.raises(InputError, match="links or speeds changed"):
        resume("run", topology=changed)
    assert resume("run", topology=UNEVEN).record["model"]["step_seconds"] == first["step_seconds"]


def test_measured_steps_follow_each_agents_own_work():
    class Busy:
        dim = 2

        def __init__(self, agent, agents):
            self.seconds, self.value = 0.01 * (1 + agent), lambda x: ((x - 1) ** 2).sum()

        def gradient(self, x):
            until = time.process_time() + self.seconds
            while time.process_time() < until:
                pass
            return 2 * (x - 1)

    options = {"problem": Busy, "agents": 3, "step_size": 0.1, "rounds": 1, "tol": 0, "reference": "none"}
    model = solve(**options, local_steps=1, clock="simulated").record["model"]
    assert list(model["step_seconds"].values()) == pytest.approx([0.01, 0.02, 0.03], abs=0.004)
    assert (model["steps_measured"], model["pace"]["agents"]) == (True, [2])


@pytest.mark.parametrize(
    "extra", [{"jit": "off"}, {"jit": "on"}, {"batch_size": 4000}, own_methods.ALL["arcs"]], ids=str
)
def test_agents_with_more_rows_take_longer(here, extra):
    random = np.random.default_rng(0)
    data = [(random.normal(size=(rows, 3)), np.sign(random.normal(size=rows))) for rows in (1000, 10, 6000)]
    options = {"problem": "logistic", "step_size": 0.01, "rounds": 2, "tol": 0, "reference": "none", "no_plot": True}
    solve(data, **options, **extra, clock="simulated", out="run")
    some, few, many = np.load("run/links.npz")["gradient_time"]
    assert few < some < many
    assert (some - few) / (many - few) == pytest.approx(990 / (min(6000, extra.get("batch_size", 6000)) - 10))


@pytest.mark.parametrize("jit", ["off", "on"])
def test_the_real_clock_waits_for_the_same_model(jit):
    options = SIMULATED | {"rounds": 3, "jit": jit, "jitter": "2ms"}
    simulated, waited = solve(**options), solve(**options | {"clock": "real"})
    assert waited.record["model"] == simulated.record["model"]
    assert waited.record["emulated"]
    assert waited.record["seconds"]["loop"] >= simulated.history["seconds"][-1]
    assert (waited.history["seconds"] >= simulated.history["seconds"]).all()


@pytest.mark.parametrize("options", [{}, {"method": "scaffnew"}, {"gossip": "chebyshev"}], ids=str)
def test_an_outlook_gives_a_runs_time_without_running_it(options):
    taken = seconds(**options, rounds=6000, jit="on")
    with prepare(Config(**SIMULATED | options), Group()) as setting:
        clock = assemble(setting, {}, Jit("off"), None).engine.clock
    assert clock.outlook.seconds(clock.scenario, clock.step_seconds, 100) == taken[100]
    far = clock.outlook.seconds(clock.scenario, clock.step_seconds, 6000)
    assert far == pytest.approx(taken[-1], rel=0.03 if "method" in options else 1e-9)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--latency 1ms --slow 3:50", "Agent 3 sets the pace"),
        ("--latency 1ms --links links.csv", "The link 1 – 2 sets the pace"),
        ("--latency 1ms --uplink 10kbit --topology star", "The uplink of agent 0 sets the pace"),
        ("--latency 50ms", "The slowest 5 links set the pace"),
    ],
)
def test_the_summary_names_what_sets_the_pace(cli, here, words, said):
    (here / "links.csv").write_text("source,target,latency\n1,2,80ms\n")
    common = "--agents 5 --topology ring --rounds 5 --step-size 1e-6 --clock simulated --gradient-time 1ms --no-plot"
    printed = cli(*common.split(), "--bandwidth", "1Gbit", *words.split(), "--out", "run")
    assert said in printed
    assert "Clock    simulated: " in printed
    if "--links" in words:
        assert "links.csv: 4 of 5 links took --latency; 5 of 5 links took --bandwidth" in printed


@pytest.mark.slow
def test_the_report_draws_the_network_and_says_that_its_times_are_simulated(cli, here):
    solve(**SIMULATED, out="run", no_plot=True)
    cli("report", "run", "--out", "report")
    page = next((here / "report").glob("*.html")).read_text()
    assert "Agent 3 sets the pace" in page
    assert "Simulated times are computed" in page
    assert (here / "report/network-1.png").exists()


@pytest.mark.parametrize("jit", ["off", "on"])
def test_a_simulated_timeline_has_each_agents_work_and_waits(here, jit):
    result = solve(**SIMULATED, local_steps=3, timeline=True, jit=jit, out="run", no_plot=True)
    events = json.loads((here / "run/timeline.json").read_text())["traceEvents"]
    assert [event["args"]["name"] for event in events if event["ph"] == "M"][3] == "agent 3, simulated"
    for agent, step in enumerate(STEPS):
        own = [event for event in events if event["ph"] == "X" and event["pid"] == agent + 1]
        assert sum(span["dur"] for span in own if span["name"] == "compute") == pytest.approx(37e6 * step, abs=0.1)
        assert_allclose([span["ts"] + span["dur"] for span in own[:-1]], [span["ts"] for span in own[1:]], atol=0.002)
    end = max(event.get("ts", 0) + event.get("dur", 0) for event in events)
    assert end / 1e6 == pytest.approx(result.history["seconds"][-1])
