"""The Python interface: `solve`, `sweep`, `resume` and `load`."""

import os
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lugt_mpi import run as running
from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError, RankError
from lugt_mpi.config import Config
from lugt_mpi.data.sources import is_shared
from lugt_mpi.experiments.loaded import Result, Sweep, read_result
from lugt_mpi.methods import AnyMethod
from lugt_mpi.network import Group, connect
from lugt_mpi.problems.own import AgentObjective
from lugt_mpi.run.callback import Callback
lazy from lugt_mpi.experiments.option_files import over_file
lazy from lugt_mpi.experiments.plan import holds_sweep
lazy from lugt_mpi.experiments.runs_table import table_of
lazy from lugt_mpi.experiments.sweep import Outcome, resume_sweep, start_sweep

if TYPE_CHECKING:
    from torch.utils.data import Dataset

__all__ = ["Result", "Sweep", "load", "resume", "solve", "sweep"]

type Pair = tuple[object, object]
type Data = str | os.PathLike[str] | Pair | Sequence[Pair] | Callable[[int], Pair]


def solve(
    data: "Data | Dataset | Sequence[Dataset] | None" = None,
    *,
    problem: str | Callable[..., AgentObjective] | None = None,
    topology: object = "grid",
    method: str | type[AnyMethod] = "lu-gt",
    comm: Any = None,
    out: str | os.PathLike[str] | None = None,
    callback: Callback | None = None,
    **options: object,
) -> Result:
    """Run one optimization. Under MPI, every rank of `comm` makes this call.

    data: a pair (A, b) to split among the agents, of which rank 0's is used; a list
        with a pair for each agent; a function from an agent to its pair; or a path, as for --data.
        With model=, also a torch Dataset, or a list with one for each agent.
    problem: least-squares (the default; softmax with model=), logistic, softmax, or a function (agent, agents) that
        returns that agent's objective. With data, that function also gets the agent's A and b.
    topology: a networkx graph, a list of them to use in turn, a name or a file.
    comm: an mpi4py communicator. By default, all ranks under mpirun, and else this process alone.
    out: a folder for the run's files and checkpoints. By default nothing is kept on disk.
    callback: called on each rank with x̄ and the round, at each record. If it returns True, the run is interrupted.
    options: any other option of `run`, with underscores, such as local_steps=10.

    Raises InputError for bad input, and RankError if another rank fails. Divergence is a `status`.
    """
    options |= {"data": data, "problem": problem, "topology": topology, "method": method}
    with _session(comm, callback) as session, ExitStack() as cleanup:
        for name in ("data", "test_data"):
            options[name] = _agreed_data(session.group, options.get(name), name)
        if out is None:
            out = session.group.from_root(lambda: cleanup.enter_context(tempfile.TemporaryDirectory()))
            options = {"no_plot": True, "checkpoint_every": 0, **options}
        running.run(session.group.on_each(lambda: Config.of({**options, "out": out})), session)
        return session.group.from_root(lambda: read_result(Path(out)))


def sweep(
    data: object = None, *, comm: Any = None, out: str | os.PathLike[str] | None = None, **options: object
) -> Sweep:
    """Run every combination of the values that are given as lists. Under MPI, every rank of `comm` makes this call.

    options: those of `solve`, such as rho=[0.1, 0.01] or param={"beta": [0.5, 0.9]}. Objects go by their keys in a
        dict, as in topology={"petersen": graph, "ring": "ring"}. Also:
    settings: cells that are not a product, as in {"LED": {"method": "led", "local_steps": 10}, ...}.
    config: a sweep file, for the options that are not given here.
    ranks_per_run: run cells side by side, on this many ranks each.
    out: the sweep's folder, where finished cells are kept and a further call goes on. By default nothing is kept.
    """
    if "callback" in options:
        raise InputError("a sweep takes no callback: call solve for the runs that need one")
    options |= {name: value for name, value in {"data": data, "out": out}.items() if value is not None}
    with _session(comm) as session, ExitStack() as cleanup:
        group = session.group
        if options.get("config") is not None:
            options = group.on_each(lambda: over_file(str(options["config"]), options))
        if not (is_kept := options.get("out") is not None):
            scratch = group.from_root(lambda: cleanup.enter_context(tempfile.TemporaryDirectory()))
            options = {"checkpoint_every": 0, **options, "out": scratch}
        return _sweep_of(start_sweep(options, session), group, is_kept)


def resume(
    folder: str | os.PathLike[str], *, comm: Any = None, callback: Callback | None = None, **options: object
) -> Result | Sweep:
    """Continue an interrupted run or sweep. Pass again whatever `solve` got as an object, such as data=(A, b)."""
    with _session(comm, callback) as session:
        if session.group.from_root(lambda: holds_sweep(Path(folder))):
            if session.callback:
                raise InputError("a sweep takes no callback: drop it")
            return _sweep_of(resume_sweep(Path(folder), options, session), session.group, True)
        for name in ("data", "test_data"):
            if (data := _agreed_data(session.group, options.pop(name, None), name)) is not None:
                options[name] = data
        running.resume(Path(folder), session, options)
        return session.group.from_root(lambda: read_result(Path(folder)))


def load(folder: str | os.PathLike[str]) -> Result | Sweep:
    """Read a saved run or sweep. This needs no MPI."""
    path = Path(folder)
    return Sweep(table_of(path), path) if holds_sweep(path) else read_result(path)


def _sweep_of(outcome: Outcome, group: Group, is_kept: bool) -> Sweep:
    def read() -> Sweep:
        return Sweep(table_of(outcome.folder, outcome.plan.cells), outcome.folder, is_kept)

    return group.from_root(read)


def _agreed_callback(group: Group, callback: Callback | None) -> Callback | None:
    """If one rank has a callback, all must help to compute what it sees."""
    if group.anyone(not (callback is None or callable(callback))):
        raise InputError("callback must be a function of x̄ and the round")
    return _ignore if group.anyone(callback is not None) and callback is None else callback


def _ignore(x_mean: Array, round: int) -> None: ...


def _agreed_data(group: Group, data: object, name: str) -> object:
    """Only rank 0 needs the data that it splits. Any other kind must be given on all ranks."""
    if group.broadcast(is_shared(data)):
        return data if group.is_root else (None, None)
    if len(group.combine(data is None, set)) > 1:
        raise InputError(f"some ranks got {name} and some did not: give it on all")
    return data


@contextmanager
def _session(comm: Any, callback: Callback | None = None) -> Iterator[running.Session]:
    group = connect(comm)
    try:
        yield running.Session(group, callback=_agreed_callback(group, callback))
    except InputError, RankError:
        raise
    except BaseException:
        group.raise_alarm(f"rank {group.rank} failed:\n{traceback.format_exc()}")
        raise
    finally:
        group.close()
