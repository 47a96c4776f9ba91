import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_problems import Bowl

from lugt_mpi import InputError, load, resume, solve

SMALL = ["--agents", 4, "--dim", 3, "--no-plot"]
LASSO = {"agents": 4, "dim": 3, "l1": 100, "constraint": "nonnegative"}
UNSCALED = {"data": "sklearn:iris", "problem": "softmax", "regularizer": "l2", "agents": 3, "precondition": "diagonal"}


def test_a_run_goes_on_from_a_folder_a_file_or_an_array(cli):
    cli(*SMALL, "--rounds", 3, "--out", "first")
    first = load("first")
    np.save("start.npy", first.x_mean[:, None])
    for place, x0 in enumerate(["first", "first/solution.npz", "start.npy"]):
        cli(*SMALL, "--x0", x0, "--out", place)
        assert load(str(place)).history["objective"][0] == pytest.approx(first.history["objective"][-1], rel=1e-12)
    assert_array_equal(solve(agents=4, dim=3, x0=list(first.x_mean)).x, load("0").x)


@pytest.mark.parametrize("options", [{"agents": 4, "dim": 3}, UNSCALED, {"problem": Bowl, "agents": 3}, LASSO], ids=str)
def test_a_warm_start_ends_where_a_cold_one_does(options):
    cold = solve(**options)
    assert solve(x0=cold.x_mean, **options).rounds_to_tol == 0
    near, far = (solve(x0=cold.x_mean + off * np.cos(np.arange(len(cold.x_mean))), **options) for off in (1e-4, 3))
    assert 0 < near.rounds_to_tol <= cold.rounds_to_tol
    for warm in (near, far):
        assert warm.converged
        assert_allclose(warm.x_mean, cold.x_mean, atol=1e-3)


def test_a_warm_start_chooses_among_minimisers_and_may_be_the_only_start_in_the_domain():
    class Wells:
        dim = 1

        def __init__(self, agent, agents):
            self.value, self.gradient = lambda x: x @ x / 2 - np.log(x @ x) / 2, lambda x: x - 1 / x

    for side in (-1, 1):
        result = solve(problem=Wells, agents=2, x0=[3 * side])
        assert (result.converged, result.x_mean[0]) == (True, pytest.approx(side, abs=1e-5))


def test_a_warm_run_resumes_unless_its_start_has_changed(here, stop_after):
    np.save("start.npy", [1.0, 2, 3])
    options = {"agents": 4, "dim": 3, "x0": "start.npy", "step_size": 1e-4, "rounds": 30}
    whole = solve(**options)
    stop_after(9)
    assert solve(out="run", no_plot=True, **options).status == "interrupted"
    np.save("start.npy", [1.0, 2, 4])
    with pytest.raises(InputError, match="the start changed"):
        resume("run")
    np.save("start.npy", [1.0, 2, 3])
    assert_array_equal(resume("run").x, whole.x)


def test_a_run_does_not_replace_the_one_that_it_starts_from(cli):
    cli(*SMALL, "--rounds", 3, "--out", "run")
    assert "which --x0 reads" in cli(*SMALL, "--x0", "run", "--out", "run", "--overwrite", code=2)


@pytest.mark.parametrize(
    ("x0", "message"),
    [
        (np.ones(4), "4 numbers, but this problem has 3"),
        (np.ones((4, 3)), "one flat vector"),
        ([1, np.nan, 2], "not finite"),
        ([1e200] * 3, "not finite at the starting point"),
        (["a", "b", "c"], "real numbers"),
        ([[1, 2], [3]], "not valid"),
        ("nowhere", "does not exist"),
        (".", "no solution.npz"),
        (__file__, "numpy.save"),
    ],
)
def test_a_start_that_cannot_be_used_is_refused(here, x0, message):
    with pytest.raises(InputError, match=message):
        solve(agents=4, dim=3, x0=x0)
