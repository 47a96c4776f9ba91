import networkx as nx
import numpy as np
import pytest
from check_kills import outcome
from numpy.testing import assert_allclose
from reference import least_squares_solution, random_data

import lugt_mpi
from lugt_mpi import InputError, solve
from lugt_mpi.methods.dgd import DGD

DATA = random_data(4, rows=20)
SVRG = {"topology": "ring", "regularizer": "none", "batch_size": 2, "variance_reduction": "svrg"}


@pytest.mark.parametrize("method", ["lu-gt", "led", "diging", "lt-admm"])
def test_minibatches_reach_the_tolerance(method):
    result = solve(DATA, method=method, rounds=400, **SVRG)
    assert result.converged
    assert_allclose(result.x_mean, least_squares_solution(DATA), atol=1e-5)
    plain = solve(DATA, method=method, step_size=result.step_size, rounds=400, **SVRG | {"variance_reduction": None})
    assert plain.record["error"] > 1e-5


def test_each_estimate_is_the_anchors_gradient_corrected_by_one_batch():
    """With one row in a batch, the row that was drawn can be told from the estimate."""
    rows, targets = DATA[0]
    calls = []

    class Watched(DGD):
        def communicate(self, state, grad, mix):
            g = grad(state.x)
            calls.append((state.x[0, 0], g[0, 0]))
            return state._replace(x=state.x - self.step * g)

    options = {**SVRG, "batch_size": 1, "topology": nx.path_graph(1), "step_size": 1e-3, "rounds": 600, "tol": 0}
    result = solve(DATA[:1], method=Watched, **options)
    refreshes = 0
    for x, estimate in calls[-600:]:
        if np.allclose(estimate, full := rows.T @ (rows @ x - targets) / 20, rtol=0, atol=1e-14):
            anchor, at_anchor, refreshes = x, full, refreshes + 1
        else:
            of_each_row = rows * (rows @ (x - anchor))[:, None] + at_anchor
            assert np.abs(of_each_row - estimate).max(axis=1).min() < 1e-13
    assert 15 < refreshes < 45
    assert result.record["passes"] == pytest.approx(refreshes + (600 - refreshes) * 2 / 20)


def test_a_run_resumes_bit_for_bit(here, stop_after):
    options = {**SVRG, "step_size": 0.01, "rounds": 12, "no_plot": True, "compress": "quantize:4"}
    solve(DATA, out="whole", **options)
    stop_after(6)
    assert solve(DATA, out="parts", **options).status == "interrupted"
    lugt_mpi.resume("parts", data=DATA)
    assert outcome(here / "parts") == outcome(here / "whole")


def test_it_needs_minibatches():
    with pytest.raises(InputError, match="without --batch-size"):
        solve(variance_reduction="svrg")
