"""The command under a real launcher."""

import csv
import json
import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from launching import (
    PRODUCT,
    descendants,
    finish,
    flags,
    kill,
    launch,
    mpirun,
    read_result,
    run_product,
    start,
    wait_for,
)
from reference import random_data

from lugt_mpi import solve
from lugt_mpi.config import Config
from lugt_mpi.network import Group
from lugt_mpi.run import Observer, Session, run

pytestmark = pytest.mark.launches

OBJECTIVE = """
import os, time
import numpy as np

class Bowl:
    dim = 2
    def __init__(self, agent, agents):
        self.agent, self.calls = agent, 0
    def value(self, x):
        return np.sum((x - self.agent) ** 2)
    def gradient(self, x):
        self.calls += 1
        {}
        return 2 * (x - self.agent)
"""


def with_objective(statement):
    Path("bowl.py").write_text(OBJECTIVE.format(statement))
    return {"problem": "bowl.py:Bowl", "topology": "ring", "step_size": 1e-4, "tol": 0}


@pytest.mark.slow
@pytest.mark.parametrize(
    "suite",
    [
        pytest.param(path.name, marks=pytest.mark.every_mpi if path.name == "test_on_five_ranks.py" else ())
        for path in sorted(Path(__file__).parent.glob("ranks/test_*.py"))
    ],
)
def test_a_suite_that_runs_on_ranks(suite):
    inside = ["-m", "mpi4py", "-m", "pytest", "-x", "-q", "--with-mpi", "-p", "no:cacheprovider", f"ranks/{suite}"]
    printed = launch([*mpirun(5), sys.executable, *inside], 500, cwd=Path(__file__).parent).stdout
    assert printed.count(" passed") == 5
    assert "skipped" not in printed


def test_only_rank_0_loads_the_dear_libraries(here):
    program = "import sys; from lugt_mpi.cli import main; main(); from mpi4py.MPI import COMM_WORLD; "
    program += "open(f'rank{COMM_WORLD.rank}', 'w').write(' '.join(sys.modules))"
    launch([*mpirun(2), sys.executable, "-c", program])
    dear = {"matplotlib", "msgspec", "networkx", "numba", "orjson", "pandas", "scipy", "torch"}
    first, second = (dear.intersection((here / f"rank{rank}").read_text().split()) for rank in (0, 1))
    assert "networkx" in first
    assert second == set()


def test_the_main_job_on_25_ranks(here):
    printed = launch([*mpirun(25), *PRODUCT], 300).stdout
    (folder,) = here.glob("runs/*")
    result, alone = read_result(folder), solve().record
    assert (result["status"], result["step_size"]) == ("converged", alone["step_size"])
    assert result["rounds_to_tol"] == alone["rounds_to_tol"]
    assert (printed.count("Converged"), printed.count("\r")) == (1, 0)
    crowded = result["environment"]["cores"] < 25
    assert result["environment"]["oversubscribed"] == ("Ranks outnumber cores" in printed) == crowded
    if crowded:  # the assumed link alone takes 101 µs an exchange
        assert "with a core for each agent, simulated on links of 100 µs and 1 Gbit/s" in printed
        assert 101e-6 < result["estimate"]["seconds"] / result["exchanges"] < 500e-6

    ranks = list(csv.DictReader((folder / "ranks.csv").read_text().splitlines()))
    assert (ranks[0]["neighbours"], ranks[12]["neighbours"]) == ("1 5", "7 11 13 17")
    assert int(ranks[12]["bytes_sent"]) == result["exchanges"] * 4 * 20 * 8
    assert result["bytes_sent"] == result["agent_bytes"] == result["exchanges"] * 80 * 20 * 8
    for rank in ranks:  # each from its own clock readings
        assert float(rank["exchange_median"]) * result["exchanges"] / 2 < float(rank["communication"])
    history = list(csv.DictReader((folder / "history.csv").read_text().splitlines()))
    own_work = float(ranks[0]["compute"]) + float(ranks[0]["communication"])
    assert own_work / 2 < float(history[-1]["seconds"]) <= own_work


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--bogus", "--bogus"),
        ("--agents 2", "too few for 3 ranks"),
        ("--topology apart.txt", "not connected"),
        ("--out /dev/null/run", "cannot write"),
        ("--samples 1e13", "memory"),
        ("--data missing{agent}.npz", "missing2.npz"),
        ("--data nan{agent}.npz", "nan2.npz: A is missing or not finite in row 1"),
        ("--data wide{agent}.npz", "wide2.npz has 5"),
    ],
)
def test_bad_input_on_any_rank_is_one_message(here, words, message):
    (here / "apart.txt").write_text("0 1\n2 3\n")
    for agent, (features, targets) in enumerate(random_data(3)):
        last = agent == 2
        np.savez(f"nan{agent}.npz", A=features * (np.nan if last else 1), b=targets)
        np.savez(f"wide{agent}.npz", A=np.ones((len(targets), 4 + last)), b=targets)
        if not last:
            np.savez(f"missing{agent}.npz", A=features, b=targets)
    errors = launch([*mpirun(3), *PRODUCT, *words.split()], 60, expect=2).stderr
    assert errors.count("lugt-mpi: error:") == 1
    assert message in errors
    assert "Traceback" not in errors


def test_a_launcher_that_does_not_match_the_library_is_refused(here):
    # What each process sees when a foreign launcher starts it: an announced size, and no way to reach the others.
    for variable in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"):
        assert "does not match" in launch(PRODUCT, 60, expect=2, env={variable: "4"}).stderr
    assert not list(here.iterdir())


@pytest.mark.parametrize("who", ["self.agent == 2", "True"])
def test_an_exception_on_any_rank_ends_the_job_and_is_shown_once(here, who):
    options = with_objective(f"assert not ({who} and self.calls > 200), 'out of luck'")
    errors = launch([*mpirun(3), *PRODUCT, *flags(**options)], 60, expect=1).stderr
    assert errors.count("AssertionError: out of luck") == 1


@pytest.mark.slow
def test_a_rank_that_stops_answering_is_named(here):
    options = with_objective("if self.agent == 2: open('pid', 'w').write(str(os.getpid())) if self.calls == 1 else 0")
    process = start([*mpirun(5), *PRODUCT, *flags(**options, rounds=10**8, timeout="4s", out="run")])
    try:
        wait_for(lambda: (here / "run/history.csv").exists() and (here / "run/history.csv").stat().st_size > 5000)
        frozen = int((here / "pid").read_text())
        assert frozen in descendants(process.pid)
        os.kill(frozen, signal.SIGSTOP)
        done = finish(process, 60)
    finally:
        if process.poll() is None:
            kill(process)
    assert done.returncode == 1
    assert done.stderr.count("No answer from rank 2.") == 1


def test_a_straggler_is_named_and_its_neighbour_waits(here):
    options = with_objective("time.sleep(0.02 * (self.agent == 1))")
    result = run_product("run", mpirun(2), rounds=20, timeline=True, **options)
    assert [slow["rank"] for slow in result["stragglers"]] == [1]
    quick, slow = ({name: float(row[name]) for name in ("compute", "waiting")} for row in result["rows"])
    slept = 20 * 5 * 0.02
    assert slow["compute"] >= slept > quick["compute"]
    assert quick["waiting"] > 0.4 * slept > slow["waiting"]

    events = json.loads((here / "run/timeline.json").read_text())["traceEvents"]
    for rank, row in enumerate(result["rows"]):
        spans = [event for event in events if event["ph"] == "X" and event["pid"] == rank + 1]
        exchanges = [span["dur"] for span in spans if span["name"] == "exchange"]
        assert (len(exchanges), sum(exchanges) / 1e6) == (40, pytest.approx(float(row["communication"]), abs=1e-6))


@pytest.mark.parametrize("ranks", [1, 3])
def test_an_emulated_link_takes_what_its_model_says(here, ranks):
    options = {"agents": 3, "topology": "ring", "rounds": 10, "step_size": 1e-5}
    result = run_product("run", mpirun(ranks), latency="5ms", bandwidth="256kbit", **options)  # 5 ms + 5 ms
    assert result["emulated"]
    assert result["seconds"]["loop"] >= 19 * 0.01
    # A busy machine delays some exchanges, but not the typical one by the 5 ms that counting either part twice adds.
    assert 0.009 < result["exchange_seconds"]["median"] < 0.0145
    assert result["final"]["objective"] == pytest.approx(solve(**options).record["final"]["objective"], rel=1e-12)


@pytest.mark.parametrize("ranks", [1, 2])
def test_links_are_between_agents_whichever_ranks_hold_them(here, ranks):
    options = {"agents": 16, "topology": "complete", "rounds": 10, "step_size": 1e-5, "gradient_time": "1ms"}
    result = run_product("run", mpirun(ranks), bandwidth="128kbit", **options)  # 10 ms for one agent's message
    modelled = 20 * 0.01 + 51 * 0.001
    assert result["model"]["seconds"] == pytest.approx(modelled)
    assert modelled <= result["final"]["seconds"] < 4 * modelled  # eight agents on one link would take 6.6 times


def test_progress_is_heard_within_a_slow_block(here):
    lines = []

    class Listener(Observer):
        def progress(self, line):
            lines.append(line)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lugt_mpi.engine.loop.SLICE_SECONDS", 0)
        run(Config(latency="5ms", rounds=36, out="run", no_plot=True), Session(Group(), Listener()))
    assert lines[0] == "measuring the problem: 1 gradient so far"
    assert any(re.fullmatch(r"searching for the step: race \d+, at most about .* left", line) for line in lines)
    rounds = [int(line.split()[1]) for line in lines if line.startswith("round")]
    assert rounds == list(range(37))  # though only rounds 0, 4 and a few more end a block
