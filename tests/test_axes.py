"""What a sweep makes of the values that it is given."""

import csv
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from launching import flags, read_result

from lugt_mpi import load, solve
from lugt_mpi.cli.parser import parse
from lugt_mpi.config import LAUNCH_OPTIONS, Config, flag_of
from lugt_mpi.experiments.axes import accepts, products_of
from lugt_mpi.experiments.option_files import read_options

OPTIONS = {"agents": 4, "samples": 20, "dim": 3, "step_size": 1e-3, "rounds": 3, "jit": "off"}
SMALL = flags(**OPTIONS)
OWN_METHOD = f"{Path(__file__).parent.parent / 'examples/momentum_tracking.py'}:MomentumTracking"
SAMPLES = (True, False, "2", "3", "0.25", "0.5")


def axes_of(words):
    (axes,), _ = products_of(parse(["sweep", *words])[1])
    return axes


def rows(folder, *columns):
    with Path(folder, "runs.csv").open() as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


@pytest.mark.parametrize("name", [each.name for each in fields(Config) if each.name not in (*LAUNCH_OPTIONS, "param")])
def test_every_option_takes_several_values(name):
    values = [value for value in SAMPLES if accepts(name, value) and (type(value) is bool) == accepts(name, True)]
    words = [str(value) for value in values[:2] or [getattr(Config, name) or "none"] * 2]
    assert len(axes_of([flag_of(name), *words])[name]) == 2


@pytest.mark.parametrize(
    ("words", "values"),
    [
        ("--rho 0.1,0.2 0.3 --rho 0.4", ["0.1", "0.2", "0.3", "0.4"]),
        ("--batch-size none,8", [None, "8"]),
        ("--regularizer none,l2", ["none", "l2"]),
        ("--standardize", [True]),
        ("--standardize true,False", [True, False]),
        ("--ignore-columns a,b", [["a,b"]]),
        ("--ignore-columns a,b none", [["a,b"], None]),
        ("--name a,b", ["a,b"]),
        ("--label-column none", ["none"]),
        ("--data sklearn:iris,sklearn:wine none", ["sklearn:iris", "sklearn:wine", None]),
        ("--data a,0.csv", ["a,0.csv"]),
        ("--data a,{agent}.csv", ["a,{agent}.csv"]),
        ("--param beta=0.1,none --param beta=0.3", [0.1, None, 0.3]),
    ],
)
def test_commas_and_none(here, words, values):
    Path("a,0.csv").touch()
    assert list(axes_of(words.split()).values()) == [values]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sweep --timeout 1 2", "cannot vary --timeout"),
        ("sweep --rho 0.1 none", "--rho must be"),
        ("sweep --rounds 10,000", "one number or several"),
        ("sweep --rho 0,01", "one number or several"),
        ("sweep --standardize maybe", "true or false"),
        ("sweep --param beta=1,2", "no method of this sweep has a parameter 'beta'"),
        ("sweep --param 1,2", "NAME=VALUE"),
        ("sweep --eta 1 2", "together"),
        ("sweep --ranks-per-run 2", "mpirun -n 2"),
        ("sweep --ranks-per-run 0", "whole number"),
        ("--rho 1 2", "use `sweep`"),
        ("--lr 1", "did you mean --step-size?"),
        ("--local_steps 1", "did you mean --local-steps?"),
        ("--ranks-per-run 1", "is for `sweep`"),
        ("paper --rho 1", "is for `run`, `sweep`"),
        ("sweep --foo", "`python -m lugt_mpi sweep --help` lists"),
    ],
)
def test_a_mistake_names_its_cure(cli, here, words, message):
    (line,) = cli(*words.split(), code=2).splitlines()
    assert message in line
    assert not list(here.iterdir())


def test_each_cell_is_the_run_with_its_options(cli):
    cli("sweep", *SMALL, "--rho", "0.1,1", "--batch-size", "none", 5, "--intercept", "true,false", "--out", "s")
    table = rows("s", "rho", "batch_size", "intercept", "cell", "objective")
    assert len({row[:3] for row in table}) == 8
    for rho, batch, intercept, cell, objective in table:
        alone = solve(**OPTIONS, rho=rho, batch_size=batch or None, intercept=intercept == "True")
        np.testing.assert_array_equal(load(f"s/cells/{cell}").x, alone.x)
        assert float(objective) == alone.history["objective"][-1]


def test_a_method_without_the_parameter_runs_once(cli):
    cli("sweep", *SMALL, "--method", "extra", OWN_METHOD, "--param", "beta=0.1,0.2", "--out", "s")
    table = rows("s", "beta", "cell")
    assert [beta for beta, _ in table] == ["", "0.1", "0.2"]
    assert [read_result(f"s/cells/{cell}")["parameters"].get("beta") for _, cell in table] == [None, 0.1, 0.2]
    assert cli("resume", "s").count("(kept)") == 3


def test_options_that_clash_in_some_cells_are_noted_there(cli):
    cli("sweep", *SMALL, "--every-iteration", "true,false", "--record-every", 1, 2, "--out", "s")
    refused = [row for row in rows("s", "every_iteration", "record_every", "status") if row[2] != "max-rounds"]
    assert refused == [("True", "2", "not run")]


def test_named_settings_are_no_product(cli):
    Path("s.toml").write_text("""
        agents = 4
        rounds = 3
        step-size = 1e-5
        seeds = [0, 1]
        [settings."=ours"]
        local-steps = [2, 3]
        [settings.theirs]
        method = "led"
        eta = 0.5
        alpha = 1e-6
    """)
    cli("sweep", "--config", "s.toml", "--seed", 7, "--out", "s")
    assert rows("s", "name", "method", "local_steps", "step") == [
        ("'=ours", "lu-gt", "2", "1e-05"),
        ("'=ours", "lu-gt", "3", "1e-05"),
        ("theirs", "led", "5", "5e-07"),
    ]
    assert "their own --method" in cli("sweep", "--config", "s.toml", "--method", "k-gt", code=2)
    assert "only a sweep" in cli("--config", "s.toml", code=2)
    for text, message in (("[[settings]]\nout = 'x'", "cannot vary --out"), ("settings = 3", "must be tables")):
        Path("bad.toml").write_text(text)
        assert message in cli("sweep", "--config", "bad.toml", code=2)


def test_a_list_of_columns_is_one_value():
    for given, count in ((["a", "b"], 1), ([["a", "b"], ["a"]], 2)):
        assert len(products_of({"ignore_columns": given})[0][0]["ignore_columns"]) == count


def test_paths_are_found_from_here_and_else_beside_the_file(here):
    Path("there").mkdir()
    for name in ("here.csv", "there/here.csv", "there/ring", "there/g.txt", "there/m.py", "there/part0.csv"):
        Path(name).touch()
    Path("there/s.toml").write_text("""
        data = ["here.csv", "part{agent}.csv", "missing.csv"]
        topology = ["ring", "star+g.txt"]
        name = "g.txt"
        out = "g.txt"
        settings.a.method = "m.py:M"
    """)
    assert read_options("there/s.toml") == {
        "data": ["here.csv", "there/part{agent}.csv", "missing.csv"],
        "topology": ["ring", "star+there/g.txt"],
        "name": "g.txt",
        "out": "g.txt",
        "settings": [{"name": "a", "method": "there/m.py:M"}],
    }


def test_the_same_cells_in_another_order_are_the_same_sweep(cli, here):
    cli("sweep", *SMALL, "--rho", 1, 2, "--seed", 0, 1, "--shard", "0/2")
    assert "(kept)" not in cli("sweep", "--seed", 1, 0, "--rho", 2, 1, *SMALL, "--shard", "1/2")
    (folder,) = (here / "runs").iterdir()
    assert rows(folder, "status") == [("max-rounds",)] * 4


def test_the_table_has_the_runs_of_earlier_sweeps_too(cli):
    cli("sweep", *SMALL, "--rho", 1, "--out", "s")
    cli("sweep", *SMALL, "--rho", 2, 3, "--shard", "0/2", "--out", "s")
    assert rows("s", "rho", "status") == [("2.0", "max-rounds"), ("3.0", "pending"), ("1.0", "max-rounds")]


def test_a_table_that_the_user_added_to_is_not_replaced(cli):
    cli("sweep", *SMALL, "--out", "s")
    table = Path("s/runs.csv")
    table.write_text(mine := "notes," + table.read_text())
    assert "runs.csv" in cli("sweep", *SMALL, "--seed", 1, "--out", "s", code=2)
    assert table.read_text() == mine
