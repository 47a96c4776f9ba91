"""Run by test_launches.py as: mpirun -n 5 python -m mpi4py -m pytest -x --with-mpi"""

from contextlib import closing
from pathlib import Path

import networkx as nx
import numpy as np
import own_methods
import pytest
import reference
from mpi4py import MPI
from networks import SIMGRID, options_of
from numpy.testing import assert_allclose
from reference import PEER_DATA, PEER_GRAPH, PEER_PROBLEM, PEERS, random_data
from scipy import sparse

from lugt_mpi import InputError, RankError, resume, solve
from lugt_mpi.config import Config
from lugt_mpi.engine.compiled.switch import Jit
from lugt_mpi.engine.schedule import COMMUNICATE, LOCAL
from lugt_mpi.methods import METHODS, Needs
from lugt_mpi.network import connect
from lugt_mpi.run.assembly import assemble
from lugt_mpi.run.preparation import prepare

pytestmark = pytest.mark.mpi(min_size=5)
WORLD = MPI.COMM_WORLD


@pytest.fixture(scope="module", params=["one agent a rank", "uneven blocks"])
def comm(request):
    """All five ranks, or two groups of three and two that solve side by side."""
    return WORLD if request.param == "one agent a rank" else WORLD.Split(WORLD.rank % 2)


@pytest.fixture
def engine():
    with prepare(Config(**PEER_PROBLEM), connect(WORLD)) as setting:
        yield assemble(setting, {"step": 0.01}, Jit("off"), None).engine


def play(engine, move, times=1):
    engine.stepper.play(np.array([[move, times]]), np.empty((3, 1, 0, 1, 3)), 0)
    engine.wires.settle()


def on_the_first(comm, work):
    """All get its result. The others sleep meanwhile, where MPI's own calls would spin on the few cores."""
    with closing(connect(comm)) as group:
        return group.from_root(work)


def same_as_alone(comm, **options):
    spread, alone = solve(**options, comm=comm), on_the_first(comm, lambda: solve(**options, comm=MPI.COMM_SELF))
    assert (spread.record["ranks"], alone.record["ranks"]) == (comm.size, 1)
    assert (spread.step_size, spread.record["agent_bytes"]) == (alone.step_size, alone.record["agent_bytes"])
    assert_allclose(spread.x, alone.x, rtol=0, atol=1e-11)
    return spread, alone


@pytest.mark.parametrize("jit", ["off", "on"])
@pytest.mark.parametrize("run", PEERS["runs"], ids=lambda run: f"{run['method']}-{run['local_steps']}")
def test_iterates_match_independent_programs(comm, run, jit):
    options = {name: run[name] for name in ("method", "local_steps", "step_size")}
    result = solve(**PEER_PROBLEM, **options, rounds=PEERS["rounds"], comm=comm, jit=jit)
    assert_allclose(result.x, run["x"], rtol=0, atol=1e-12)


def test_iterates_and_the_monitors_figures_equal_a_direct_computation(comm):
    result = solve(**PEER_PROBLEM, eta=0.02, alpha=0.3, local_steps=3, rounds=30, comm=comm)
    grad, value = reference.gradients_of(PEER_DATA, 0.5), reference.objective_of(PEER_DATA, 0.5)
    trail = reference.algorithm_1(grad, [reference.metropolis(PEER_GRAPH)], np.zeros((5, 3)), 0.02, 0.3, 3, 30)[::3]
    assert_allclose(result.x, trail[-1][0], rtol=0, atol=1e-12)
    direct = {
        "objective": lambda x, y: value(x.mean(axis=0)),
        "stationarity": lambda x, y: np.sum(grad(np.tile(x.mean(axis=0), (5, 1))).mean(axis=0) ** 2),
        "mean_gradient": lambda x, y: np.sum(grad(x).mean(axis=0) ** 2),
        "consensus_error": lambda x, y: x.var(axis=0).sum(),
        "tracker_consensus_error": lambda x, y: y.var(axis=0).sum(),
        "tracking_drift": lambda x, y: np.linalg.norm((y - 0.3 * grad(x)).mean(axis=0)),
    }
    for column, measure in direct.items():
        assert_allclose(result.history[column], [measure(x, y) for x, y in trail], rtol=1e-10, atol=1e-13)


def test_ranks_outside_the_communicator_count_towards_oversubscription(comm, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: WORLD.size - 1)
    assert solve(**PEER_PROBLEM, step_size=0.01, rounds=1, comm=comm).record["environment"]["oversubscribed"]


def test_local_steps_send_nothing(engine):
    before = engine.stepper.arrays()["state_x"].copy()
    if WORLD.rank == 2:  # alone: a message would find no partner
        play(engine, LOCAL, 50)
        assert (engine.stepper.arrays()["state_x"] != before).all()
    assert [channel.exchanges for channel in engine.wires.channels] == [0]
    WORLD.Barrier()


def test_only_neighbours_are_addressed(engine):
    sources, destinations, _ = engine.wires.layers.each[0].neighbours._graph.Get_dist_neighbors()
    assert sources == destinations == sorted(PEER_GRAPH[WORLD.rank])
    if WORLD.rank == 4:
        engine.stepper.arrays()["state_x"][...] = np.nan
    play(engine, COMMUNICATE)
    hops = nx.shortest_path_length(PEER_GRAPH, 4, WORLD.rank)
    assert np.isnan(engine.stepper.arrays()["state_x"]).any() == (hops <= 1)
    assert np.isnan(engine.stepper.arrays()["state_y"]).any() == (hops <= 2)


def test_blocks_send_only_the_rows_that_another_rank_needs():
    record = solve(topology="ring", agents=23, rounds=3, step_size=1e-5, comm=WORLD).record
    assert record["bytes_sent"] == 6 * 5 * 2 * 20 * 8


def test_a_rank_asks_only_for_its_own_agents_data():
    asked = []
    solve(lambda agent: asked.append(agent) or PEER_DATA[agent], rounds=1, comm=WORLD)
    assert asked == [WORLD.rank]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_with_auto_in_blocks(method):
    gossip = "exact" if METHODS[method].needs is Needs.AVERAGE else "single"
    same_as_alone(WORLD, data=random_data(8), method=method, gossip=gossip, rounds=30, tol=1e-6, jit="off")


@pytest.mark.parametrize("jit", ["off", "on"])
@pytest.mark.parametrize(
    "options",
    [
        {"topology": "one-peer-exponential"},
        {"topology": "directed-ring", "method": "push-pull"},
        {"topology": "star+ring", "method": "diging"},
        {"topology": "grid", "gossip": "chebyshev", "method": "led"},
        {"topology": nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (0, 2)]), "method": "push-pull"},
    ],
    ids=str,
)
def test_any_graph_gives_the_same_on_any_layout(comm, options, jit):
    same_as_alone(comm, data=random_data(5), step_size=0.02, rounds=12, jit=jit, **options)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_split_data_and_minibatches_give_the_same_on_any_layout(comm, form):
    random = np.random.default_rng(0)
    data = form(random.standard_normal((60, 4))), random.choice(["a", "b", "c"], 60)
    options = {"standardize": True, "intercept": True, "test_fraction": 0.05, "batch_size": 3, "step_size": 0.05}
    spread, alone = same_as_alone(
        comm, data=data, problem="softmax", agents=5, partition="dirichlet:0.05", rounds=20, **options
    )
    assert_allclose(spread.history["test_loss"], alone.history["test_loss"])


def test_only_rank_0_needs_the_data_that_it_splits():
    pooled = random_data(1, rows=40)[0]
    result = solve(pooled if WORLD.rank == 0 else None, tol=1e-20, regularizer="none", comm=WORLD)
    assert_allclose(result.x_mean, reference.least_squares_solution([pooled]), atol=1e-8)
    with pytest.raises(InputError, match="some ranks"):
        solve(PEER_DATA if WORLD.rank == 0 else None, comm=WORLD)


def test_bad_input_on_one_rank_raises_on_all_and_the_next_call_works():
    with pytest.raises(InputError, match="agent 3"):
        solve(lambda agent: (np.ones((2, 2)), np.full(2, np.nan if agent == 3 else 1)), comm=WORLD)
    assert solve(topology="complete", comm=WORLD).converged


def test_an_exception_on_one_rank_raises_on_all():
    with pytest.raises(ZeroDivisionError if WORLD.rank == 3 else RankError, match="division"):
        solve(lambda agent: (np.ones((2, 2)), np.full(2, 1 / (agent - 3))), comm=WORLD)


@pytest.fixture
def folder(comm, tmp_path):
    return comm.bcast(tmp_path / "run")


@pytest.mark.parametrize("kind", own_methods.ALL)
def test_own_methods_give_the_same_on_any_layout_and_resume_on_another(comm, folder, stop_after, kind):
    options = {**own_methods.ALL[kind], "data": random_data(7), "topology": nx.lollipop_graph(4, 3)}
    options |= {"step_size": 0.01, "rounds": 12, "tol": 0, "no_plot": True}
    spread, _ = same_as_alone(comm, **options)
    again = {name: options[name] for name in ("data", "topology", "method") if not isinstance(options[name], str)}
    for resumed_on in (comm, MPI.COMM_SELF):
        stop_after(6)
        assert solve(**options, comm=comm, out=folder, overwrite=True).status == "interrupted"
        if resumed_on is comm:
            assert (resume(folder, comm=comm, **again).x == spread.x).all()
        else:
            alone = on_the_first(comm, lambda: resume(folder, comm=MPI.COMM_SELF, **again))
            assert_allclose(alone.x, spread.x, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"problem": "logistic", "dim": 150, "samples": 30, "reduction": "mean", "regularizer": "l2", "rounds": 300},
        {"method": own_methods.ADMM, "rounds": 50, "dim": 4},
        {"batch_size": 5, "samples": 30, "rounds": 40},
        {"data": Path(__file__).parent.parent / "cases/population.csv"},
    ],
    ids=["a reduced model", "a parameter", "minibatches", "rescaled"],
)
def test_the_search_finds_the_same_on_any_layout(comm, options):
    spread, alone = same_as_alone(comm, agents=7, topology="ring", **options)
    assert spread.record["parameters"] == alone.record["parameters"]
    assert (spread.record["tuning"]["exchanges"] == 0) == spread.record["tuning"]["on_model"]


@pytest.mark.parametrize("case", SIMGRID, ids=lambda case: f"{len(case['gradient_ms'])} agents")
def test_simulated_time_is_simgrids_on_ranks(comm, case):
    spread, alone = same_as_alone(comm, **options_of(case))
    assert spread.history["seconds"][-1] == pytest.approx(case["seconds"], abs=1e-6)
    assert (spread.history["seconds"] == alone.history["seconds"]).all()


@pytest.mark.parametrize("method", [{"jit": "on"}, own_methods.ALL["arcs"]], ids=["compiled", "arcs"])
def test_the_clock_resumes_on_other_ranks_bit_for_bit(comm, folder, stop_after, method):
    options = options_of(SIMGRID[0]) | {"rounds": 12, "local_steps": 1, "jitter": "3ms", "uplink": "1Mbit", **method}
    whole = solve(**options, comm=MPI.COMM_SELF).history["seconds"]
    stop_after(6)
    assert solve(**options, comm=comm, out=folder, overwrite=True, no_plot=True).status == "interrupted"
    resumed = on_the_first(comm, lambda: resume(folder, comm=MPI.COMM_SELF, topology=options["topology"]))
    assert (resumed.history["seconds"] == whole).all()


def test_steps_are_measured_on_the_ranks_that_hold_the_agents(comm):
    data = [(np.ones((rows, 2)), np.resize([1, -1], rows)) for rows in (500, 500, 2, 500, 500, 500, 20_000)]
    model = solve(data, problem="logistic", step_size=0.01, rounds=2, clock="simulated", comm=comm).record["model"]
    assert model["pace"]["agents"] == [6]
    assert model["step_seconds"]["least"] < model["step_seconds"]["median"] < model["step_seconds"]["most"] / 2


def test_many_agents_race_the_model_on_all_ranks(monkeypatch):
    monkeypatch.setattr("lugt_mpi.tuning.tuner.AGENTS_ON_ONE_RANK", 5)
    spread, _ = same_as_alone(WORLD, agents=7, topology="ring")
    assert spread.record["tuning"]["exchanges"] > 0


def test_a_miniature_is_the_same_on_any_layout(monkeypatch):
    monkeypatch.setattr("lugt_mpi.tuning.miniature.DEAR", 0)
    spread, _ = same_as_alone(WORLD, agents=49, dim=4, rounds=30)
    assert spread.record["tuning"]["on_miniature"]


def test_all_ranks_race_after_a_resumed_miniature_has_failed(folder, stop_after, monkeypatch):
    monkeypatch.setattr("lugt_mpi.tuning.miniature.DEAR", 0)
    monkeypatch.setattr("lugt_mpi.tuning.miniature.Miniature.for_all_agents", lambda *_: None)
    monkeypatch.setattr("lugt_mpi.tuning.tuner.AGENTS_ON_ONE_RANK", 5)
    options = {"agents": 49, "dim": 4, "rounds": 12, "comm": WORLD, "timeout": 20}
    whole = solve(**options)
    stop_after(4 if WORLD.rank == 0 else -1)
    assert solve(**options, out=folder, no_plot=True).step_size is None
    assert (resume(folder, comm=WORLD).x == whole.x).all()


def test_a_search_on_rank_0_alone_resumes(folder, comm, stop_after):
    whole = solve(agents=7, topology="ring", comm=comm)
    stop_after(20 if comm.rank == 0 else -1)
    assert solve(agents=7, topology="ring", comm=comm, out=folder, no_plot=True).step_size is None
    assert (resume(folder, comm=comm).x == whole.x).all()


def test_only_rank_0_needs_the_data_to_resume_too(folder, comm):
    pooled = random_data(1, rows=40)[0] if comm.rank == 0 else None
    assert solve(pooled, agents=5, comm=comm, out=folder, no_plot=True, max_time=0).status == "interrupted"
    assert (resume(folder, data=pooled, comm=comm).x == solve(pooled, agents=5, comm=comm).x).all()


@pytest.mark.parametrize("returned", [None, np.full(2, np.nan), np.zeros(3)], ids=str)
def test_a_bad_gradient_in_mid_run_on_one_rank_raises_on_all(returned):
    class Later:
        dim = 2

        def __init__(self, agent, agents):
            self.value = lambda x: ((x - 1) ** 2).sum()
            self.gradient = lambda x: returned if agent == 3 and x[0] > 0.5 else 2 * (x - 1)

    with pytest.raises(InputError, match="agent 3: gradient"):
        solve(problem=Later, step_size=0.01, reference="none", comm=WORLD)


@pytest.mark.parametrize("agents", [3, 6])
def test_a_shared_field_as_long_as_a_ranks_agents_survives_another_layout(tmp_path, stop_after, agents):
    three = WORLD.Split(WORLD.rank < 3)
    two = three.Split(three.rank < 2)
    if WORLD.rank < 3:
        options = {"data": random_data(agents), "method": own_methods.OddState}
        briefly, folder = {"step_size": 0.01, "rounds": 12, "tol": 0, "no_plot": True}, three.bcast(tmp_path / "run")
        expected = solve(**options, **briefly, comm=MPI.COMM_SELF).x
        stop_after(6)
        if WORLD.rank < agents // 3:  # three agents on each
            solve(**options, **briefly, comm=two if agents == 6 else MPI.COMM_SELF, out=folder)
        stop_after(-1)
        assert_allclose(resume(folder, comm=three, **options).x, expected, rtol=0, atol=1e-12)
    WORLD.Barrier()
