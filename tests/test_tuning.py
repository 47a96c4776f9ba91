import numpy as np
import pytest

from lugt_mpi import solve
from lugt_mpi.tuning import Found, Search


def hard_data(kind):
    random = np.random.default_rng(11)
    rotation = np.linalg.qr(random.standard_normal((6, 6)))[0]
    data = []
    for agent in range(9):
        rows = random.standard_normal((30, 6))
        rows = {
            "huge": rows * 1e5,
            "tiny": rows * 1e-5,
            "ill-conditioned": rows * np.logspace(0, -1.3, 6) @ rotation,
            "100-fold curvature": rows * 10 ** (agent / 8),
        }[kind]
        data.append((rows, rows @ (1 + random.standard_normal(6))))
    return data


@pytest.mark.parametrize(("method", "topology"), [("lu-gt", "ring"), ("lu-gt", "complete"), ("led", "grid")])
@pytest.mark.parametrize("kind", ["huge", "tiny", "ill-conditioned", "100-fold curvature"])
def test_auto_is_near_the_best_step_of_a_fine_grid(kind, method, topology):
    options = {"data": hard_data(kind), "method": method, "topology": topology, "regularizer": "none", "jit": "on"}
    auto = solve(**options)
    grid = [solve(**options, step_size=auto.step_size * 1.1**k, rounds=auto.rounds_to_tol) for k in range(-12, 13)]
    best = min(run.rounds_to_tol for run in grid if run.rounds_to_tol)
    assert auto.rounds_to_tol <= max(1.25 * best, best + 1)
    assert auto.record["tuning"]["rounds"] > 0
    assert auto.record["seconds"]["tuning"] > 0


def test_a_step_that_diverges_later_is_halved(monkeypatch):
    monkeypatch.setattr(Search, "find", lambda self: Found(0.01, 10, {"seconds": 0, "candidates": 1, "rounds": 1}))
    result = solve(topology="complete", local_steps=1)
    assert [attempt["step_size"] for attempt in result.record["tuning"]["abandoned"]] == [0.01, 0.005]
    assert (result.status, result.step_size) == ("converged", 0.0025)
    assert result.history["round"].tolist() == list(range(result.record["rounds"] + 1))


def test_checkpoints_during_a_search_change_nothing(tmp_path):
    often = solve(topology="ring", out=tmp_path, checkpoint_every="1us", no_plot=True)
    assert (often.x == solve(topology="ring").x).all()


def test_long_vectors_race_in_heats(monkeypatch):
    together = solve(topology="star")
    monkeypatch.setattr("lugt_mpi.tuning.search.NUMBERS_AT_ONCE", 1000)
    assert solve(topology="star").rounds_to_tol <= 1.25 * together.rounds_to_tol


def test_a_start_that_is_already_the_solution():
    result = solve((np.eye(30), np.zeros(30)), agents=3)
    assert (result.status, result.rounds_to_tol) == ("converged", 0)


def test_a_tolerance_below_rounding_stalls_instead_of_running_on():
    result = solve(topology="complete", tol=1e-60)
    assert result.record["stalled"]
    assert result.record["rounds"] < 5000


def test_auto_does_not_leap_to_where_the_loss_is_flat():
    features = np.random.default_rng(0).standard_normal((200, 3))
    result = solve((features, features[:, 0] > 0), problem="logistic", agents=4, rounds=300)
    assert np.abs(result.x_mean[1:]).max() < 1  # out there, the regularizer no longer pulls these to 0


def test_leaving_a_plateau_is_not_divergence():
    class Well:
        x0 = (1e-6,)

        def __init__(self, agent, agents):
            self.value, self.gradient = lambda x: (x @ x - 1) ** 2 / 4, lambda x: (x @ x - 1) * x

    assert solve(problem=Well, agents=4, step_size=0.02, rounds=400).x_mean == pytest.approx([1])
