"""The search. scripts/check_steps.py compares it with a grid on many more cases."""

from pathlib import Path

import check_steps
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer

from lugt_mpi import resume, solve
from lugt_mpi.methods import tuned
from lugt_mpi.methods.lu_gt import ATCGT, Tracking
from lugt_mpi.report.progress import Pace, ProgressLine
from lugt_mpi.results.record import Tuning
from lugt_mpi.run import checkpoint, choice
from lugt_mpi.tuning import race
from lugt_mpi.tuning.task import Found

CASES = Path(__file__).parent / "cases"
HEAVY_BALL = Path(__file__).parent.parent / "examples/momentum_tracking.py"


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


def assert_near_the_best(data, within=1.15, **options):
    auto = solve(data, jit="on", **options)
    rounds, _ = check_steps.best_on_a_grid(data, {**options, "jit": "on"}, auto)
    assert auto.rounds_to_tol <= max(within * rounds, rounds + 1)
    return auto


@pytest.mark.parametrize(("method", "topology"), [("lu-gt", "ring"), ("lu-gt", "complete"), ("led", "grid")])
@pytest.mark.parametrize("kind", ["huge", "tiny", "ill-conditioned", "100-fold curvature"])
def test_auto_is_near_the_best_step_of_a_fine_grid(kind, method, topology):
    auto = assert_near_the_best(hard_data(kind), method=method, topology=topology, regularizer="none")
    assert auto.record["tuning"]["on_model"]
    assert auto.record["tuning"]["expected_rounds"] == pytest.approx(auto.rounds_to_tol, rel=0.2, abs=1)


@pytest.mark.parametrize("method", ["extra", "k-gt"])
def test_a_reduced_model_serves_sparse_rows_sorted_by_class(method):
    random = np.random.default_rng(0)
    features = sparse.csr_array((random.random((600, 150)) < random.uniform(0.01, 0.2, 150)).astype(float))
    labels = features @ random.standard_normal(150) + random.standard_normal(600) > 0
    options = {"problem": "logistic", "regularizer": "l2", "agents": 12, "partition": "sorted", "topology": "ring"}
    assert_near_the_best((features, labels), method=method, **options)


def test_the_cost_of_a_search_does_not_grow_with_the_rows():
    random = np.random.default_rng(0)
    features = random.standard_normal((200, 40))
    labels = features[:, 0] + random.standard_normal(200) > 0
    few, many = (
        solve(
            [(np.tile(features[i::4], (copies, 1)), np.tile(labels[i::4], copies)) for i in range(4)],
            problem="logistic",
        )
        for copies in (1, 10)
    )
    assert (few.step_size, few.record["tuning"]["rounds"]) == (many.step_size, many.record["tuning"]["rounds"])
    assert few.record["tuning"]["on_model"]


def test_a_relu_network_is_not_killed():
    result = solve(problem=f"{CASES}/objectives.py:Relu", agents=4, topology="ring", rounds=100)
    assert result.history["objective"][-1] <= 0.12
    assert not result.record["tuning"]["on_model"]


def test_agents_on_separable_rows_come_to_agree():
    result = solve(CASES / "swinging-step.svm", problem="logistic", rounds=30_000, record_every=10)
    assert result.history["consensus_error"][-1] < 1e-9
    assert result.history["objective"][-1] < 0.0905


@pytest.mark.parametrize(("problem", "classes"), [("logistic", 2), ("softmax", 4)])
def test_separable_rows_in_large_units_get_the_step_of_their_flat_solution(problem, classes):
    random = np.random.default_rng(3)
    centres, labels = 4 * np.eye(classes, 6) - 4 / classes, random.integers(classes, size=200)
    data = 100 * (centres[labels] + random.uniform(-1, 1, (200, 6))), labels
    options = {"problem": problem, "regularizer": "l2", "agents": 3, "rounds": 3000}
    found, by_hand = solve(data, **options), solve(data, step_size=1, **options)
    assert found.converged
    assert found.rounds_to_tol < 1.3 * by_hand.rounds_to_tol


def test_uncentred_columns_get_a_step_that_reaches_the_minimum():
    features, labels = load_breast_cancer(return_X_y=True)
    grades = 1 + np.round(9 * features[:, :9] / features[:, :9].max(axis=0))  # from 1 to 10, as in the older data set
    result = solve((grades, labels), problem="logistic", intercept=True, regularizer="l2", agents=9)
    assert result.converged
    assert result.history["objective_gap"][-1] < 1e-6


@pytest.mark.parametrize("rounds", [100, 600])
def test_with_minibatches_the_step_suits_the_budget(rounds):
    options = {"agents": 6, "samples": 100, "batch_size": 5, "rounds": rounds}

    def final_gap(result):
        return np.inf if result.status == "diverged" else result.history["objective_gap"][-rounds // 5 :].mean()

    auto = solve(**options)
    grid = [solve(**options, step_size=auto.step_size * 1.5**power) for power in (-4, -2, -1, 1, 2, 4)]
    assert final_gap(auto) <= 1.5 * min(map(final_gap, grid))
    assert auto.record["tuning"]["rounds"] < 1.2 * rounds


def test_without_a_reference_the_race_is_on_the_problem():
    result = solve(topology="star", reference="none")
    assert (result.converged, result.record["tuning"]["on_model"]) == (True, False)
    assert result.rounds_to_tol < 1.5 * solve(topology="star").rounds_to_tol


def test_a_declared_range_is_searched_with_the_step_or_without_it():
    from lugt_mpi.methods import find_method

    class Tuned(find_method(f"{HEAVY_BALL}:MomentumTracking")):
        beta = tuned(0, 0.95)

    options = {"data": hard_data("ill-conditioned"), "method": Tuned, "topology": "complete", "regularizer": "none"}
    both = solve(**options)
    given = [solve(**options, param={"beta": beta}) for beta in (0, 0.5, 0.7, 0.8, 0.9)]
    assert both.rounds_to_tol <= 1.15 * min(run.rounds_to_tol for run in given) < given[0].rounds_to_tol / 3
    assert given[1].record["parameters"] == {"beta": 0.5}
    alone = solve(**options, step_size=both.step_size)
    assert alone.step_size == both.step_size
    assert alone.rounds_to_tol <= 1.15 * both.rounds_to_tol


def with_a_found_step(monkeypatch, step):
    monkeypatch.setattr(choice, "search", lambda *_: Found({"step": step}, Tuning(1, 1, 0, 0.0)))


def test_a_step_that_diverges_is_cut_for_as_long_as_that_takes(monkeypatch):
    with_a_found_step(monkeypatch, 1000.0)
    result = solve(topology="complete", local_steps=1)
    steps = [attempt["step_size"] for attempt in result.record["tuning"]["abandoned"]]
    assert len(steps) > 20
    assert result.converged
    assert result.step_size < 2 / 500 < 1.1 * steps[-1]  # gradient descent's limit, as AᵀA ≈ 500 I
    assert result.history["round"].tolist() == list(range(result.record["rounds"] + 1))


@pytest.mark.parametrize("budget", [{}, {"rounds": 20_000}, {"rounds": 3000, "tol": 0}], ids=str)
def test_a_step_that_swings_is_cut(monkeypatch, budget):
    options = {"problem": "logistic", "regularizer": "l2", "agents": 4, "samples": 50, "reduction": "mean", **budget}
    given = solve(**options, step_size=20)
    assert (given.status, given.history["stationarity"][-1] > 1e-6) == ("max-rounds", True)
    with_a_found_step(monkeypatch, 20.0)
    assert solve(**options).history["stationarity"][-1] < 1e-12


def test_a_method_that_no_step_can_save_is_given_up(cli):
    class Uphill(ATCGT):
        def communicate(self, state, grad, mix):
            return Tracking(2 * state.x + 1, state.y, state.g)

    assert solve(method=Uphill, agents=3).status == "diverged"


def test_checkpoints_during_a_search_change_nothing(tmp_path, monkeypatch):
    during_a_race, save = [], checkpoint.save

    def counting(system, folder, notes, arrays):
        during_a_race.append(bool(notes.search.current and arrays))
        save(system, folder, notes, arrays)

    monkeypatch.setattr(checkpoint, "save", counting)
    often = solve(topology="star", out=tmp_path, checkpoint_every="1us", no_plot=True)
    assert sum(during_a_race) > 10
    assert (often.x == solve(topology="star").x).all()


def test_long_vectors_race_in_heats(monkeypatch):
    together, entered, begin = solve(topology="star"), [], race.Race.__init__

    def counting(self, track, rules, candidates, host):
        entered.append(len(candidates))
        begin(self, track, rules, candidates, host)

    monkeypatch.setattr(race.Race, "__init__", counting)
    monkeypatch.setattr("lugt_mpi.tuning.search.NUMBERS_AT_ONCE", 3 * 25 * 20)
    in_heats = solve(topology="star")
    assert (max(entered), sum(entered)) == (3, in_heats.record["tuning"]["candidates"])
    assert in_heats.rounds_to_tol <= 1.05 * together.rounds_to_tol


def test_the_cells_of_a_sweep_share_one_model(cli, monkeypatch):
    from lugt_mpi.tuning import study

    built, build = [], study.build_model
    monkeypatch.setattr(study, "build_model", lambda *given: built.append(1) or build(*given))
    cli("sweep", "--agents", 6, "--method", "lu-gt", "led", "--topology", "ring", "star", "--local-steps", 1, 3)
    assert len(built) == 1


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


def test_the_time_left_is_given_only_once_its_forecast_holds():
    def line_at_round_1000(rounds_left):
        line = ProgressLine(10**6, is_budget=False)
        for done in range(100, 1001, 100):
            line.measured(done, 1.0, 1e-3, rounds_left(done))
        return line.at(1000, 0.01)

    assert line_at_round_1000(lambda done: 3000 - done).endswith("about 20 s left")
    assert "left" not in line_at_round_1000(lambda done: 2 * done)  # as when the error falls ever more slowly
    assert "the limit of rounds comes first" in line_at_round_1000(lambda done: 5e6)


def test_the_pace_forgets_a_slow_beginning():
    pace = Pace(0)
    paces = [pace.at(done, 5 + done / 1000) for done in range(1, 101)]
    assert paces[-1] == pytest.approx(1e-3)


def test_a_model_of_many_variables_needs_no_square_of_them():
    class Long:
        dim = 200_000

        def __init__(self, agent, agents):
            self.value, self.gradient = lambda x: ((x - agent) ** 2).sum(), lambda x: 2 * (x - agent)

    result = solve(problem=Long, agents=2)
    assert (result.converged, result.record["tuning"]["on_model"]) == (True, True)


MANY = {"agents": 64, "topology": "torus", "samples": 200, "dim": 24, "jit": "on"}


@pytest.mark.parametrize("method", ["lu-gt", "led"])
def test_a_miniature_finds_about_the_step_that_all_the_agents_would(method, monkeypatch):
    monkeypatch.setattr("lugt_mpi.tuning.miniature.DEAR", 0)
    quick = solve(**MANY, method=method)
    monkeypatch.setattr("lugt_mpi.tuning.miniature.DEAR", np.inf)
    whole = solve(**MANY, method=method)
    assert [run.record["tuning"]["on_miniature"] for run in (quick, whole)] == [True, False]
    assert quick.rounds_to_tol <= 1.1 * whole.rounds_to_tol


@pytest.mark.parametrize(
    "options",
    [
        {"samples": 10},
        {"topology": "hypercube", "method": "diging"},
        {"topology": "star", "method": "led"},
        {"loss": 0.1},
        {"gossip": "exact"},
    ],
    ids=["unlike agents", "near instability", "slow leaves", "faults", "no W"],
)
def test_all_the_agents_race_where_a_few_cannot_stand_for_them(options, monkeypatch):
    monkeypatch.setattr("lugt_mpi.tuning.miniature.DEAR", 0)
    result = solve(**MANY | {"dim": 8} | options)
    assert (result.converged, result.record["tuning"]["on_miniature"]) == (True, False)


def test_a_search_resumes_on_and_after_a_miniature(here, stop_after, monkeypatch):
    monkeypatch.setattr("lugt_mpi.tuning.miniature.DEAR", 0)
    options = MANY | {"dim": 8, "topology": "hypercube", "method": "diging", "no_plot": True, "rounds": 200}
    whole = solve(**options)
    stop_after(60)
    parts = solve(**options, out="parts")
    while parts.status == "interrupted":
        stop_after(60)
        parts = resume("parts")
    assert (parts.x == whole.x).all()
    assert parts.record["tuning"]["candidates"] == whole.record["tuning"]["candidates"]


def test_the_reference_keeps_to_a_third_of_a_minibatch_runs_passes(monkeypatch):
    monkeypatch.setattr("lugt_mpi.tuning.reference.CHEAP_NUMBERS", 0)
    options = {"problem": "logistic", "agents": 4, "dim": 120, "batch_size": 50, "step_size": 1e-4}
    assert solve(**options, epochs=10).record["reference"]["finding"] == "too dear"
    assert solve(**options, epochs=330).record["reference"]["gradients"] <= 110


@pytest.mark.parametrize(
    "weak", [np.s_[:12], np.s_[::5], np.s_[:12, :, 0]], ids=["a region", "scattered", "one feature"]
)
def test_a_miniature_does_not_hide_agents_with_little_curvature(weak, monkeypatch):
    monkeypatch.setattr("lugt_mpi.tuning.miniature.DEAR", 0)
    monkeypatch.setattr("lugt_mpi.tuning.miniature.VERY_DEAR", 0)
    random = np.random.default_rng(0)
    features = random.standard_normal((60, 200, 4))
    options = {"topology": "ring", "method": "nids", "rounds": 50}

    def on_miniature():
        return solve([(rows, rows.sum(axis=1) + 1) for rows in features], **options).record["tuning"]["on_miniature"]

    assert on_miniature()
    features[weak] *= 0.1
    assert not on_miniature()
