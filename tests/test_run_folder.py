"""A run loses nothing of the user's, whatever is in its folder or happens to it."""

import itertools
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from check_kills import outcome
from launching import PRODUCT, finish, flags, mpirun, read_result, start, wait_for
from test_outputs import contents

import lugt_mpi
from lugt_mpi.base.files import atomic
from lugt_mpi.base.interrupts import Interrupts
from lugt_mpi.results import RUN_FILES
from lugt_mpi.results.folder import Folder
from lugt_mpi.results.history import HistoryFile, read_history
from lugt_mpi.results.ownership import is_own
from lugt_mpi.run.finish import _write_graph as write_graph

SMALL = flags(agents=4, samples=30, dim=3, rounds=20, tol=0, jit="off")
RUN = [*SMALL, "--step-size", 0.001, "--no-plot"]


@pytest.fixture
def at_slice(monkeypatch):
    """Act when the loop asks for the nth time whether to stop, which it does if the action returns True."""
    monkeypatch.setattr("lugt_mpi.engine.loop.SLICE_SECONDS", 0)

    def arm(times, action):
        asked = itertools.count()
        monkeypatch.setattr(Interrupts, "requested", lambda *_: next(asked) == times and action() is True)

    return arm


@pytest.fixture
def interrupted(cli, at_slice):
    at_slice(9, lambda: True)
    cli(*RUN, "--out", "run", code=75)
    return Path("run/history.csv")


@pytest.mark.parametrize("name", [name for name in RUN_FILES if name != "model.pt"])
def test_overwrite_replaces_no_file_of_the_users(cli, here, name):
    if name.endswith(".npz"):
        np.savez(name, x=[1.0])
    else:
        Path(name).write_text('{"status": "mine"}')
    before = contents(here)
    assert name in cli(*SMALL, "--out", ".", "--overwrite", "--timeline", code=2)
    assert contents(here) == before


def test_files_that_a_run_does_not_write_stay(cli, interrupted):
    names = ("convergence.png", "timeline.json", "sweep.json", ".lock", ".notes.partial")
    for name in names:
        Path("run", name).write_text("mine")
    cli("resume", "run")
    cli(*RUN, "--out", "run", "--overwrite")
    assert [Path("run", name).read_text() for name in names] == ["mine"] * 5


def test_a_resume_spares_a_file_that_came_later(cli, interrupted):
    Path("run/ranks.csv").write_text("mine")
    assert "ranks.csv" in cli("resume", "run", code=2)


def test_overwrite_replaces_all_of_the_products_files(cli):
    cli(*SMALL, "--out", "run", "--timeline")
    cli(*RUN, "--out", "run", "--overwrite")
    assert not {"convergence.png", "timeline.json"} & set(os.listdir("run"))


@pytest.mark.parametrize(
    "option",
    [
        ("--data", "run/history.csv"),
        ("--data", "link0.csv"),
        ("--data", "link{agent}.csv"),
        ("--test-data", "hard.csv"),
        ("--topology", "ring+link0.csv"),
        ("--weights", "run/../run/history.csv"),
        ("--method", "link.py:Own"),
        ("--problem", "link.py:Own"),
    ],
)
def test_overwrite_replaces_no_input(cli, option):
    cli(*RUN, "--out", "run")
    for link in ("link0.csv", "link.py"):
        os.symlink("run/history.csv", link)
    os.link("run/history.csv", "hard.csv")
    os.symlink("run", "alias")
    before = contents("run")
    assert f"which {option[0]} reads" in cli(*option, "--out", "alias", "--overwrite", code=2)
    assert contents("run") == before


@pytest.mark.parametrize("name", ["advice.json", "advice.png"])
def test_advise_replaces_no_file_of_the_users(cli, name):
    Path(name).write_text("{}")
    assert name in cli("advise", "--latency", "1ms", "--out", ".", "--overwrite", code=2)
    assert Path(name).read_text() == "{}"


def test_advise_replaces_its_own_advice_if_asked(cli):
    words = ["advise", *flags(latency="10us", agents=4, dim=2, method="lu-gt", gossip="exact", local_steps=1, out="a")]
    cli(*words)
    assert "--overwrite" in cli(*words, code=2)
    cli(*words, "--overwrite")


SAVED_AGAIN = {
    "CRLF": {"lineterminator": "\r\n"},
    "CR": {"lineterminator": "\r"},
    "BOM": {"encoding": "utf-8-sig"},
    "decimal commas": {"sep": ";", "decimal": ",", "lineterminator": "\r\n"},
    "quoted": {"sep": "\t", "quoting": 1},
    "row index": {"index": True},
    "empty rows": {"lineterminator": "|"},
    "fewer digits": {"float_format": "%.14E"},
}


@pytest.mark.parametrize("how", SAVED_AGAIN)
def test_a_history_that_was_saved_again_resumes(cli, here, interrupted, how):
    rows = pd.read_csv(interrupted)
    rows.to_csv(interrupted, **{"index": False, **SAVED_AGAIN[how]})
    # The csv module refuses to write separators in a line's end.
    interrupted.write_bytes(interrupted.read_bytes().replace(b"|", b",,\n,,,\n"))
    np.testing.assert_allclose(pd.DataFrame(lugt_mpi.load("run").history), rows, rtol=1e-11)
    cli("resume", "run")
    cli(*RUN, "--out", "whole")
    resumed, whole = (pd.read_csv(f"{name}/history.csv") for name in ("run", "whole"))
    np.testing.assert_allclose(resumed.drop(columns="seconds"), whole.drop(columns="seconds"), rtol=1e-11)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda rows: rows[:3], "shorter"),
        (lambda rows: rows[::-1], "rows moved"),
        (lambda rows: rows.assign(ratio=1), "'ratio'"),
        (lambda rows: rows.assign(objective="high"), "high"),
    ],
)
def test_an_edited_history_is_refused_and_kept(cli, interrupted, edit, cause):
    edit(pd.read_csv(interrupted)).to_csv(interrupted, index=False)
    before = contents("run")
    assert cause in cli("resume", "run", code=2)
    assert contents("run") == before


def test_a_resumed_history_keeps_its_columns(interrupted):
    final = read_result("run")["final"]
    history = HistoryFile(interrupted, final["round"] + 1, final)
    history.append({"distance_to_go": np.zeros(1)} | {name: np.ones(1) for name in final if name != "mean_norm"})
    history.close()
    last = {name: column[-1] for name, column in read_history(interrupted).items()}
    np.testing.assert_equal(last, dict.fromkeys(final, 1) | {"mean_norm": np.nan})


@pytest.mark.parametrize(
    ("step", "times", "delete"),
    [
        (0.001, 9, lambda: shutil.rmtree("run")),
        (0.001, 20, lambda: shutil.rmtree("run")),
        (0.001, 9, lambda: os.remove("run/history.csv")),
        ("auto", 2, lambda: shutil.rmtree("run")),
    ],
)
def test_a_run_outlives_its_folder(cli, here, at_slice, step, times, delete):
    at_slice(times, lambda: (delete(), Path("deleted").touch()))
    for out in ("run", "whole"):
        cli(*SMALL, "--step-size", step, "--no-plot", "--out", out)
        assert Path("deleted").exists()
    assert outcome(here / "run") == outcome(here / "whole")


@pytest.mark.parametrize("plot", [[], ["--no-plot"]])
def test_a_run_outlives_a_deletion_between_its_last_files(cli, here, monkeypatch, plot):
    cli(*SMALL, "--step-size", 0.001, *plot, "--out", "whole")

    def delete_once(*_):
        monkeypatch.setattr("lugt_mpi.run.finish._write_graph", write_graph)
        shutil.rmtree("run")

    monkeypatch.setattr("lugt_mpi.run.finish._write_graph", delete_once)
    cli(*SMALL, "--step-size", 0.001, *plot, "--out", "run")
    assert sorted(os.listdir("run")) == sorted(os.listdir("whole"))
    assert outcome(here / "run") == outcome(here / "whole")


def test_a_file_outlives_a_deletion_while_it_is_written(here):
    with atomic(here / "run/file") as file:
        file.write(b"whole")
        shutil.rmtree("run")
    assert contents("run") == {Path("run/file"): b"whole"}


@pytest.mark.parametrize("still_running", [True, False])
def test_a_job_that_took_the_deleted_folder_is_left_alone(cli, at_slice, still_running):
    others = []

    def take_over():
        shutil.rmtree("run")
        others.append(Folder("run"))
        Path("run/history.csv").touch()
        if not still_running:
            others[0].release()

    at_slice(9, take_over)
    assert "another job" in cli(*RUN, "--out", "run", code=2)
    assert contents("run")[Path("run/history.csv")] == b""
    assert Path("run/.lock").exists() == still_running
    others[0].release()


def test_a_sweep_computes_its_deleted_cells_again(cli, here, at_slice):
    at_slice(30, lambda: shutil.rmtree("s"))
    assert "deleted" in cli("sweep", *RUN, "--seed", "0,1,2", "--out", "s")
    assert cli("resume", "s").count("(kept)") == 3


@pytest.mark.launches
def test_a_run_on_many_ranks_outlives_its_folder(here):
    job = flags(agents=4, dim=3, step_size=1e-5, rounds=400, tol=0, latency="2ms", no_plot=True, out="run")
    process = start([*mpirun(3), *PRODUCT, *job])
    try:
        wait_for(lambda: Path("run/history.csv").exists() and Path("run/history.csv").stat().st_size > 2000)
        assert not Path("run/result.json").exists()
        shutil.rmtree("run", ignore_errors=True)
    finally:
        done = finish(process, 60)
    assert (done.returncode, done.stderr) == (0, "")
    assert lugt_mpi.load("run").history["round"].tolist() == list(range(401))


@pytest.mark.parametrize("name", ["history.csv", "ranks.csv"])
@pytest.mark.parametrize("column", ["mine", ""])
def test_overwrite_spares_a_table_with_a_column_of_the_users(cli, name, column):
    cli(*RUN, "--out", "run")
    pd.read_csv(f"run/{name}").assign(**{column: 1}).to_csv(f"run/{name}", index=False)
    before = contents("run")
    assert f"{name}, which has a column {column!r}" in cli(*RUN, "--out", "run", "--overwrite", code=2)
    assert contents("run") == before


def test_every_documented_column_of_a_history_is_the_products(here):
    page = (Path(__file__).parents[1] / "docs/running.md").read_text("utf-8")
    rows = page.split("| In `history.csv`")[1].split("\n\n")[0].splitlines()[2:]
    names = [name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[1])]
    Path("history.csv").write_text(",".join(names) + "\n")
    assert is_own(Path("history.csv"))
