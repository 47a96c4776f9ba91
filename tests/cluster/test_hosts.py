"""A job across three hosts. Needs root; .ci/run runs this on each MPI."""

from pathlib import Path

import numpy as np
import pytest
from launching import PRODUCT, launch, run_product
from testbed import Hosts, is_open_mpi

from lugt_mpi import load, solve
from lugt_mpi.network.launch import _links_pmix

HOSTFILES = Path(__file__).parents[2] / "hostfiles"
JOB = {"topology": "ring", "dim": 2000, "samples": 4, "regularizer": "l2", "step_size": 1e-6, "rounds": 20, "tol": 0}


def shipped(hosts):
    return (HOSTFILES / f"{'openmpi' if is_open_mpi() else 'mpich'}-{hosts}").read_text()


def test_a_job_across_three_hosts_uses_the_link(here):
    with Hosts(3) as hosts:
        text = shipped("three-hosts")
        for number, name in enumerate(hosts.names, start=1):
            text = text.replace(f"node{number}", name)
        (here / "hostfile").write_text(text)
        result = run_product("run", hosts.mpirun(here / "hostfile", 25), limit=200, **JOB)
        sent = [hosts.bytes_sent(name) for name in hosts.names]
    assert [row["host"] for row in result["rows"]] == np.repeat(hosts.names, [9, 8, 8]).tolist()
    # Each host's stretch of the ring has two ends.
    assert min(sent) > 2 * result["exchanges"] * 2000 * 8
    np.testing.assert_allclose(load("run").x, solve(**JOB).x, rtol=0, atol=1e-12)


def test_the_counters_follow_the_exchanges(here):
    """With the monitor all but off, what crosses the link is the method's messages and little else."""
    with Hosts(3) as hosts:
        job = {**JOB, "rounds": 500, "record_every": 500, "reference": "none"}
        result = run_product("run", hosts.one_rank_each(), limit=100, **job)
        sent = [hosts.bytes_sent(name) for name in hosts.names]
    for counted, row in zip(sent, result["rows"], strict=True):
        assert counted == pytest.approx(1.1 * int(row["bytes_sent"]), rel=0.09)


def test_the_hostfile_for_one_host(here):
    (here / "hostfile").write_text(shipped("one-host"))
    with Hosts(1) as hosts:
        assert run_product("run", hosts.mpirun(here / "hostfile", 3), limit=100, **JOB)["ranks"] == 3


def test_open_mpis_launcher_is_refused_only_by_an_mpich_without_pmix(here):
    if is_open_mpi():
        pytest.skip("needs MPICH")
    launcher = ["/usr/bin/mpirun.openmpi", "-n", "2"]
    assert launch([*launcher, *PRODUCT], 60, expect=2).stderr.count("does not match") == 1
    # Debian has no MPICH with PMIx. This part of its Open MPI links PMIx in the same way.
    (component,) = Path("/usr/lib").glob("*/openmpi/lib/openmpi3/mca_pmix_ext3x.so")
    assert _links_pmix(str(component))
