import csv
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from launching import PRODUCT, launch, read_result

from lugt_mpi import load, solve
from lugt_mpi.base import values
from lugt_mpi.graphs import families
from lugt_mpi.methods import METHODS

OF_OTHER_PROGRAMS = {"--allow-run-as-root", "--mpi", "--overlap", "--shm-size"}
QUICK = ("--topology", "complete", "--no-plot")


def test_the_default_command_writes_every_file(cli, here):
    printed = cli()
    assert "no communication was measured" in printed
    assert "--gossip chebyshev" in printed
    (folder,) = (here / "runs").iterdir()
    names = {"result.json", "history.csv", "ranks.csv", "solution.npz", "graph.npz", "convergence.png"}
    assert {path.name for path in folder.iterdir()} == names

    result, history = read_result(folder), list(csv.DictReader((folder / "history.csv").read_text().splitlines()))
    assert (result["status"], result["agents"], result["ranks"]) == ("converged", 25, 1)
    assert result["agent_bytes"] == result["exchanges"] * 80 * 20 * 8  # the grid's arcs, m and a float's size
    assert (result["iterations"], result["exchanges"]) == (5 * result["rounds"], 2 * result["rounds"])
    assert result["final"] == {name: float(value) for name, value in history[-1].items()}
    assert [int(row["round"]) for row in history] == list(range(result["rounds"] + 1))
    met = [
        float(row["stationarity"]) <= 1e-12 * float(history[0]["stationarity"])
        and float(row["consensus_error"]) <= 1e-12 * max(1, float(row["mean_norm"]))
        for row in history
    ]
    assert result["rounds_to_tol"] == met.index(True)
    with np.load(folder / "solution.npz") as solution:
        np.testing.assert_allclose(solution["x_mean"], solution["x"].mean(axis=0))


def test_one_process_needs_no_mpi_and_importing_starts_nothing(here):
    (here / "mpi4py.py").write_text("raise RuntimeError('MPI was loaded')")
    assert "Converged" in launch([*PRODUCT, *QUICK]).stdout
    launch([sys.executable, "-c", "import sys, lugt_mpi; assert 'numpy' not in sys.modules"])


def test_a_result_is_never_overwritten_unasked(cli, here):
    cli(*QUICK, "--out", "run")
    before = (here / "run/result.json").read_bytes()
    assert "--overwrite" in cli(*QUICK, "--out", "run", code=2)
    cli(*QUICK, "--out", "run", "--overwrite", "--data", "missing.csv", code=2)
    assert (here / "run/result.json").read_bytes() == before
    cli(*QUICK, "--out", "run", "--overwrite", "--seed", 1)
    assert read_result("run")["config"]["seed"] == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("step", [0.01, 1e300])
def test_divergence_keeps_the_history_and_suggests_a_step_that_works(cli, here, step):
    printed = cli("--step-size", step, "--out", "run", code=3)
    json.loads((here / "run/result.json").read_text(), parse_constant=pytest.fail)
    assert load("run").status == "diverged"
    assert len(load("run").history["round"]) > 1
    assert "Converged" in cli("--step-size", re.search(r"Try --step-size ([^,]+),", printed)[1], "--no-plot")


def test_running_out_of_rounds_and_stalling_are_said_plainly(cli):
    assert "was not met" in cli("--rounds", 3, "--no-plot")
    printed = cli("--method", "dgd", "--no-plot")
    assert "Stalled" in printed
    assert "biased" in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--local-step 3", "did you mean --local-steps"),
        ("--local-steps 0", "whole number"),
        ("--step-size nan", "auto, theory or a positive number"),
        ("--step-size 0.1 --eta 1 --alpha 1", "do not go together"),
        ("--eta 1", "together"),
        ("--method sgd", "unknown method"),
        ("--method extra --local-steps 3", "no local steps"),
        ("--method scaffold", "--gossip exact"),
        ("--topology blob", "unknown topology"),
        ("--topology grid:3x3", "ROWSxCOLUMNS"),
        ("--topology erdos-renyi:0.001", "disconnected"),
        ("--problem nowhere.py:f", "cannot load"),
        ("--latency soon", "duration"),
        ("--partition sorted", "--partition"),
        ("--samples 1e13", "memory"),
        ("--dim 1e12", "memory"),
        ("--agents 1e9", "memory"),
        ("--agents 1e6 --topology complete", "memory"),
        ("--out /dev/null/run", "cannot write"),
        ("--config missing.toml", "cannot read"),
        ("frobnicate", "unknown command"),
        ("resume nowhere", "no checkpoint"),
        ("report nowhere", "no result.json"),
        ("sweep --shard 2/2", "--shard"),
        ("sweep --topology ring blob", "unknown topology"),
        ("advise", "mpirun"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, here, words, message):
    (line,) = cli(*words.split(), code=2).splitlines()
    assert message in line
    assert not [path for path in here.rglob("*") if path.is_file()]


def test_options_from_toml_and_from_a_result(cli, here):
    (here / "run.toml").write_bytes(b'\xef\xbb\xbftopology = "star"\r\nlocal-steps = 2\r\nrounds = 9\r\nno_plot = true')
    cli("--config", "run.toml", "--rounds", 7, "--out", "first")
    assert [read_result("first")[name] for name in ("local_steps", "rounds")] == [2, 7]
    cli("--config", "first/result.json", "--out", "again", "--no-plot")
    assert (load("again").x == load("first").x).all()
    (here / "run.toml").write_text("topolgy = 1")
    assert "did you mean 'topology'" in cli("--config", "run.toml", code=2)


def test_the_help_and_the_manual_name_the_same_options(cli):
    helps = "".join(cli(*command, "--help") for command in ([], ["sweep"], ["resume"], ["report"]))
    printed = re.sub(r"-\n\s+", "-", helps)
    assert all(name in printed for name in (*METHODS, *families.NAMES))
    manual = "".join(page.read_text() for page in (Path(__file__).parent.parent / "docs").glob("*.md"))
    in_code = " ".join(re.findall(r"`(--[^`]*)`", manual))
    assert (
        set(re.findall(r"--[a-z][a-z-]+", in_code)) - set(re.findall(r"--[a-z][a-z-]+", printed)) <= OF_OTHER_PROGRAMS
    )


def test_units():
    assert [values.duration(text) for text in ("2ms", "1.5h", "01:30:00", 3, "7")] == [0.002, 5400, 5400, 3, 7]
    assert [values.rate(text) for text in ("100Mbit", "20mbit", "1Gbit/s", "2MB")] == [1e8, 2e7, 1e9, 16e6]


def test_recording_less_often_changes_nothing_else():
    every, some = (solve(step_size=1e-5, rounds=25, record_every=stride) for stride in (1, 10))
    assert some.history["round"].tolist() == [0, 10, 20, 25]
    assert (some.x == every.x).all()


def test_a_result_plots_itself():
    result = solve(topology="complete")
    assert result.plot().lines[0].get_ydata()[0] == result.history["stationarity"][0]


def test_a_name_that_a_file_fails_to_import_lazily_gets_one_error(cli, here):
    (here / "own.py").write_text("lazy from not_installed import Gone")
    assert "cannot load own.py: ModuleNotFoundError" in cli("--method", "own.py:Gone", code=2)
