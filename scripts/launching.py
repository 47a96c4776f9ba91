"""Start the product and other programs under a time limit. Shared by the scripts and the tests."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

PRODUCT = [sys.executable, "-m", "lugt_mpi"]
# An MPI wheel puts its launcher beside Python, and only that one matches its library.
SEARCH_PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
ENVIRONMENT = {
    "PATH": SEARCH_PATH,
    "OMP_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",  # Open MPI 4
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",  # Open MPI 5
}


def mpirun(ranks):
    """The words before a command; none for one process."""
    return [shutil.which("mpirun", path=SEARCH_PATH) or "mpirun", "-n", str(ranks)] if ranks > 1 else []


def start(command, cwd=None, env=None):
    return subprocess.Popen(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, **ENVIRONMENT, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def descendants(pid):
    """From Linux's /proc; elsewhere, none."""
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, listing.read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def kill(process):
    """The launcher and its ranks, which are in process groups of their own, with no warning."""
    for pid in [process.pid, *descendants(process.pid)]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return process.communicate()


@contextmanager
def busy_cores():
    busy = [start([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for process in busy:
            kill(process)


def finish(process, limit=120):
    try:
        output, errors = process.communicate(timeout=limit)
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"{process.args} took over {limit} s: {kill(process)}") from None
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def launch(command, limit=120, expect=0, **where):
    """Run to the end. The result also has `seconds`."""
    began = time.perf_counter()
    done = finish(start(command, **where), limit)
    done.seconds = time.perf_counter() - began
    if expect is not None and done.returncode != expect:
        raise RuntimeError(f"{done.args} exited with {done.returncode}, not {expect}:\n{done.stdout}\n{done.stderr}")
    return done


def flags(**options):
    """local_steps=2, no_plot=True as --local-steps 2 --no-plot."""
    words = []
    for name, value in options.items():
        values = [] if value is True else value if isinstance(value, list) else [value]
        words += ["--" + name.replace("_", "-"), *map(str, values)]
    return words


def run_product(out, before=(), limit=600, **options):
    """One run into `out`. Its result.json, with `wall` seconds and the `rows` of ranks.csv."""
    done = launch([*before, *PRODUCT, *flags(out=out, overwrite=True, no_plot=True, **options)], limit)
    rows = list(csv.DictReader(Path(out, "ranks.csv").read_text().splitlines()))
    return {**read_result(out), "wall": done.seconds, "rows": rows}


def read_result(folder):
    return json.loads(Path(folder, "result.json").read_text())


def wait_for(condition, limit=60, pause=0.01):
    deadline = time.monotonic() + limit
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {limit} s in vain")
        time.sleep(pause)
