"""Converged means solved. The right answers come from NumPy, SciPy and scikit-learn."""

import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from launching import read_result
from numpy.testing import assert_allclose
from reference import least_squares_solution, objective_of, random_data
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression

from lugt_mpi import load, solve

CASES = Path(__file__).parent / "cases"
QUIETLY = ("--no-plot", "--out", "run")


def table(name):
    cells = np.loadtxt(CASES / name, delimiter=",", skiprows=1)
    return cells[:, :-1], cells[:, -1]


def own(name):
    return "--agents", 4, "--problem", f"{CASES}/objectives.py:{name}", *QUIETLY


@pytest.mark.parametrize("name", ["population.csv", "id-column.csv"])
def test_one_huge_column_hides_no_other_weight(cli, name):
    printed = cli("--data", CASES / name, *QUIETLY)
    first = load("run")
    assert_allclose(first.x[:, 1:], np.tile([3, -2], (25, 1)), rtol=0.005)
    assert (first.status, first.record["precondition"]) == ("converged", "diagonal")

    cli("--data", CASES / name, *QUIETLY, "--overwrite", *shlex.split(re.search("to repeat: (.*)", printed)[1]))
    assert load("run").record["tuning"] is None
    assert (load("run").x == first.x).all()


@pytest.mark.parametrize("reference", ["auto", "none"])
def test_with_a_given_step_the_scales_stay_and_the_run_says_that_they_are_the_cause(cli, reference):
    printed = cli("--data", CASES / "population.csv", "--step-size", 1e-17, "--reference", reference, *QUIETLY, code=4)
    result = read_result("run")
    assert (result["status"], result["precondition"], result["cause"]) == ("max-rounds", "none", "scales")
    assert result["error"] < 1e-12  # which once passed for convergence
    assert result["rounds_to_tol"] is None
    assert "--precondition diagonal" in printed


def test_a_timestamp_beside_two_features():
    cells = np.loadtxt(CASES / "timestamp.csv", delimiter=",", skiprows=1, dtype=str)
    features, labels = cells[:, :-1].astype(float), np.where(cells[:, -1] == "yes", 1, -1)
    assert_allclose(
        solve(CASES / "timestamp.csv", problem="logistic", regularizer="l2").x_mean,
        newton(features, labels, "logistic", 0.01),
        rtol=0.005,
    )
    held_out = solve(CASES / "timestamp.csv", problem="logistic", regularizer="l2", test_fraction=0.2)
    assert held_out.converged
    assert held_out.history["test_accuracy"][-1] > 0.9


def test_an_offset_in_the_labels():
    features, targets = table("offset.csv")
    prepared = np.column_stack([(features - features.mean(axis=0)) / features.std(axis=0), np.ones(len(targets))])
    expected = np.linalg.lstsq(prepared, targets)[0]
    result = solve(CASES / "offset.csv", intercept=True, standardize=True, regularizer="none")
    assert result.converged
    assert_allclose(result.x, np.tile(expected, (25, 1)), rtol=0.005)
    exact = np.mean((prepared @ result.x_mean - targets) ** 2) / 2
    assert result.history["objective"][-1] == pytest.approx(exact, abs=1e-7)  # where f(0) is 5e13


def test_what_once_stalled_falsely():
    result = solve(CASES / "false-stall.npz")
    assert (result.status, result.history["objective"][-1]) == ("converged", pytest.approx(0.023, abs=5e-4))


@pytest.mark.parametrize("options", [{}, {"reference": "none"}, {"step_size": 0.01}], ids=str)
def test_a_start_at_the_optimum_has_converged(options):
    result = solve(CASES / "start-at-optimum.npz", **options)
    assert (result.status, result.rounds_to_tol) == ("converged", 0)


def test_wine_is_solved_in_about_the_rounds_that_were_forecast():
    result = solve("sklearn:wine", problem="softmax", agents=4, topology="complete")
    features, labels = load_wine(return_X_y=True)
    scale = np.tile(np.sqrt((features**2).mean(axis=0)), 3)

    def objective(scaled):
        x = scaled / scale
        scores = features @ x.reshape(3, -1).T
        loss = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(labels)), labels]
        return loss.mean() + 0.01 * np.sum(x**2 / (1 + x**2))

    assert result.converged
    assert minimize(objective, result.x_mean * scale).fun == pytest.approx(result.history["objective"][-1], rel=1e-5)
    assert 0.5 < result.record["tuning"]["expected_rounds"] / result.rounds_to_tol < 2


def test_a_run_that_cannot_finish_says_so_at_the_start_and_its_cure_works(cli):
    data = "--data", "sklearn:breast_cancer", "--problem", "logistic", "--rho", 1e-3, "--regularizer", "l2"
    printed = cli(*data, "--rounds", 2000, "--local-steps", 1, *QUIETLY)
    assert re.search(r"Expect +about [\d,]{9,} rounds, but the run stops after 2,000", printed)
    assert "Converged" in cli(*data, "--no-plot", *re.search(r"add (--standardize --intercept)", printed)[1].split())


@pytest.mark.parametrize("name", ["Rosenbrock", "Quartic"])
def test_a_steep_start_is_not_taken_for_the_solution(cli, name):
    cli(*own(name), "--rounds", 1000)
    result = read_result("run")
    assert (result["status"], result["rounds_to_tol"]) == ("max-rounds", None)
    assert result["weight_error"] > 1
    assert result["tuning"]["expected_rounds"] > 100_000


def test_a_maximum_is_no_solution(cli):
    assert "the start is stationary, but it is no minimum" in cli(*own("Hilltop"), code=4)
    assert read_result("run")["status"] == "max-rounds"


def test_an_objective_may_change_its_argument(cli):
    for name in ("Bowl", "ChangesItsArgument"):
        assert "Converged in 18 rounds" in cli(*own(name), "--overwrite")
        assert read_result("run")["problem"]["smoothness"] == pytest.approx(1)


@pytest.mark.parametrize("step", ["auto", 0.1])
@pytest.mark.parametrize(
    ("name", "returned"), [("ScalarLater", "the number 0.0"), ("NanLater", "NaN"), ("NoValue", "None")]
)
def test_what_an_objective_must_not_return_is_named(cli, name, returned, step):
    printed = cli(*own(name), "--step-size", step, code=2)
    assert re.search(rf"error: agent \d: (value|gradient)\(x\) returned {returned} at x =", printed)
    assert "starting again" not in printed


def newton(features, targets, problem, rho):
    """On columns of unit size."""
    scale = np.sqrt((features**2).mean(axis=0) + rho)
    scaled, ridge, z = features / scale, np.diag(rho / scale**2), np.zeros(len(scale))
    for _ in range(50):
        chance = expit(-targets * (scaled @ z))
        slope, bend = (-targets * chance, chance * (1 - chance)) if problem == "logistic" else (scaled @ z - targets, 1)
        z -= np.linalg.solve(
            (scaled.T * bend) @ scaled / len(scaled) + ridge, scaled.T @ slope / len(scaled) + ridge @ z
        )
    return z / scale


def from_afar(features, targets, problem, rho, start):
    """The same problem as a user's own objective, which can start anywhere."""

    class Far:
        x0 = start

        def __init__(self, agent, agents):
            self.rows, self.targets = features[agent::agents], targets[agent::agents]

        def value(self, x):
            scores = self.rows @ x
            losses = (
                np.logaddexp(0, -self.targets * scores) if problem == "logistic" else (scores - self.targets) ** 2 / 2
            )
            return losses.mean() + rho * (x @ x) / 2

        def gradient(self, x):
            scores = self.rows @ x
            slopes = -self.targets * expit(-self.targets * scores) if problem == "logistic" else scores - self.targets
            return self.rows.T @ slopes / len(slopes) + rho * x

    return Far


def drawn(seed):
    random = np.random.default_rng(seed)
    problem, far = ["least-squares", "logistic"][seed % 2], seed % 3 == 0
    dim, rho = random.integers(2, 9), random.choice([0, 1e-3]) if problem == "least-squares" else 1e-3
    units, truth = 10 ** random.uniform(-8, 9, dim), random.standard_normal(dim) * (random.random(dim) < 0.8)
    plain = random.standard_normal((240, dim))
    features, targets = plain * units, plain @ truth + random.standard_normal(240)
    if problem == "logistic":
        targets = np.sign(targets)
    elif random.random() < 0.6:
        features, targets = np.column_stack([features, np.ones(240)]), targets + 10 ** random.uniform(2, 8)
    expected, units = newton(features, targets, problem, rho), np.sqrt((features**2).mean(axis=0))
    options = {"agents": 4, "topology": "ring", "method": random.choice(["lu-gt", "led", "k-gt"])}
    if far:
        distance = 10 ** random.uniform(1, 2 if problem == "logistic" else 7)
        start = distance * random.standard_normal(len(units)) / np.sqrt(units**2 + rho)
        return solve(problem=from_afar(features, targets, problem, rho, start), **options), expected, units
    return solve((features, targets), problem=problem, regularizer="l2", rho=rho, **options), expected, units


def test_converged_means_every_weight_is_right_whatever_the_units_offset_or_start():
    converged = 0
    for seed in range(60):
        result, expected, units = drawn(seed)
        if result.converged:
            converged += 1
            sizes = np.maximum(np.abs(expected * units), np.median(np.abs(expected * units)))
            assert (np.abs(result.x - expected) * units <= 0.01 * sizes).all(), seed
    assert converged >= 57


def test_the_history_has_the_gap_and_the_distance():
    data = random_data(5)
    result, best = solve(data, regularizer="none", reduction="sum", tol=1e-24), least_squares_solution(data)
    history, value = result.history, objective_of(data)
    assert result.record["reference"]["objective"] == pytest.approx(value(best), rel=1e-12)
    assert (history["objective_gap"][0], history["distance"][0]) == pytest.approx(
        (value(0 * best) - value(best), best @ best)
    )
    error = result.x_mean - best
    far_below_rounding = np.mean([np.sum((rows @ error) ** 2) / 2 for rows, _ in data])
    assert history["objective_gap"][-1] == pytest.approx(far_below_rounding, rel=0.1, abs=0)

    without = solve(data, regularizer="none", reduction="sum", tol=1e-24, step_size=result.step_size, reference="none")
    assert "objective_gap" not in without.history
    assert (without.status, without.rounds_to_tol) == ("converged", result.rounds_to_tol)
    assert without.record["gradients_to_tol"] == result.record["gradients_to_tol"]


def test_the_reference_of_a_large_sparse_problem_matches_scikit_learn():
    from scipy import sparse

    random = np.random.default_rng(0)
    features = sparse.csr_matrix(random.random((600, 1500)) < 0.02, dtype=float)
    labels = features @ random.standard_normal(1500) > 0
    result = solve((features, labels), problem="logistic", regularizer="l2", agents=4, step_size=1, rounds=1)
    best = (
        LogisticRegression(alpha=6, fit_intercept=False, tol=1e-12, solver="newton-cg").fit(features, labels).coef_[0]
    )
    assert result.history["distance"][0] == pytest.approx(best @ best, rel=1e-6)
    assert 0 < result.record["reference"]["gradients"] < 500


def test_separable_rows_have_no_solution_and_the_run_says_so(cli, here):
    features = np.random.default_rng(0).standard_normal((60, 3))
    np.savez("rows.npz", A=features, b=features[:, 0] > 0)
    options = "--data", "rows.npz", "--problem", "logistic", "--agents", 4, "--tol", 1e-5
    printed = cli(*options, "--regularizer", "none", *QUIETLY, code=4)
    assert "none to compare with" in printed
    assert "Add --regularizer l2" in printed
    assert "distance" not in load("run").history
    assert "Converged" in cli(*options, "--regularizer", "l2", "--no-plot")


def test_any_of_many_minimisers_counts():
    features = np.random.default_rng(0).standard_normal((80, 3)) * [1, 1, 30]
    repeated = np.column_stack([features, 3 * features[:, 0]])
    result = solve((repeated, features @ [1, 2, 0.1]), regularizer="none", agents=4, step_size=2e-4)
    assert result.converged
    assert_allclose(repeated @ result.x_mean, features @ [1, 2, 0.1], atol=0.02)

    class Wells:
        x0 = (1.4,)

        def __init__(self, agent, agents):
            self.value, self.gradient = lambda x: np.cos(3 * x[0]) + x[0] / 9, lambda x: 1 / 9 - 3 * np.sin(3 * x)

    for step, well in ((0.01, 1), (0.02, 1)):
        result = solve(problem=Wells, agents=3, step_size=step)
        assert result.converged
        assert result.x_mean == pytest.approx([well * (np.pi - np.arcsin(1 / 27)) / 3], rel=1e-4)


def test_a_noisy_run_that_dips_below_the_tolerance_has_not_reached_it():
    options = {"agents": 4, "samples": 50, "batch_size": 40, "step_size": 1e-3, "rounds": 300}
    plain = solve(**options, tol=0).history
    errors = np.maximum(
        plain["stationarity"] / plain["stationarity"][0], plain["consensus_error"] / plain["mean_norm"].clip(1)
    )
    result = solve(**options, tol=1.01 * errors.min())
    assert (result.status, result.rounds_to_tol, result.record["cause"]) == ("max-rounds", None, "noise")


def test_exit_4_is_only_for_a_run_that_should_have_converged(cli):
    assert "loosen --tol" in cli("--topology", "complete", "--tol", 1e-60, "--no-plot", code=4)
    cli("--topology", "complete", "--tol", 1e-60, "--rounds", 500, "--no-plot")
    cli("--method", "dgd", "--no-plot")


@pytest.mark.parametrize(
    "options",
    [
        ("--topology", "grid"),
        ("--topology", "ring", "--method", "led"),
        ("--topology", "star", "--method", "extra"),
        ("--topology", "ring", "--data", "sklearn:diabetes", "--regularizer", "l2", "--rho", 1e-5),
        ("--topology", "grid", "--data", "sklearn:iris", "--problem", "softmax", "--regularizer", "l2"),
    ],
    ids=str,
)
def test_the_hint_about_gossip_is_given_only_where_it_helps(cli, options):
    hinted = "--gossip chebyshev" in cli(*options, *QUIETLY)
    cli(*options, "--gossip", "chebyshev", "--no-plot", "--out", "deep")
    gain = read_result("run")["exchanges_to_tol"] / read_result("deep")["exchanges_to_tol"]
    assert gain > 1.2 if hinted else gain < 5


@pytest.mark.parametrize(
    ("value", "gradient"),
    [
        (lambda x: (x.prod() - 1) ** 2, lambda x: 2 * (x.prod() - 1) * x[[1, 0, 0]] * x[[2, 2, 1]]),
        (lambda x: x[0] ** 3 + x[0] ** 4 + x[1:] @ x[1:], lambda x: np.r_[3 * x[0] ** 2 + 4 * x[0] ** 3, 2 * x[1:]]),
    ],
    ids=["three layers at 0", "an inflection"],
)
def test_a_saddle_with_no_curvature_is_no_solution(value, gradient):
    result = solve(problem=lambda *_: SimpleNamespace(dim=3, value=value, gradient=gradient), agents=3)
    assert (result.status, result.record["cause"]) == ("max-rounds", "saddle")


@pytest.mark.parametrize("span", [1, 60, 1000])
def test_timestamps_beyond_the_arithmetic_have_no_reference_and_the_cure_works(span):
    plain = np.random.default_rng(5).standard_normal((120, 2))
    data = np.column_stack([1.7e9 + span * plain[:, 0], plain[:, 1]]), plain @ [3, 1] + 5
    options = {"intercept": True, "regularizer": "none", "agents": 4}
    result = solve(data, **options, rounds=3000).record
    assert (result["status"], result["reference"]["finding"], result["cause"]) == ("max-rounds", "unknown", "offsets")
    assert solve(data, **options, standardize=True).history["objective"][-1] < 1e-9


def test_neither_the_graph_nor_an_offset_is_blamed_without_reason():
    features = np.random.default_rng(0).standard_normal((100, 4))
    separable = solve((features, features[:, 0] > 0), problem="logistic", agents=4, rho=1e-3, rounds=300).record
    assert separable["cause"] in ("flat", "rounds")

    steep = SimpleNamespace(x0=[30.0], value=lambda x: np.exp(x[0]) - x[0], gradient=lambda x: np.exp(x) - 1)
    assert solve(problem=lambda *_: steep, agents=4, rounds=300).record["cause"] == "steep start"


def test_a_short_run_soon_gives_up_a_reference_that_is_hard_to_find():
    reference = solve(dim=300, samples=10, step_size=1e-6, rounds=20, tol=0).record["reference"]
    assert reference["finding"] == "unknown"
    assert 900 < reference["gradients"] <= 1000


def test_a_short_run_on_long_vectors_pays_for_no_reference():
    from scipy import sparse

    data = sparse.eye_array(4, 1_000_000, format="csr"), np.arange(4.0)
    reference = solve(data, agents=2, step_size=0.1, rounds=1).record["reference"]
    assert (reference["finding"], reference["gradients"]) == ("too dear", 0)
