"""Each sweep file in examples/, from another folder and at a small size, and then its report."""

from pathlib import Path

import pytest

from lugt_mpi import load

EXAMPLES = Path(__file__).parent.parent / "examples"
pytestmark = pytest.mark.slow


@pytest.fixture
def table_of(cli, here):
    def run(example, *smaller):
        cli("sweep", "--config", EXAMPLES / f"{example}.toml", "--seed", 0, "--jit", "off", *smaller, "--out", "s")
        cli("report", "s")
        assert "<img" in (page := (here / "s/report/report.html").read_text()) or "<svg" in page
        return load("s").table()

    return run


def test_methods_against_local_steps(table_of):
    table = table_of("local_steps", "--method", "lu-gt,led", "--local-steps", "1,5", "--agents", 4, "--tol", 1e-4)
    rounds = table.pivot(index="method", columns="local_steps", values="rounds_to_tol")
    assert (rounds[5] < rounds[1]).tolist() == [True, True]


def test_the_effect_of_heterogeneity(table_of):
    table = table_of("heterogeneity", "--method", "local-dgd", "--partition", "iid,sorted", "--rounds", 10)
    objective = table.set_index("partition").objective
    assert objective["iid"] < objective["sorted"]
    assert (table.test_accuracy > 0.7).all()


def test_compression_against_bytes(table_of):
    table = table_of("compression", "--compress", "none,float16", "--agents", 4, "--tol", 1e-4).set_index("compress")
    assert table.bytes_to_tol["float16"] < table.bytes_to_tol["none"] / 2


def test_time_on_a_backbone_with_a_slow_agent(table_of):
    seconds = table_of("backbone", "--tol", 1e-3).pivot(index="name", columns="slow", values="seconds_to_tol")
    assert seconds.shape == (3, 2)
    even, slowed = seconds.pop("none"), seconds.iloc[:, 0]
    assert (even <= slowed).all()
    assert slowed["LED, ten steps"] > 2 * even["LED, ten steps"]  # 25 ms of steps a round, not 5 and the links' 4
