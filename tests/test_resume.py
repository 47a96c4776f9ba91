import json
import os
import shutil
import signal
import zipfile
from pathlib import Path

import numpy as np
import pytest
from check_kills import JOBS, check, outcome
from launching import PRODUCT, finish, flags, launch, mpirun, read_result, start, wait_for
from reference import random_data

import lugt_mpi
from lugt_mpi.methods import METHODS, Needs

LONG = flags(agents=6, samples=30, topology="ring", step_size=1e-6, rounds=12_000, tol=0, jit="off", no_plot=True)


def rows_written(folder):
    return len((folder / "history.csv").read_bytes().splitlines()) if (folder / "history.csv").exists() else 0


@pytest.mark.parametrize("extra", [{"jit": "on"}, {"batch_size": 4}, {"every_iteration": True}], ids=str)
@pytest.mark.parametrize("method", METHODS)
def test_every_method_resumes_bit_for_bit(here, stop_after, method, extra):
    gossip = "exact" if METHODS[method].needs is Needs.AVERAGE else "single"
    options = {"agents": 5, "samples": 12, "dim": 3, "step_size": 0.004, "rounds": 40, "no_plot": True, **extra}
    options |= {"param": {"apapc": {"tau": 0.3}, "heavy-ball": {"momentum": 0.3}}.get(method)}
    if method in ("newton", "admm", "lt-admm"):  # none compiles, and only the last takes minibatches
        options |= {"jit": "off"} | ({} if method == "lt-admm" else {"batch_size": None})
    lugt_mpi.solve(method=method, gossip=gossip, tol=0, out="whole", **options)
    stop_after(15)
    assert lugt_mpi.solve(method=method, gossip=gossip, tol=0, out="parts", **options).history["round"][-1] == 15
    stop_after(6)
    assert lugt_mpi.resume("parts").status == "interrupted"
    assert lugt_mpi.resume("parts").record["compiled"] == read_result("whole")["compiled"]
    assert outcome(here / "parts") == outcome(here / "whole")
    assert not (here / "parts/checkpoint.npz").exists()


@pytest.mark.parametrize(
    ("options", "times"),
    [({}, 17), ({"topology": "star", "local_steps": 50}, 90), ({"reference": "none", "rounds": 400}, 23)],
)
def test_a_search_makes_progress_however_often_it_is_interrupted(here, stop_after, options, times):
    lugt_mpi.solve(out="whole", no_plot=True, **options)
    assert lugt_mpi.solve(out="parts", no_plot=True, max_time=0, **options).history == {}
    for _ in range(100):
        stop_after(times)
        if lugt_mpi.resume("parts").status != "interrupted":
            break
    assert read_result("parts")["tuning"]["rounds"] == read_result("whole")["tuning"]["rounds"]
    assert read_result("parts")["compiled"] == read_result("whole")["compiled"]
    assert outcome(here / "parts") == outcome(here / "whole")


def test_changed_data_and_damaged_checkpoints_are_noticed(cli, here, stop_after):
    features, targets = random_data(1, rows=40)[0]
    np.savez("data.npz", A=features, b=targets)
    stop_after(9)
    cli("--data", "data.npz", "--step-size", 0.01, "--out", "run", "--no-plot", code=75)
    assert "resume run" in cli("--out", "run", code=2)
    with np.load("run/checkpoint.npz", allow_pickle=False) as arrays:
        assert arrays["state_y"].shape == (25, 1, 4)

    np.savez("data.npz", A=features, b=targets + (np.arange(40) == 7) * 1e-13)
    assert "data changed" in cli("resume", "run", code=2)
    np.savez("data.npz", A=features, b=targets)

    checkpoint = here / "run/checkpoint.npz"
    good = checkpoint.read_bytes()
    at = zipfile.ZipFile(checkpoint).getinfo("state_y.npy").header_offset + 400
    for damaged in (good[:-50], good[:at] + b"garbage!" + good[at + 8 :]):
        checkpoint.write_bytes(damaged)
        assert "checkpoint.npz" in cli("resume", "run", code=2)
    checkpoint.write_bytes(good)
    assert "Converged" in cli("resume", "run")
    assert "already finished" in cli("resume", "run")


def test_a_changed_method_file_is_noticed(cli, here):
    source = (Path(__file__).parent.parent / "examples/momentum_tracking.py").read_text()
    (here / "own.py").write_text(source)
    cli("--method", "own.py:MomentumTracking", "--max-time", 0, "--out", "run", code=75)
    (here / "own.py").write_text(source.replace("0.3", "0.45"))
    assert "method's file changed" in cli("resume", "run", code=2)


@pytest.mark.launches
@pytest.mark.slow
def test_the_number_of_agents_outlives_the_launch_that_implied_it(here):
    launch([*mpirun(3), *PRODUCT, "--max-time", 0, "--no-plot", "--out", "run"], expect=75)
    launch([*mpirun(2), *PRODUCT, "resume", "run"])
    launch([*PRODUCT, "--config", "run/result.json", "--no-plot", "--out", "again"])
    launch([*mpirun(3), *PRODUCT, "sweep", "--seed", "0,1", "--shard", "0/2", "--out", "sweep"])
    launch([*PRODUCT, "resume", "sweep"])
    assert [read_result(path.parent)["agents"] for path in here.rglob("result.json")] == [3] * 4


def test_data_from_python_must_be_given_again(here):
    data = random_data(4)
    assert lugt_mpi.solve(data, out="run", max_time=0, no_plot=True).status == "interrupted"
    with pytest.raises(lugt_mpi.InputError, match="data="):
        lugt_mpi.resume("run")
    assert (lugt_mpi.resume("run", data=data).x == lugt_mpi.solve(data).x).all()


@pytest.mark.launches
@pytest.mark.slow
def test_a_signal_saves_and_any_number_of_ranks_resumes(here):
    launch([*mpirun(2), *PRODUCT, *LONG, "--out", "whole"])
    process = start([*mpirun(2), *PRODUCT, *LONG, "--out", "same"])
    wait_for(lambda: rows_written(here / "same") > 50)
    os.kill(process.pid, signal.SIGUSR1)
    assert finish(process).returncode == 75
    assert read_result("same")["status"] == "interrupted"
    for ranks in (1, 3):
        shutil.copytree("same", f"on{ranks}")
        launch([*mpirun(ranks), *PRODUCT, "resume", f"on{ranks}"])
        np.testing.assert_allclose(lugt_mpi.load(f"on{ranks}").x, lugt_mpi.load("whole").x, rtol=0, atol=1e-12)
    launch([*mpirun(2), *PRODUCT, "resume", "same"])
    assert outcome(here / "same") == outcome(here / "whole")
    assert read_result("same")["bytes_sent"] == 12_000 * 2 * 4 * 20 * 8  # two exchanges a round, over four arcs


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_sigterm_save_and_a_second_job_is_kept_out(here, number):
    process = start([*PRODUCT, *LONG, "--latency", "5ms", "--out", "run"])
    try:
        wait_for(lambda: rows_written(here / "run") > 5)
        if number == signal.SIGINT:
            assert "another job" in launch([*PRODUCT, "resume", "run"], expect=2).stderr
    finally:
        os.kill(process.pid, number)
    assert finish(process).returncode == 75
    assert read_result("run")["rounds"] == rows_written(here / "run") - 2


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint(here):
    job = flags(agents=6, dim=4000, samples=2, step_size=1e-6, rounds=60, no_plot=True, jit="off")
    launch([*PRODUCT, *job, "--out", "whole"])
    launch([*PRODUCT, *job, "--out", "run", "--max-time", 0], expect=75)
    saved = (here / "run/checkpoint.npz").read_bytes()
    limited = ["sh", "-c", 'ulimit -f 200; exec "$@"', "sh", *PRODUCT, "resume", "run", "--checkpoint-every", "1us"]
    assert "make room" in launch(limited, expect=1).stderr
    assert (here / "run/checkpoint.npz").read_bytes() == saved
    launch([*PRODUCT, "resume", "run"])
    assert outcome(here / "run") == outcome(here / "whole")


@pytest.mark.launches
@pytest.mark.slow
def test_seeded_kills_lose_nothing(tmp_path):
    check(4, 1, tmp_path, JOBS[:2])  # raises AssertionError if a resumed run differs from an undisturbed one


def test_files_of_format_1_still_open(here, cli):
    shutil.copytree(Path(__file__).parent / "format-1", "old")
    assert lugt_mpi.load("old").record["rounds"] == 6
    cli("report", "old")
    expected = lugt_mpi.solve(**read_result("old")["config"])
    np.testing.assert_allclose(lugt_mpi.resume("old").x, expected.x, atol=1e-12)


def test_a_finished_run_cannot_be_given_more_rounds(here):
    lugt_mpi.solve(out="run", rounds=3, no_plot=True)
    with pytest.raises(lugt_mpi.InputError, match="--rounds cannot change"):
        lugt_mpi.resume("run", rounds=10)


def test_a_minimiser_that_was_found_on_the_way_is_kept(here, stop_after):
    options = {"data": Path(__file__).parent / "cases/offset.csv", "intercept": True, "regularizer": "none"}
    options |= {"agents": 4, "step_size": 0.02, "reference": "none", "no_plot": True}
    whole = lugt_mpi.solve(out="whole", **options)
    stop_after(whole.rounds_to_tol - 3)
    lugt_mpi.solve(out="parts", **options)
    assert "minimiser_x.npy" in zipfile.ZipFile("parts/checkpoint.npz").namelist()
    assert lugt_mpi.resume("parts").converged
    assert outcome(here / "parts") == outcome(here / "whole")


@pytest.mark.launches
def test_a_resume_does_not_count_the_first_exchange_again(here):
    job = flags(method="fedlin", topology="complete", step_size=1e-4, rounds=5, tol=0, no_plot=True)
    launch([*mpirun(2), *PRODUCT, *job, "--max-time", 0, "--out", "run"], expect=75)
    launch([*mpirun(2), *PRODUCT, "resume", "run"])
    result = read_result("run")
    assert (result["exchanges"], result["messages"], result["bytes_sent"]) == (11, 22, 11 * 2 * 20 * 8)


def test_a_search_of_format_1_begins_again(here):
    shutil.copytree(Path(__file__).parent / "format-1", "old")
    notes = json.loads(zipfile.ZipFile("old/checkpoint.npz").read("checkpoint.json"))
    notes["config"]["step_size"] = "auto"
    notes |= {
        "step": None,
        "race": {"steps": [0.01, 0.02], "lap": 8},
        "referee": None,
        "final": None,
        "history_rows": 0,
    }
    with zipfile.ZipFile("old/checkpoint.npz", "w") as archive:
        archive.writestr("checkpoint.json", json.dumps(notes))
    assert (lugt_mpi.resume("old").x == lugt_mpi.solve(**notes["config"]).x).all()
