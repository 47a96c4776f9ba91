"""The shipped batch scripts on a real one-node Slurm cluster, in namespaces of its own. Needs root."""

import os
import shlex
import sys
from pathlib import Path

import pytest
from check_kills import outcome
from launching import PRODUCT, flags, launch, mpirun, read_result, wait_for
from testbed import Hosts, is_open_mpi

SCRIPTS = Path(__file__).parents[2] / "scripts"
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
KillOnBadExit=1
MpiDefault=pmix
NodeName={host} CPUs=32
PartitionName=all Nodes={host} Default=YES State=UP
"""


@pytest.fixture(scope="module")
def slurm():
    """Runs a Slurm command on the cluster and returns what it printed."""
    with Hosts(1) as hosts:
        (host,), folder = hosts.names, hosts.folder
        (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        for name in ("state", "spool"):
            (folder / name).mkdir()
        env = {"SLURM_CONF": str(folder / "slurm.conf")}

        def command(*words, expect=0):
            return launch([*hosts.on(host), *words], 60, expect, env=env)

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        hosts.serve(host, "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for((folder / "munge.socket").exists)
        hosts.serve(host, "slurmctld", "-D", env=env)
        hosts.serve(host, "slurmd", "-D", env=env)
        wait_for(lambda: "idle" in command("sinfo", expect=None).stdout, pause=0.3)
        try:
            yield command
        finally:
            command("scancel", "--user=root")
            wait_for_jobs(command)


def wait_for_jobs(slurm):
    wait_for(lambda: not slurm("squeue", "--noheader").stdout, 180, pause=0.5)


def test_a_signalled_job_requeues_itself_and_ends_with_the_uninterrupted_result(slurm, here):
    job = flags(agents=6, topology="ring", step_size=1e-7, rounds=25_000, tol=0, jit="off", no_plot=True)
    launch([*mpirun(2), *PRODUCT, *job, "--out", "whole"])
    number = slurm("sbatch", "--parsable", "--ntasks=2", SCRIPTS / "slurm_run.sbatch", *job).stdout.strip()
    history = here / f"runs/slurm-{number}/history.csv"
    wait_for(lambda: history.exists() and history.stat().st_size > 10_000)
    slurm("scancel", "--signal=USR1", number)  # what --signal does before the time limit
    wait_for_jobs(slurm)

    log = (here / f"slurm-{number}.out").read_text()
    assert "Interrupted" in log
    assert "resuming after round" in log
    assert "Restarts=1" in slurm("scontrol", "show", "job", number).stdout
    assert [read_result(history.parent)[name] for name in ("launches", "ranks")] == [2, 2]
    assert outcome(history.parent) == outcome(here / "whole")


@pytest.mark.any_mpi
def test_a_job_array_completes_a_sweep(slurm, here):
    sweep = flags(agents=4, samples=30, dim=3, seed=[0, 1, 2])
    slurm("sbatch", "--ntasks=2", "--array=0-1", SCRIPTS / "slurm_sweep.sbatch", *sweep)
    wait_for_jobs(slurm)
    cells = [read_result(cell) for cell in here.glob("runs/*/cells/*")]
    assert sorted((cell["config"]["seed"], cell["status"], cell["ranks"]) for cell in cells) == [
        (seed, "converged", 2) for seed in range(3)
    ]


def test_plain_srun_is_refused(slurm, here):
    errors = slurm("srun", "--mpi=none", "--ntasks=2", *PRODUCT, expect=2).stderr
    assert errors.count("does not match") == 1
    assert not (here / "runs").exists()


@pytest.mark.any_mpi
def test_a_requeued_sweep_overwrites_each_cell_once(slurm, here, monkeypatch):
    monkeypatch.setenv("LUGT_OUT", "sweep")
    (here / "sweep.toml").write_text("overwrite = true\nseeds = [0, 1]\n")
    job = flags(config="sweep.toml", agents=4, topology="ring", step_size=1e-7, rounds=100, tol=0, latency="15ms")
    launch([*PRODUCT, "sweep", *job, "--out", "sweep"])
    first, second = sorted(here.glob("sweep/cells/*"))

    submitted = slurm("sbatch", "--parsable", "--ntasks=2", "--array=0", SCRIPTS / "slurm_sweep.sbatch", *job)
    wait_for((first / "checkpoint.npz").exists)
    slurm("scancel", "--signal=USR1", submitted.stdout.strip())
    wait_for_jobs(slurm)
    # The first cell went on where it was, and the second, which the first launch never reached, is new.
    assert [(read_result(cell)["launches"], read_result(cell)["ranks"]) for cell in (first, second)] == [(2, 2), (1, 2)]


@pytest.mark.any_mpi
@pytest.mark.parametrize("script", ["slurm_run.sbatch", "slurm_sweep.sbatch"])
def test_the_scripts_keep_the_sites_default_and_the_exit_code(slurm, here, script):
    """In place of Python, a program whose ranks end one after the other, with the code of a missed tolerance."""
    (here / "python").write_text(
        '#!/bin/sh\ncase "$*" in *--version) exit 0;; esac\n'
        "echo $PMIX_RANK >> ranks; sleep $SLURM_PROCID; echo done >> ranks; exit 4\n"
    )
    (here / "python").chmod(0o755)
    submit = ["sbatch", "--parsable", "--ntasks=2", "--array=0", SCRIPTS / script]
    number = slurm("env", f"PATH={here}:{os.environ['PATH']}", *submit).stdout.strip()
    wait_for_jobs(slurm)
    assert sorted((here / "ranks").read_text().split()) == ["0", "1", "done", "done"]
    assert {"ExitCode=4:0", "Restarts=0"} <= set(slurm("scontrol", "show", "job", number).stdout.split())


@pytest.mark.parametrize("pmi", ["none", "pmi2", "pmix"])
def test_commands_typed_in_an_srun_shell_run_alone_and_its_launchers_still_join(slurm, here, pmi):
    product = shlex.join([*PRODUCT, *flags(agents=4, samples=30, dim=3, no_plot=True)])
    typed = [f"{product} --help > help", f"{product} --out alone"]
    if pmi == "none":
        # Not the task itself, but its child.
        wrapped = shlex.quote(f"timeout 20 {product} --out srun; true")
        typed += [f"srun --overlap --ntasks=2 --mpi={'pmix' if is_open_mpi() else 'pmi2'} sh -c {wrapped}"]
        typed += [f"SLURM_OVERLAP=1 SLURM_MPI_TYPE=none mpirun -n 3 {product} --out mpirun"]
    (here / "typed").write_text("test $SLURM_PROCID = 0 || exit 0\n" + "\n".join(typed) + "\n")
    shell = ["srun", f"--mpi={pmi}", "--ntasks=3", "--pty", "bash", "--norc", "-i", "typed"]
    printed = slurm(sys.executable, "-c", "import pty, sys; pty.spawn(sys.argv[1:])", *shell).stdout
    ranks = {result.parent.name: read_result(result.parent)["ranks"] for result in here.glob("*/result.json")}
    assert ranks == ({"alone": 1, "srun": 2, "mpirun": 3} if pmi == "none" else {"alone": 1}), printed
    assert "usage:" in (here / "help").read_text()
