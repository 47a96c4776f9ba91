"""Sweeps with --ranks-per-run, on real ranks."""

import csv
import os
import signal
import sys
import time
from pathlib import Path

import pytest
from check_side_by_side import outcomes
from launching import PRODUCT, finish, flags, kill, launch, mpirun, read_result, start, wait_for

from lugt_mpi.experiments.dealing import Deck

SMALL = flags(agents=4, samples=30, dim=3, jit="off")
SWEEP = [*PRODUCT, "sweep", *SMALL, *flags(method=["lu-gt", "led"], rho=[0.1, 1], seed=[0, 1, 2])]
SLOW = flags(step_size=1e-7, tol=0, latency="1ms")
FAULTY = """
import os, signal
from lugt_mpi.methods import LUGT

class Raises(LUGT):
    def communicate(self, state, grad, mix):
        if os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == os.environ["LAST_RANK"]:
            self.fail()
        return super().communicate(state, grad, mix)

    def fail(self):
        raise ZeroDivisionError("the user's own")

class Freezes(Raises):
    def fail(self):
        os.kill(os.getpid(), signal.SIGSTOP)
"""
FROM_PYTHON = """
import numpy as np
from mpi4py import MPI
import lugt_mpi

rank, options = MPI.COMM_WORLD.rank, {"agents": 4, "step_size": 1e-3, "rounds": 9, "jit": "off"}
data = np.random.default_rng(0).standard_normal((40, 3)), np.arange(40.0)
found = lugt_mpi.sweep(data, seed=[0, 1, 2], ranks_per_run=1, **options)
for seed, result in enumerate(found.results):
    assert (result.x == lugt_mpi.solve(data, seed=seed, comm=MPI.COMM_SELF, **options).x).all()

seen = []
stopped = lugt_mpi.solve(data, callback=(lambda x, at: seen.append(x) or at == 5) if rank else None, **options)
assert stopped.history["round"][-1] == 5
assert not rank or np.allclose(seen[-1], stopped.x_mean, rtol=1e-12)
for call in (
    lambda: lugt_mpi.solve(data, callback=lambda x, at: 1 / rank, **options),
    lambda: lugt_mpi.sweep(data, seed=[rank], **options),
):
    try:
        call()
    except (ZeroDivisionError, lugt_mpi.RankError, lugt_mpi.InputError) as error:
        print(f"{rank} {type(error).__name__}\\n", end="")
"""


@pytest.mark.parametrize("count", [1, 2, 7, 40])
@pytest.mark.parametrize("speeds", [(1, 1), (1, 9), (5, 1, 1, 2, 1)])
def test_each_cell_is_dealt_once_and_no_team_idles(here, count, speeds):
    deck, dealt = Deck(here, (0, 1), count), []
    hands = {team: deck.hand(team, len(speeds)) for team in range(len(speeds))}
    while hands:
        for team in [each for each in hands for _ in range(speeds[each])]:
            if team in hands and (index := next(hands[team], None)) is not None:
                dealt.append(index)
            elif hands.pop(team, None):
                assert sorted(dealt) == list(range(count))


@pytest.mark.launches
@pytest.mark.parametrize(("ranks", "size"), [(3, 1), pytest.param(4, 2, marks=pytest.mark.slow)])
def test_teams_get_the_results_of_a_launch_of_their_size(here, ranks, size):
    launch([*mpirun(size), *SWEEP, "--out", "alone"])
    printed = launch([*mpirun(ranks), *SWEEP, "--ranks-per-run", size, "--out", "dealt"]).stdout
    assert outcomes(here / "dealt") == outcomes(here / "alone")
    assert printed.count(" rounds and ") == len(outcomes(here / "dealt")) == 12
    assert {path.name for path in Path("dealt").iterdir()} == {"cells", "runs.csv", "sweep.json"}
    crowded = str(ranks > len(os.sched_getaffinity(0)))
    for row in csv.DictReader(Path("dealt/runs.csv").read_text().splitlines()):
        assert (row["ranks"], row["oversubscribed"]) == (str(size), crowded)
        assert "side by side" in row["time_caveats"]


@pytest.mark.launches
@pytest.mark.slow
def test_teams_survive_a_kill(here):
    command = [*SWEEP, "--latency", "0.5ms", "--checkpoint-every", "10ms"]
    process = start([*mpirun(2), *command, "--ranks-per-run", 1, "--out", "killed"])
    wait_for(lambda: len(list(here.glob("killed/cells/*/result.json"))) >= 3)
    kill(process)
    kept = {path: path.read_bytes() for path in here.glob("killed/cells/*/result.json")}
    assert len(kept) < 12
    assert "2 at a time" in launch([*mpirun(2), *PRODUCT, "resume", "killed"]).stdout
    launch([*command, "--out", "whole"])
    assert outcomes(here / "killed") == outcomes(here / "whole")
    assert all(path.read_bytes() == content for path, content in kept.items())
    assert not list(here.glob("killed/.claims*"))


@pytest.mark.launches
def test_bad_input_in_one_team_stops_the_others_with_their_work_saved(here):
    words = flags(weights=["metropolis", "metropolos"], ranks_per_run=1, out="s")
    done = launch([*mpirun(2), *PRODUCT, "sweep", *SMALL, *SLOW, "--rounds", 10**6, *words], 60, expect=2)
    assert done.stderr.count("unknown weights") == 1
    assert all(read_result(cell)["status"] == "interrupted" for cell in here.glob("s/cells/*"))


@pytest.mark.launches
@pytest.mark.slow
@pytest.mark.parametrize(
    ("ranks", "size", "method", "message"),
    [
        (2, 1, "Raises", "the user's own"),
        (4, 2, "Raises", "the user's own"),
        (2, 1, "Freezes", "no answer from rank 1"),
    ],
)
def test_a_failure_in_one_team_ends_the_job(here, ranks, size, method, message):
    Path("faulty.py").write_text(FAULTY)
    rounds = ["--rounds", 500 if method == "Freezes" else 10**6]  # only a team that waits looks for a frozen one
    words = flags(method=f"faulty.py:{method}", seed=[0, 1], ranks_per_run=size, timeout="3s")
    command = [*mpirun(ranks), *PRODUCT, "sweep", *SMALL, *SLOW, *rounds, *words]
    assert message in launch(command, 60, expect=1, env={"LAST_RANK": str(ranks - 1)}).stderr


@pytest.mark.launches
@pytest.mark.slow
def test_a_team_may_work_for_longer_than_the_timeout_and_a_signal_saves_it(here):
    words = flags(rounds=[1, 10**6], ranks_per_run=1, timeout="3s", out="s")
    process = start([*mpirun(2), *PRODUCT, "sweep", *SMALL, *SLOW, *words])
    wait_for(lambda: any(here.glob("s/cells/*/result.json")))
    time.sleep(5)
    process.send_signal(signal.SIGUSR1)
    assert finish(process, 30).returncode == 75
    assert sorted(read_result(cell)["status"] for cell in here.glob("s/cells/*")) == ["interrupted", "max-rounds"]


@pytest.mark.launches
def test_sweeps_and_callbacks_from_python(here):
    printed = launch([*mpirun(2), sys.executable, "-c", FROM_PYTHON], 60).stdout
    assert sorted(printed.splitlines()) == ["0 InputError", "0 ZeroDivisionError", "1 InputError", "1 RankError"]


@pytest.mark.launches
@pytest.mark.slow
def test_teams_compute_deleted_cells_again(here):
    process = start([*mpirun(2), *SWEEP, "--latency", "0.5ms", "--ranks-per-run", 1, "--out", "s"])
    wait_for(lambda: len(list(here.glob("s/cells/*/result.json"))) >= 2)
    Path("s").rename("moved")
    done = finish(process)
    assert (done.returncode, len(outcomes(here / "s"))) == (0, 12), done.stderr
    assert Path("s/runs.csv").read_text().count("converged") == 12
