"""Every combination of some options, in one launch. Each cell is an ordinary run in a folder of its own."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lugt_mpi.base.errors import InputError, UnsuitedError
from lugt_mpi.base.units import counted, show_seconds
from lugt_mpi.config import Config
from lugt_mpi.experiments.cells import describe, digest, expand, set_options
from lugt_mpi.experiments.plan import folder_of, mark_outdated, require_room_for_sweep, write_plan
from lugt_mpi.results import CHECKPOINT, FORMAT_VERSION, OUTDATED, REFUSED, RESULT, SWEEP
from lugt_mpi.results.facts import Facts
from lugt_mpi.results.record import Options, Record
from lugt_mpi.run import Observer, Session, resume, run
from lugt_mpi.run.fingerprint import fingerprint, require_same_inputs
from lugt_mpi.run.preparation import prepare
from lugt_mpi.run.start import finished_result, taken

__all__ = ["expand", "refusals", "sweep"]


class Outcome(NamedTuple):
    folder: Path
    cells: list[Path]  # of this shard, with a result
    interrupted: bool


def sweep(
    cells: list[Options],
    launch: Options,
    shard: tuple[int, int],
    session: Session,
    kind: str = "sweep",
    config_file: str | None = None,
) -> Outcome:
    """Do the cells of this shard that have no result yet. The same launch finds the same folder by default."""
    group = session.group
    out = launch.get("out") or f"runs/{kind}-{digest([group.size, *map(set_options, cells)])}"
    own = cells[shard[0] :: shard[1]]
    with taken(group, out, shared=True) as (_, folder):
        group.on_root(lambda: require_room_for_sweep(folder, cells, launch, kind, config_file))
        plan = partial(write_plan, folder, cells, kind)
        group.on_root(plan)
        if launch.get("overwrite"):
            group.on_root(lambda: mark_outdated(folder, own))
        part = f", shard {shard[0]} of {shard[1]}" * (shard[1] > 1)
        session.say(f"{counted(len(own), 'cell')}{part}, in {folder}")
        quiet = replace(session, observer=Observer(), runs=len(cells))
        outcome = _go_through(own, folder, launch, session, quiet, plan)
        while not outcome.interrupted and group.from_root(partial(_has_lost_cells, outcome)):
            session.say(f"Results in {folder} were deleted in mid-run: computing them again.")
            outcome = _go_through(own, folder, launch, session, quiet, plan)
        if not (outcome.cells or outcome.interrupted) and shard[1] == 1:
            raise InputError("none of the sweep's cells can run, for the reasons above")
        return outcome


def _go_through(
    cells: list[Options],
    folder: Path,
    launch: Options,
    session: Session,
    quiet: Session,
    restore_plan: Callable[[], None],
) -> Outcome:
    group = session.group
    done: list[Path] = []
    began, worked = time.monotonic(), 0
    for index, cell in enumerate(cells):
        path = folder_of(cell, folder)
        quiet.observer = _WithinCell(session.observer, f"[{index + 1}/{len(cells)}]")
        try:
            record, fresh = _cell(cell, path, launch, quiet)
        except UnsuitedError as error:
            group.on_root(partial(_refuse, path, str(error)))
            ending, fresh = f"not run: {error}", False
        else:
            group.on_root(lambda: None if (folder / SWEEP).exists() else restore_plan())
            facts = Facts.of(record)
            if facts.status == "interrupted":
                return Outcome(folder, done, True)
            other_ranks = f", from {counted(facts.ranks, 'rank')}" * (facts.ranks != group.size)
            ending = _ending(facts) + f" (kept{other_ranks})" * (not fresh)
            done.append(path)
        worked += fresh
        left = (time.monotonic() - began) / max(1, worked) * (len(cells) - index - 1)
        session.say(
            f"[{index + 1}/{len(cells)}] {describe(cell)}: {ending}"
            + f"; about {show_seconds(left)} left" * (fresh and left > 1)
        )
    return Outcome(folder, done, False)


def _has_lost_cells(outcome: Outcome) -> bool:
    return not all((path / RESULT).exists() for path in outcome.cells)


def refusals(folders: Sequence[str | Path]) -> list[str]:
    from lugt_mpi.results.formats import read_json

    return sorted({read_json(path)["reason"] for folder in folders for path in Path(folder).rglob(REFUSED)})


class _WithinCell(Observer):
    def __init__(self, outer: Observer, prefix: str) -> None:
        self._outer, self._prefix = outer, prefix

    def progress(self, line: str) -> None:
        self._outer.progress(f"{self._prefix} {line}")


def _cell(cell: Options, path: Path, launch: Options, session: Session) -> tuple[Record, bool]:
    """The cell's result, and whether it was computed now."""
    group = session.group
    launch = {**launch, "out": str(path), "no_plot": True}
    config = Config.of({**cell, **launch, "overwrite": True})
    begun = group.from_root(
        lambda: not (path / OUTDATED).exists() and any((path / n).exists() for n in (CHECKPOINT, RESULT))
    )
    if not begun:
        return run(config, session), True
    if (record := group.from_root(lambda: finished_result(path))) is None:
        return resume(path, session, launch), True
    if any(
        "/" in str(cell[name]) or ":" in str(cell[name])
        for name in ("data", "test_data", "problem", "topology", "weights", "method")
    ):
        with prepare(config, group, session.shared) as setting:
            require_same_inputs(record.fingerprint, fingerprint(setting), path)
    return record, False


def _refuse(path: Path, reason: str) -> None:
    from lugt_mpi.results.formats import write_json
    from lugt_mpi.results.ownership import require_own

    require_own([path / REFUSED])
    path.mkdir(parents=True, exist_ok=True)
    write_json(path / REFUSED, {"format_version": FORMAT_VERSION, "reason": reason})


def _ending(run: Facts) -> str:
    if run.status != "converged":
        return f"{run.ending} after {counted(run.rounds, 'round')}"
    return " and ".join(counted(int(run.to_tol[f"{unit}s"]), unit) for unit in ("round", "exchange"))
