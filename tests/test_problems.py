import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from lugt_mpi import InputError, solve
from lugt_mpi.problems.batches import Minibatches
from lugt_mpi.problems.formulas import LOSSES, REGULARIZERS
from lugt_mpi.problems.linear import LinearModel
from lugt_mpi.problems.objective import Objective

RIDGE = {"regularizer": "l2", "rho": 0.05, "agents": 6, "topology": "ring", "tol": 1e-18}


def model_of(loss, counts, as_sparse=False):
    random, rows = np.random.default_rng(1), sum(counts)
    features = random.standard_normal((rows, 3)) * (random.random((rows, 3)) < 0.7)
    targets = np.eye(4)[random.integers(4, size=rows)] if loss == "softmax" else random.choice([-1.0, 1], (rows, 1))
    return LinearModel(
        LOSSES[loss], sparse.csr_array(features) if as_sparse else features, targets, np.array(counts), 0.7
    )


@given(
    st.sampled_from(list(LOSSES)),
    st.sampled_from(list(REGULARIZERS)),
    st.lists(st.integers(0, 9), min_size=1, max_size=4),
    st.booleans(),
)
def test_gradients_are_the_slopes_of_the_values(loss, regularizer, counts, as_sparse):
    model = model_of(loss, counts, as_sparse)
    objective = Objective(model, REGULARIZERS[regularizer], 0.3, np.zeros(model.dim))
    x, nudges = np.random.default_rng(2).standard_normal(model.dim), 1e-6 * np.eye(model.dim)
    slopes = (objective.total(x + nudges)[0] - objective.total(x - nudges)[0]) / 2e-6
    assert_allclose(objective.total(x[None])[1][0], slopes, atol=1e-6)
    assert_allclose(objective.gradient(np.tile(x, (len(counts), 2, 1))).sum(axis=0)[1], slopes, atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("loss", "z", "b", "value", "slope"),
    [
        ("logistic", [1e6], [1], 0, [0]),
        ("logistic", [1e6], [-1], 1e6, [1]),
        ("logistic", [-701], [1], 701, [-1]),
        ("logistic", [-40], [1], 40, [-1]),
        ("logistic", [40], [1], np.exp(-40), [-np.exp(-40)]),
        ("softmax", [1e6, -1e6], [0, 1], 2e6, [1, -1]),
    ],
)
def test_large_margins_are_safe(loss, z, b, value, slope):
    z, b = np.array([z], float), np.array([b], float)
    values, slopes = LOSSES[loss].value_and_slope(z, b)
    assert_allclose(values, [value], rtol=1e-14)
    assert_allclose([slopes, LOSSES[loss].slope(z, b)], [[slope]] * 2, atol=1e-300)


@pytest.mark.parametrize("partition", ["iid", "sorted", "dirichlet:0.05"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_logistic_regression_matches_scikit_learn(partition, form):
    features, labels = load_breast_cancer(return_X_y=True)
    features, labels = StandardScaler().fit_transform(features[:, :8]), np.array(["benign", "malign"])[labels]
    expected = LogisticRegression(alpha=0.05 * len(labels), fit_intercept=False, tol=1e-12, solver="newton-cholesky")
    result = solve((form(features), labels), problem="logistic", partition=partition, **RIDGE)
    assert_allclose(result.x_mean, expected.fit(features, labels).coef_[0], atol=1e-7)
    assert result.record["problem"]["classes"] == ["benign", "malign"]


def test_softmax_with_standardizing_an_intercept_and_held_out_rows_matches_scikit_learn():
    features, labels = load_iris(return_X_y=True)
    train, test = (features[::2], labels[::2]), (features[1::2], labels[1::2])
    result = solve(
        train, problem="softmax", partition="sorted", standardize=True, intercept=True, test_data=test, **RIDGE
    )

    def prepared(rows):
        return np.column_stack([StandardScaler().fit(train[0]).transform(rows), np.ones(len(rows))])

    expected = LogisticRegression(alpha=0.05 * 75, fit_intercept=False, tol=1e-12, solver="newton-cg")
    expected.fit(prepared(train[0]), train[1])
    assert_allclose(result.x_mean.reshape(3, 5), expected.coef_, atol=1e-6)
    assert result.history["test_accuracy"][-1] == pytest.approx(expected.score(prepared(test[0]), test[1]))
    assert result.history["test_loss"][-1] == pytest.approx(
        log_loss(test[1], expected.predict_proba(prepared(test[0])))
    )


@pytest.mark.parametrize("shape", [(90, 5), (12, 40)], ids=["through AᵀA", "through A"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_ridge_regression_matches_scikit_learn(shape, form):
    random = np.random.default_rng(0)
    features, targets = 2 + random.standard_normal(shape), random.standard_normal(shape[0])
    scaled = StandardScaler(with_mean=form is np.array).fit_transform(features)
    expected = Ridge(alpha=0.05 * shape[0], fit_intercept=False).fit(scaled, targets).coef_
    result = solve((form(features), targets), standardize=True, method="exact-diffusion", **RIDGE)
    assert_allclose(result.x_mean, expected, atol=1e-6)


def test_a_test_fraction_is_held_out():
    problem = solve("sklearn:iris", problem="softmax", test_fraction=0.2, rounds=1).record["problem"]
    assert (problem["rows"], problem["test_rows"]) == (120, 30)


@pytest.mark.parametrize("as_sparse", [False, True])
def test_the_batches_of_one_shuffle_average_to_the_full_gradient(as_sparse):
    model = model_of("logistic", [12, 6, 2, 0], as_sparse)
    batches, x = Minibatches(model, 3, range(4), 0), np.random.default_rng(0).standard_normal((4, 1, 3))
    draws = [batches.gradient(x, draw) for draw in range(72)]
    assert_allclose(np.mean(draws[68:], axis=0), model.gradient(x), atol=1e-13)
    assert not np.allclose(draws[0][:2], model.gradient(x)[:2])
    assert_allclose(Minibatches(model, 3, range(4), 0).gradient(x, 70), draws[70], rtol=0)


def test_the_monitor_uses_full_gradients_beside_minibatches():
    options = {"agents": 4, "samples": 50, "step_size": 1e-3, "rounds": 30}
    full, noisy = solve(**options), solve(**options, batch_size=5)
    assert noisy.history["mean_gradient"][0] == pytest.approx(full.history["stationarity"][0])
    assert noisy.history["objective"][-1] == pytest.approx(full.history["objective"][-1], rel=0.1)
    assert not np.allclose(noisy.x, full.x, atol=1e-6)
    assert solve(agents=4, samples=50, batch_size=5, epochs="unlimited").record["stalled"]


class Bowl:
    x0 = (5.0, 5.0)

    def __init__(self, agent, agents):
        self.centre = np.array([agent, -1.0])

    def value(self, x):
        return 1.5 * np.sum((x - self.centre) ** 2)

    def gradient(self, x):
        return 3 * (x - self.centre)


def test_an_objective_of_ones_own():
    result = solve(problem=Bowl, agents=5, tol=1e-20)
    assert_allclose(result.x_mean, [2, -1], atol=1e-8)
    assert result.record["problem"]["smoothness"] == pytest.approx(3)
    assert result.history["mean_norm"][0] == 50


def test_an_objectives_annotations_need_not_be_defined():
    def bowl(agent: OnlyForTypeCheckers, agents):  # noqa: F821
        return Bowl(agent, agents)

    assert_allclose(solve(problem=bowl, agents=5, tol=1e-20).x_mean, [2, -1], atol=1e-8)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [(lambda g: 1.02 * g, "agent 3.*does not match"), (lambda g: 0 * g, "does not match"), (lambda g: g[:1], "shape")],
)
def test_a_wrong_gradient_on_one_agent_is_caught(wrong, message):
    class Wrong(Bowl):
        def gradient(self, x):
            return wrong(super().gradient(x)) if self.centre[0] == 3 else super().gradient(x)

    with pytest.raises(InputError, match=message):
        solve(problem=Wrong, agents=5)


def test_the_example_network_learns_digits():
    path = Path(__file__).parent.parent / "examples/digits_network.py"
    result = solve(problem=f"{path}:Network", agents=4, rounds=60)
    assert runpy.run_path(str(path))["Network"](0, 1).accuracy(result.x_mean) > 0.95


@given(st.sampled_from(list(LOSSES)), st.lists(st.integers(0, 9), min_size=1, max_size=4), st.booleans())
def test_hessians_are_the_slopes_of_the_gradients(loss, counts, as_sparse):
    model = model_of(loss, counts, as_sparse)
    x, units = np.random.default_rng(2).standard_normal(model.dim), np.tile(np.eye(model.dim), (len(counts), 1, 1))
    slopes = (model.gradient(x + 1e-6 * units) - model.gradient(x - 1e-6 * units)) / 2e-6
    assert_allclose(model.hessian_times(x, units), slopes, atol=1e-6)
    assert_allclose(model.hessian_diagonal(x), np.diag(slopes.sum(axis=0)), atol=1e-6)


@pytest.mark.parametrize("regularizer", REGULARIZERS.values(), ids=REGULARIZERS)
def test_regularizers_bend_as_their_slopes_say(regularizer):
    x = np.linspace(-3, 3, 13)
    slopes = (regularizer.slope(x + 1e-6, 1.0) - regularizer.slope(x - 1e-6, 1.0)) / 2e-6
    assert_allclose(regularizer.bend(x), slopes, atol=1e-7)


def network(dtype=float, dropout=0.0):
    """One hidden layer of ReLUs, half of them on their kink at the start."""

    class Network:
        x0 = np.r_[np.tile([0, 0.3], 20), np.full(8, 0.1)]

        def __init__(self, agent, agents):
            self.random = np.random.default_rng(agent)
            self.rows = self.random.standard_normal((50, 5)).astype(dtype)

        def both(self, x):
            first, second = x[:40].reshape(5, 8).astype(dtype), x[40:].astype(dtype)
            kept = ((self.rows @ first > 0) & (self.random.random((50, 8)) >= dropout)).astype(dtype)
            hidden = self.rows @ first * kept
            errors = (hidden @ second - np.abs(self.rows[:, 0])) / 50
            return 25 * errors @ errors, np.r_[
                (self.rows.T @ (np.outer(errors, second) * kept)).ravel(), errors @ hidden
            ]

        def value(self, x):
            return self.both(x)[0]

        def gradient(self, x):
            return self.both(x)[1]

    return Network


@pytest.mark.parametrize("kind", [{}, {"dtype": np.float32}, {"dropout": 0.2}], ids=str)
def test_kinks_float32_and_dropout_are_no_wrong_gradients(kind):
    result = solve(problem=network(**kind), agents=4, rounds=150)
    assert result.history["objective"][-1] < result.history["objective"][0] * 0.6
    facts = result.record["problem"]
    assert (facts["noisy"], facts["single_precision"]) == ("dropout" in kind, "dtype" in kind)


def test_float32_gradients_converge_as_far_as_they_can():
    class Single(Bowl):
        def gradient(self, x):
            return super().gradient(x.astype(np.float32)).astype(np.float32)

    result = solve(problem=Single, agents=5)
    assert (result.status, result.record["tol"]) == ("converged", 1e-10)
    assert_allclose(result.x_mean, [2, -1], rtol=1e-4)


def test_a_step_that_leaves_the_objectives_domain_is_cut():
    class Barrier:
        x0 = (30.0,)

        def __init__(self, agent, agents):
            self.value = lambda x: np.sqrt(1 + x[0] ** 2) * (1 + agent) - np.log(x[0])
            self.gradient = lambda x: x / np.sqrt(1 + x**2) * (1 + agent) - np.exp(-np.log(x))

    (x,) = solve(problem=Barrier, agents=3).x_mean
    assert 2 * x / np.sqrt(1 + x**2) == pytest.approx(1 / x, rel=1e-4)


class OnRows:
    """Least squares on the rows that it is given."""

    def __init__(self, agent, agents, features, targets):
        self.features, self.targets, self.dim = features, targets, features.shape[1]

    def value(self, x):
        return np.sum((self.features @ x - self.targets) ** 2) / 2

    def gradient(self, x):
        return self.features.T @ (self.features @ x - self.targets)

    def batch_gradient(self, x, size, random):
        rows = random.integers(len(self.targets), size=size)
        return OnRows(0, 1, self.features[rows], self.targets[rows]).gradient(x) * len(self.targets) / size

    def metrics(self, x):
        errors = self.features @ x - self.targets
        return {"bias": errors.mean(), "accuracy": np.mean(np.abs(errors) < 0.5)}


def test_an_own_objective_takes_rows_and_reports_metrics(tmp_path):
    features, labels = load_iris(return_X_y=True)
    features, words = features[:, 1:3], np.array(["a", "b", "c"])[labels]
    options = {"agents": 5, "partition": "dirichlet:0.5", "test_data": (features[1::2], words[1::2]), "no_plot": True}
    for _ in range(2):  # its columns do not make the history another's
        result = solve((features[::2], words[::2]), problem=OnRows, out=tmp_path, overwrite=True, **options)
    assert_allclose(result.x_mean, np.linalg.lstsq(features[::2], labels[::2])[0], atol=1e-4)
    train, test = np.reshape(features @ result.x_mean - labels, (-1, 2)).T
    expected = {
        "metric_bias": train.mean(),
        "metric_accuracy": np.mean(np.abs(train) < 0.5),
        "test_loss": test @ test / 2,
        "metric_test_bias": test.mean(),
        "test_accuracy": np.mean(np.abs(test) < 0.5),
    }
    assert {name: result.history[name][-1] for name in expected} == pytest.approx(expected)


def test_epochs_need_an_own_objectives_rows():
    assert solve("sklearn:iris", problem=OnRows, agents=3, batch_size=5, epochs=4).record["rounds"] == 8

    class Batched(Bowl):
        def batch_gradient(self, x, size, random):
            return self.gradient(x)

    with pytest.raises(InputError, match="needs to know the rows"):
        solve(problem=Batched, batch_size=5, epochs=4)


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        (lambda self, x: 0.5, "a dictionary"),
        (lambda self, x: {"a,b": 1}, "cannot name"),
        (lambda self, x: {"all": x}, "one number"),
        (lambda self, x: {f"a{self.centre[0]:.0f}": 1}, "differ in their names"),
    ],
)
def test_metrics_that_make_no_columns_are_refused(metrics, message):
    with pytest.raises(InputError, match=message):
        solve(problem=type("Measured", (Bowl,), {"metrics": metrics}), agents=2)


def test_an_own_objective_and_data_must_suit_each_other():
    with pytest.raises(InputError, match=r"takes \(agent, agents, A, b\)"):
        solve("sklearn:iris", problem=Bowl)
    with pytest.raises(InputError, match="--data is not given"):
        solve(problem=OnRows)


def test_a_model_without_pytorch_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="its 'torch' extra"):
        solve(model="network.py:make")
