"""Budgets, sampling and schedules."""

import numpy as np
import pytest
from launching import flags
from numpy.testing import assert_allclose, assert_array_equal
from reference import least_squares_solution, random_data

from lugt_mpi import InputError, resume, solve
from lugt_mpi.methods import METHODS
from lugt_mpi.problems.batches import Sampler

SMALL = {"agents": 4, "samples": 50, "dim": 3, "step_size": 1e-3}
FACTORS = {
    "sqrt": 1 / np.sqrt([1, 2, 3, 4]),
    "inverse": [1, 1 / 2, 1 / 3, 1 / 4],
    "cosine": [1, (2 + 2**0.5) / 4, 1 / 2, (2 - 2**0.5) / 4],
    "steps:3,1": [1, 0.1, 0.1, 0.01],
}


@pytest.mark.parametrize("schedule", FACTORS)
def test_a_schedule_scales_the_step_of_each_round(schedule):
    ((features, targets),) = data = random_data(1)
    x = np.zeros(features.shape[1])
    for factor in np.repeat(FACTORS[schedule], 3):
        x -= 0.01 * factor * features.T @ (features @ x - targets)
    options = {"method": "local-dgd", "local_steps": 3, "regularizer": "none", "reduction": "sum"}
    assert_allclose(solve(data, step_size=0.01, rounds=4, schedule=schedule, **options).x_mean, x, rtol=1e-12)


@pytest.mark.parametrize("method", sorted({name for name, method in METHODS.items() if not method.biased} - {"admm"}))
def test_a_change_of_step_leaves_every_exact_method_exact(method):
    data, options = random_data(4), {"regularizer": "none", "topology": "complete", "tol": 1e-14}
    result = solve(data, method=method, step_size=0.1, schedule="steps:3", rounds=20_000, **options)
    assert result.converged
    assert_allclose(result.x_mean, least_squares_solution(data), atol=1e-5)


def test_the_search_runs_with_the_schedule():
    options = {"agents": 4, "samples": 50, "dim": 3, "batch_size": 2, "rounds": 64}
    falling, constant = solve(schedule="inverse", **options), solve(**options)
    assert falling.step_size > 2 * constant.step_size
    best = solve(agents=4, samples=50, dim=3).history["objective"][-1]
    assert falling.history["objective"][-1] - best < 1e-2 * (falling.history["objective"][0] - best)


def test_a_scheduled_run_with_replacement_resumes_bit_for_bit(tmp_path, stop_after):
    options = SMALL | {"batch_size": 5, "epochs": 10, "schedule": "cosine", "sampling": "with-replacement"}
    whole = solve(**options)
    stop_after(9)
    assert solve(out=tmp_path, no_plot=True, **options).status == "interrupted"
    assert_array_equal(resume(tmp_path).x, whole.x)


def test_a_budget_in_epochs():
    result = solve(batch_size=5, epochs=3, local_steps=2, method="local-dgd", **SMALL)
    assert (result.record["rounds"], result.history["passes"][-1]) == (15, pytest.approx(3))
    assert solve(epochs=7, local_steps=2, **SMALL).record["rounds"] == 4
    reduced = solve(batch_size=5, epochs=300, variance_reduction="svrg", tol=0, **SMALL)
    assert reduced.history["passes"][-1] == pytest.approx(300, rel=0.1)


def test_a_minibatch_run_with_no_budget_gets_one_and_says_so(cli):
    printed = cli(*flags(batch_size=5, no_plot=True, **SMALL))
    assert "1,000 rounds, or 500 epochs, as neither --rounds nor --epochs is given" in printed
    assert "Ran its budget of 1,000 rounds" in printed


def test_dear_records_are_taken_at_their_own_pace():
    options = {"agents": 2, "samples": 4000, "dim": 100, "step_size": 1e-6, "batch_size": 4, "rounds": 200}
    paced, dense = solve(**options), solve(record_every=1, **options)
    assert_array_equal(paced.history["round"], np.arange(0, 201, 20))
    assert_allclose(paced.history["objective"], dense.history["objective"][::20])


def test_more_agents_speed_a_noisy_run_up_in_proportion():
    def floor(agents):
        options = {"problem": "logistic", "regularizer": "l2", "rho": 1, "standardize": True, "topology": "complete"}
        options["sampling"] = "with-replacement"
        result = solve("sklearn:breast_cancer", agents=agents, batch_size=1, step_size=0.01, rounds=600, **options)
        return result.history["objective_gap"][result.history["round"] > 150].mean()

    assert floor(1) / floor(8) == pytest.approx(8, rel=0.4)


def test_sampling_with_replacement_is_uniform_and_repeats_rows():
    def batches(replaces, agents=range(2), counts=(8, 4)):
        sampler = Sampler(np.array(counts), 3, agents, 0, replaces)
        return np.array([sampler.rows(draw) for draw in range(2000)])

    with_, without = batches(True), batches(False)
    assert_allclose(np.bincount(with_.ravel()) / 2000, [3 / 8] * 8 + [3 / 4] * 4, atol=0.05)
    assert np.mean([len(set(batch[:3])) < 3 for batch in with_]) == pytest.approx(1 - 7 * 6 / 64, abs=0.03)
    assert {len(set(shuffle)) for shuffle in without[:, :3].reshape(-1, 6)} == {6}
    assert_array_equal(batches(True, range(1, 2), [4]), with_[:, 3:] - 8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 2, "rounds": 5}, "do not go together"),
        ({"epochs": 0}, "a positive number"),
        ({"schedule": "steps:"}, "steps:R,R"),
        ({"schedule": "steps:3,0"}, "steps:R,R"),
        ({"schedule": "cosine", "epochs": "unlimited"}, "when the run ends"),
        ({"schedule": "sqrt", "jit": "on"}, "runs in NumPy"),
        ({"schedule": "sqrt", "method": "admm"}, "no step for --schedule"),
        ({"sampling": "with-replacement"}, "without --batch-size"),
        ({"monitor_rows": 5}, "without --model"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        solve(**SMALL, **options)


@pytest.mark.parametrize("more", [(), ("--asynchronous", "--clock", "simulated", "--gradient-time", "1ms")])
def test_a_noisy_run_that_spends_its_budget_has_not_failed(cli, more):
    printed = cli("--agents", 4, "--batch-size", 50, "--epochs", 5, "--step-size", 1e-5, "--no-plot", *more)
    assert "Ran its budget of 10 rounds" in printed
    assert ("svrg" in printed) == (not more)


def test_batches_of_all_the_rows_have_no_floor():
    record = solve(agents=4, samples=20, dim=3, batch_size=20, rounds=3).record
    assert (record["cause"], record["tuning"]["on_model"]) == ("rounds", True)
