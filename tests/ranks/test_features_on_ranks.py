"""Run by test_launches.py, on five ranks: the features that serve any method, and the peers' iterates."""

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose
from reference import next_case, random_data
from test_on_five_ranks import comm, same_as_alone  # noqa: F401

from lugt_mpi import solve

pytestmark = pytest.mark.mpi(min_size=5)


@pytest.mark.parametrize(
    ("case", "method", "names"),
    [
        ("admm", "admm", {"penalty": "rho", "relaxation": "q"}),
        ("lt-admm", "lt-admm", {"penalty": "rho", "beta": "beta"}),
        ("momentum-tracking", "momentum-tracking", {"momentum": "b"}),
        ("quasi-global-momentum", "quasi-global-momentum", {"momentum": "b"}),
        ("prox-nids", "nids", {}),
    ],
)
def test_iterates_match_the_peers(case, method, names):
    options, given, x = next_case(case)
    options |= {"step_size": given.get("a"), "local_steps": given.get("T"), "l1": given.get("l1")}
    result = solve(**options, method=method, param={ours: given[theirs] for ours, theirs in names.items()})
    assert result.record["ranks"] == 5
    assert_allclose(result.x, x, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"compress": "stochastic:3"},
        {"compress": "quantize:5", "batch_size": 2, "jit": "on"},
        {"compress": "quantize:4", "agents": 7, "data": None, "step_size": 1e-4, "jit": "on"},
        {"compress": "top-k:2", "method": "diging"},
        {"compress": "random-k:2", "method": "led"},
        {"compress": "stochastic:6", "method": "lt-admm"},
        {"compress": "quantize:12", "method": "newton", "gossip": "exact", "rounds": 2},
        {"batch_size": 2, "variance_reduction": "svrg"},
        {"loss": 0.3, "absent": 0.2},
        {"loss": 0.3, "jit": "on"},
        {"loss": 0.3, "method": "admm"},
        {"loss": 0.3, "on_loss": "stale", "method": "k-gt"},
        {"loss": 0.1, "step_size": "auto"},
        {"l1": 0.3, "constraint": "ball:1"},
        {"l1": 0.3, "step_size": "auto", "method": "extra"},
    ],
    ids=str,
)
def test_a_feature_gives_the_same_on_any_layout(comm, options):  # noqa: F811
    options = {"data": random_data(5), "topology": "ring", "step_size": 0.02, "rounds": 12} | options
    spread, alone = same_as_alone(comm, **options)
    assert_allclose(spread.x_mean, alone.x_mean, atol=1e-11)
    assert [spread.record[name] for name in ("passes", "faults")] == [
        alone.record[name] for name in ("passes", "faults")
    ]


def test_the_encoded_bytes_are_what_crosses_mpi():
    record = solve(topology="ring", compress="quantize:4", rounds=3, step_size=1e-5, comm=MPI.COMM_WORLD).record
    assert record["bytes_sent"] == record["agent_bytes"] == 6 * 10 * (10 + 4)
    assert np.isfinite(record["error"])
