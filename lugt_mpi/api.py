"""The Python interface: `solve`, `resume`, `load` and their `Result`."""

import os
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from lugt_mpi import run as running
from lugt_mpi.base.errors import InputError, RankError
from lugt_mpi.config import Config
from lugt_mpi.data.sources import is_shared
from lugt_mpi.experiments.loaded import Result, read_result
from lugt_mpi.methods import AnyMethod
from lugt_mpi.network import Group, connect
from lugt_mpi.problems.own import AgentObjective

if TYPE_CHECKING:
    pass

__all__ = ["Result", "load", "resume", "solve"]

Pair: TypeAlias = tuple[object, object]
Data: TypeAlias = str | os.PathLike[str] | Pair | Sequence[Pair] | Callable[[int], Pair]


def solve(
    data: Data | None = None,
    *,
    problem: str | Callable[[int, int], AgentObjective] = "least-squares",
    topology: object = "grid",
    method: str | type[AnyMethod] = "lu-gt",
    comm: Any = None,
    out: str | os.PathLike[str] | None = None,
    **options: object,
) -> Result:
    """Run one optimization. Under MPI, every rank of `comm` makes this call.

    data: a pair (A, b) to split among the agents, of which rank 0's is used; a list
        with a pair for each agent; a function from an agent to its pair; or a path, as for --data.
    problem: least-squares, logistic, softmax, or a function (agent, agents) that returns that agent's objective.
    topology: a networkx graph, a list of them to use in turn, a name or a file.
    comm: an mpi4py communicator. By default, all ranks under mpirun, and else this process alone.
    out: a folder for the run's files and checkpoints. By default nothing is kept on disk.
    options: any other option of `run`, with underscores, such as local_steps=10.

    Raises InputError for bad input, and RankError if another rank fails. Divergence is a `status`.
    """
    options |= {"data": data, "problem": problem, "topology": topology, "method": method}
    with _session(comm) as session, ExitStack() as cleanup:
        for name in ("data", "test_data"):
            options[name] = _agreed_data(session.group, options.get(name), name)
        if out is None:
            out = session.group.from_root(lambda: cleanup.enter_context(tempfile.TemporaryDirectory()))
            options = {"no_plot": True, "checkpoint_every": 0, **options}
        running.run(session.group.on_each(lambda: Config.of({**options, "out": out})), session)
        return session.group.from_root(lambda: load(out))


def resume(folder: str | os.PathLike[str], *, comm: Any = None, **options: object) -> Result:
    """Continue an interrupted run. Pass again whatever `solve` got as an object, such as data=(A, b)."""
    with _session(comm) as session:
        for name in ("data", "test_data"):
            if (data := _agreed_data(session.group, options.pop(name, None), name)) is not None:
                options[name] = data
        running.resume(Path(folder), session, options)
        return session.group.from_root(lambda: load(folder))


def load(folder: str | os.PathLike[str]) -> Result:
    """Read a saved run. This needs no MPI."""
    return read_result(Path(folder))


def _agreed_data(group: Group, data: object, name: str) -> object:
    """Only rank 0 needs the data that it splits. Any other kind must be given on all ranks."""
    if group.broadcast(is_shared(data)):
        return data if group.is_root else (None, None)
    if len(group.combine(data is None, set)) > 1:
        raise InputError(f"some ranks got {name} and some did not: give it on all")
    return data


@contextmanager
def _session(comm: Any) -> Iterator[running.Session]:
    group = connect(comm)
    try:
        yield running.Session(group)
    except (InputError, RankError):
        raise
    except BaseException:
        group.raise_alarm(f"rank {group.rank} failed:\n{traceback.format_exc()}")
        raise
    finally:
        group.close()
