"""Ranks that run free, under a real launcher: killed, frozen and failing."""

import os
import signal

import numpy as np
import pytest
from check_asynchronous import on_ranks
from launching import PRODUCT, descendants, finish, flags, kill, launch, mpirun, read_result, start, wait_for
from numpy.testing import assert_allclose
from test_launches import with_objective

from lugt_mpi import solve

pytestmark = pytest.mark.launches


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_simulated_solution_in_as_many_steps(here):
    options = {
        "agents": 4,
        "samples": 30,
        "dim": 2,
        "tol": 1e-10,
        "asynchronous": True,
        "local_steps": 1,
        "step_size": 0.02,
    }
    options |= {"gradient_time": "10ms", "slow": "1:2", "latency": "4ms"}
    on_ranks(options, 4, here / "run", killed_at=5)
    result, simulated = read_result("run"), solve(**options, clock="simulated")
    assert (result["status"], result["launches"], result["asynchronous"]["order"]) == ("converged", 2, "free")
    assert_allclose(np.load("run/solution.npz")["x"], simulated.x, atol=1e-3)
    assert result["final"]["tracking_drift"] < 1e-11
    # Not in as many rounds: on busy cores they last longer, and so are fewer.
    assert result["asynchronous"]["steps"] == pytest.approx(simulated.record["asynchronous"]["steps"], rel=0.2)
    assert result["seconds_to_tol"] > 0.8 * simulated.record["seconds_to_tol"]


def test_an_exception_in_a_step_ends_the_job(here):
    options = with_objective("assert not (self.agent == 2 and self.calls > 400), 'out of luck'")
    errors = launch([*mpirun(3), *PRODUCT, *flags(**options, asynchronous=True)], 60, expect=1).stderr
    assert errors.count("AssertionError: out of luck") == 1


@pytest.mark.parametrize("fate", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)])
def test_a_rank_that_dies_or_freezes_ends_the_job(here, fate):
    options = with_objective("if self.agent == 2: open('pid', 'w').write(str(os.getpid())) if self.calls == 1 else 0")
    options |= {"asynchronous": True, "gradient_time": "2ms", "rounds": 10**8, "timeout": "4s", "out": "run"}
    process = start([*mpirun(3), *PRODUCT, *flags(**options)])
    try:
        wait_for(lambda: (here / "run/history.csv").exists() and (here / "run/history.csv").stat().st_size > 2000)
        victim = int((here / "pid").read_text())
        assert victim in descendants(process.pid)
        os.kill(victim, fate)
        done = finish(process, 60)
    finally:
        if process.poll() is None:
            kill(process)
    assert done.returncode
    assert fate == signal.SIGKILL or done.stderr.count("No answer from rank 2.") == 1
