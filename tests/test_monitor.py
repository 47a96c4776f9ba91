"""The history against its definition, where the monitor takes a short cut."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from lugt_mpi import load, resume, solve
from lugt_mpi.results.history import HistoryFile

AGENTS, ROWS = 4, 6
FEATURES = np.random.default_rng(0).standard_normal((AGENTS, ROWS, 20))  # too wide for AᵀA to be used
TARGETS = np.linspace(-1, 2, AGENTS * ROWS).reshape(AGENTS, ROWS)
RUN = {"agents": AGENTS, "topology": "ring", "step_size": 0.02, "tol": 0, "reference": "none", "regularizer": "none"}
ON_ROWS = {"data": (FEATURES.reshape(-1, 20), TARGETS.ravel()), "partition": "sorted", **RUN}


@pytest.mark.parametrize("jit", ["off", "on"])
@pytest.mark.parametrize("method", ["exact-diffusion", "extra", "led", "scaffnew", "quasi-global-momentum", "apapc"])
def test_the_mean_gradient_is_that_at_the_agents_own_points(method, jit):
    options = ON_ROWS | {"method": method, "jit": jit, "param": {"tau": 0.3} if method == "apapc" else None}
    history = solve(**options, rounds=12).history
    for rounds in (1, 2, 4, 7, 12):
        residuals = np.einsum("irj,ij->ir", FEATURES, solve(**options, rounds=rounds).x) - TARGETS
        mean = np.einsum("ir,irj->j", residuals, FEATURES) / (AGENTS * ROWS)
        assert_allclose(history["mean_gradient"][rounds], mean @ mean, rtol=1e-12)


@pytest.mark.parametrize("jit", ["off", "on"])
def test_borrowed_gradients_resume_bit_for_bit(here, stop_after, jit):
    options = ON_ROWS | {"method": "exact-diffusion", "jit": jit, "rounds": 40, "no_plot": True}
    whole = solve(**options).history["mean_gradient"]
    stop_after(15)
    assert solve(**options, out="parts").status == "interrupted"
    resume("parts", data=options["data"])
    assert_array_equal(load("parts").history["mean_gradient"], whole)


def test_a_gradient_that_the_method_takes_is_not_taken_again():
    calls = []

    class Counted:
        dim = 2

        def __init__(self, agent, agents):
            self.centre = agent

        def value(self, x):
            return ((x - self.centre) ** 2).sum() / 2

        def gradient(self, x):
            calls.append(1)
            return x - self.centre

    solve(problem=Counted, method="dgd", rounds=300, precondition="none", **RUN)
    assert 2 <= len(calls) / (300 * AGENTS) < 2.3  # the method's, and the one at the mean


@given(st.lists(st.tuples(st.integers(0, 2**53), st.floats(allow_infinity=False), st.floats(0, 1)), min_size=1))
def test_the_history_keeps_counts_whole_and_every_digit(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("history") / "history.csv"
    counts, any_numbers, shares = map(np.array, zip(*rows, strict=True))
    history = HistoryFile(path, 0, None)
    columns = {"round": counts, "objective": any_numbers, "test_accuracy": shares, "bytes": counts}
    history.append(columns | {"exchanges": np.full(len(rows), 10**17)})
    history.close()
    read = list(csv.DictReader(path.read_text().splitlines()))
    assert [(row["round"], row["bytes"], row["seconds"]) for row in read] == [(str(n), str(n), "nan") for n in counts]
    assert [float(row["exchanges"]) for row in read] == [10**17] * len(rows)
    assert_array_equal([float(row["objective"]) for row in read], any_numbers)
    assert_array_equal([float(row["test_accuracy"]) for row in read], shares)
