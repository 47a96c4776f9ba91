import csv

import numpy as np
import pytest
import reference
from launching import read_result

from lugt_mpi import InputError, solve
from lugt_mpi.tuning.theory import theorem_steps

# Rounds to 1e-16 at Table I's steps, from an independent dense program over eight draws of the data.
EXPECTED = {"grid": (388, 398), "ring": (1839, 1911), "star": (915, 931)}
WITH_SEED_0 = [7, 4, 6, 6, 6, 393, 391, 391, 390, 390, 1847, 1851, 1854, 1855, 1856, 923, 922, 922, 922, 922]
ON_THE_COMPLETE_GRAPH = {"1": 7, "2": 4, "5": 6, "10": 6, "50": 6}


@pytest.mark.slow
def test_paper_reproduces_table_1_and_auto_keeps_up_with_it(cli, here):
    printed = cli("paper", "--out", "paper")
    rows = list(csv.DictReader((here / "paper/table1.csv").read_text().splitlines()))
    assert [int(row["rounds"]) for row in rows] == WITH_SEED_0
    for row in rows:
        published, found = int(row["rounds"]), int(row["rounds with it"])
        if row["graph"] == "complete":
            assert abs(published - ON_THE_COMPLETE_GRAPH[row["T_o"]]) <= 1
            assert found <= published + 1
        else:
            assert 0.9 * EXPECTED[row["graph"]][0] <= published <= 1.1 * EXPECTED[row["graph"]][1]
            assert found <= 1.15 * published
    assert "not monotone" in printed
    assert printed.count("gain nothing") == 3
    assert (here / "paper/figure1.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(("graph", "plain", "rival"), [("grid", 790, 99), ("ring", 3760, 209), ("star", 1850, 220)])
def test_exact_gossip_saves_most_exchanges(graph, plain, rival):
    def exchanges(**options):
        return solve(topology=graph, gossip="exact", tol=1e-16, **options).record["exchanges_to_tol"]

    assert exchanges(local_steps=2) <= plain / 6
    assert exchanges(method="exact-diffusion") <= (0.6 if graph == "grid" else 0.5) * rival


def test_theorem_steps_by_hand():
    # λ = 1/4, T_o = 1, L = 2: η → 1/2, θ = 9/16, and the second bound on α is the least.
    eta, alpha = theorem_steps(0.25, 2, 1)
    assert eta < 0.5
    assert (eta, alpha) == pytest.approx((0.5, (15 / 64 * 1 / 4 * 7 / 16 / 8) ** 0.5), rel=2e-3)


@pytest.mark.parametrize("local_steps", [1, 4])
@pytest.mark.parametrize("graph", ["ring", "star", "random-regular:5"])
def test_inequality_6_holds_at_the_theorems_steps(graph, local_steps):
    data = reference.random_data(8)
    options = {"topology": graph, "local_steps": local_steps, "reduction": "sum", "rho": 0.5}
    result = solve(data, step_size="theory", every_iteration=True, rounds=1500, tol=0, **options)
    history, alpha, rate = result.history, result.record["alpha"], result.record["mixing_rate"]
    assert history["iteration"].tolist() == list(range(1500 * local_steps + 1))

    k = history["iteration"][1:]
    left = np.cumsum(history["stationarity"] + history["mean_gradient"])[:-1] / k
    start = reference.gradients_of(data)(np.zeros((8, 4)))
    zeta, smoothness = np.sum((start - start.mean(axis=0)) ** 2), max(np.linalg.norm(a, 2) ** 2 for a, _ in data) + 1
    second_term = 4 * alpha**2 * smoothness**2 * local_steps * zeta / (8 * k * ((1 - rate) / 2) ** 2)
    descent = history["objective"][0] - np.minimum.accumulate(history["objective"])[1:]  # at most f(x⁰) − f*
    right = 8 * descent / (result.step_size * k) + second_term
    assert (left <= right).all()
    np.testing.assert_allclose([history["bound_left"][1:], history["bound_right"][1:]], [left, right], rtol=1e-9)


def test_the_theorem_allows_no_step_on_the_complete_graph(cli):
    assert "allows no step" in cli("inspect", "--topology", "complete")
    with pytest.raises(InputError, match="allows no step"):
        solve(topology="complete", step_size="theory")


def test_inspect_prints_the_steps_that_theory_uses(cli, here):
    printed = cli("inspect", "--topology", "ring")
    assert not (here / "runs").exists()
    cli("--topology", "ring", "--step-size", "theory", "--rounds", 1, "--out", "run", "--no-plot")
    assert f"a step of {read_result('run')['step_size']:.6g}" in printed
    assert f"{(1 + 2 * np.cos(2 * np.pi * 12 / 25)) / 3:.8g}" in printed
