"""Run by test_launches.py, on five ranks: agents that never wait."""

import time

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose
from reference import least_squares_solution, random_data

from lugt_mpi import resume, solve
from lugt_mpi.network import connect
from lugt_mpi.network.group import Errand
from lugt_mpi.network.post import WINDOW

pytestmark = pytest.mark.mpi(min_size=5)
WORLD, DATA = MPI.COMM_WORLD, random_data(5)
PLAIN = {"topology": "ring", "regularizer": "none", "reduction": "sum", "asynchronous": True, "no_plot": True}
UNEQUAL = {**PLAIN, "gradient_time": "1ms", "slow": "2:3", "latency": "2ms", "local_steps": 1}
SOLUTION = np.tile(least_squares_solution(DATA), (5, 1))


@pytest.fixture
def folder(tmp_path):
    return WORLD.bcast(tmp_path / "run")


def on_the_first(ranks, work):
    part = WORLD.Split(WORLD.rank < ranks)
    return WORLD.bcast(work(part) if WORLD.rank < ranks else None)


@pytest.mark.parametrize("topology", ["star", "directed-ring"])
def test_the_simulated_run_is_the_same_on_any_ranks_and_moves_between_them(folder, topology):
    options = UNEQUAL | {"topology": topology, "clock": "simulated", "jitter": "5ms", "loss": 0.2}
    options |= {"step_size": 0.004, "rounds": 20, "tol": 0}
    alone = solve(DATA, comm=MPI.COMM_SELF, **options)
    solve(DATA, out=folder, callback=lambda _, done: done == 7, **options)
    on_the_first(2, lambda part: resume(folder, data=DATA, comm=part, callback=lambda _, done: done == 13).status)
    result = resume(folder, data=DATA)
    assert result.record["launches"] == 3
    assert result.x.tolist() == alone.x.tolist()
    assert result.record["asynchronous"] == alone.record["asynchronous"]
    assert result.history["seconds"].tolist() == alone.history["seconds"].tolist()


@pytest.mark.parametrize("options", [PLAIN, UNEQUAL | {"loss": 0.3, "jitter": "1ms"}], ids=["as they are", "emulated"])
def test_ranks_that_run_free_reach_the_solution(options):
    result = solve(DATA, **options)
    facts = result.record["asynchronous"]
    assert (result.status, facts["order"]) == ("converged", "free")
    assert_allclose(result.x, SOLUTION, atol=2e-5)
    assert result.history["tracking_drift"].max() < 1e-11
    assert facts["lost"] / facts["messages"] == pytest.approx(options.get("loss", 0), abs=0.06)


def test_a_free_run_goes_on_in_one_process_and_comes_back(folder):
    solve(DATA, out=folder, callback=lambda _, done: done == 6, step_size=0.01, **UNEQUAL)
    on_the_first(1, lambda part: resume(folder, data=DATA, comm=part, callback=lambda _, done: done == 13).status)
    result = resume(folder, data=DATA)
    assert (result.status, result.record["launches"]) == ("converged", 3)
    assert_allclose(result.x, SOLUTION, atol=2e-5)
    assert result.history["tracking_drift"].max() < 1e-11


def test_neither_a_slow_agent_nor_the_monitor_holds_the_others_up():
    """Rank 0 stays in the callback until agent 3, which waits for it in a reduction, has taken 50 more steps."""
    since_callback = None

    class Bowl:
        dim = 2

        def __init__(self, agent, agents):
            self.agent = agent

        def value(self, x):
            return np.sum((x - self.agent) ** 2)

        def gradient(self, x):
            nonlocal since_callback
            if since_callback is not None and (since_callback := since_callback + 1) == 50:
                WORLD.send(None, 0)
            return 2 * (x - self.agent)

    def callback(_, done):
        nonlocal since_callback
        if done == 1 and WORLD.rank == 3:
            since_callback = 0
        if done == 1 and WORLD.rank == 0:
            deadline = time.monotonic() + 30
            while not WORLD.iprobe(3):
                assert time.monotonic() < deadline
                time.sleep(0.01)
            WORLD.recv(source=3)

    options = UNEQUAL | {"slow": "2:100", "step_size": 1e-4, "rounds": 2, "tol": 0, "reduction": None}
    steps = solve(problem=Bowl, callback=callback, **options).record["asynchronous"]["steps"]
    assert steps[3] > max(50, steps[2])


def test_messages_do_not_pile_up_at_a_rank_that_is_busy():
    group = connect(WORLD)
    before, after = (group.rank - 1) % 5, (group.rank + 1) % 5
    with group.post([before], [after], 1, Errand(lambda: 0.001)) as post:
        accepted = [post.send(0, np.array([float(number)])) for number in range(100)]
        group.barrier()
        received = []
        while len(received) < WINDOW:
            received += [message[0] for _, message in post.received()]
    group.close()
    assert WINDOW <= sum(accepted) <= WINDOW + 1  # one more may fit the receive that stands ready
    assert received[:WINDOW] == list(range(WINDOW))
