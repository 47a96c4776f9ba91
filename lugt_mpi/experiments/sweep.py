"""Many runs in one launch. Each cell is an ordinary run in a folder of its own."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

from lugt_mpi.base import values as check
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.units import counted
from lugt_mpi.config import Config
from lugt_mpi.experiments.axes import is_object, launch_of, products_of
from lugt_mpi.experiments.cells import cells_of
from lugt_mpi.experiments.paper import paper_cells, require_room_for_paper
from lugt_mpi.experiments.plan import Plan, folder_of, lodge, mark_outdated, read_plan, write_plan
from lugt_mpi.experiments.work import Progress, Work
from lugt_mpi.network import Group
from lugt_mpi.results import CHECKPOINT, REFUSED, RESULT, RUN_FILES, RUNS, SWEEP
from lugt_mpi.results.record import Options
from lugt_mpi.run import Session
from lugt_mpi.run.start import taken
lazy from lugt_mpi.experiments.runs_table import require_room_for_table, write_table
lazy from lugt_mpi.results.formats import read_json
lazy from lugt_mpi.results.inputs import require_not_inputs
lazy from lugt_mpi.results.ownership import is_own, require_own

__all__ = ["Outcome", "refusals", "resume_sweep", "start_paper", "start_sweep"]

OWN_OPTIONS = ("shard", "ranks_per_run", "config")  # a run has none of these
OVERSUBSCRIBED = "Ranks outnumber cores, threads counted: times include waiting, and are marked as oversubscribed."


class Outcome(NamedTuple):
    plan: Plan
    folder: Path
    shard: tuple[int, int]
    cells: list[Path]  # of this shard, with a result
    interrupted: bool


def start_sweep(options: Options, session: Session) -> Outcome:
    """Do the cells that have no result yet. The same sweep finds the same folder by default."""
    group = session.group
    given = {name: value for name, value in options.items() if name not in OWN_OPTIONS}
    (products, objects), launch = group.on_each(lambda: (products_of(given), launch_of(given)))
    if len(group.combine(repr([products, list(objects)]), set)) > 1:
        raise InputError("the ranks were given different sweeps: give the same options and objects on all")
    size = _ranks_per_run(options, group)
    cells = group.from_root(lambda: cells_of(products, objects, size or group.size))
    return _sweep(Plan(cells, "sweep", size, objects), launch, options, session)


def start_paper(options: Options, session: Session) -> Outcome:
    cells = paper_cells({name: value for name, value in options.items() if name not in OWN_OPTIONS})
    return _sweep(Plan(cells, "paper", _ranks_per_run(options, session.group)), launch_of(options), options, session)


def resume_sweep(folder: Path, options: Options, session: Session) -> Outcome:
    group, launch = session.group, launch_of(options) | {"out": str(folder)}
    for name in sorted(options.keys() - {*launch, *OWN_OPTIONS}):
        raise InputError(f"--{name.replace('_', '-')} cannot change when a sweep resumes: start a new sweep")
    plan = group.from_root(lambda: read_plan(folder))
    for name in (name for cell in plan.cells for name, value in cell.items() if is_object(value)):
        raise InputError(f"this sweep got its {name} from Python: call lugt_mpi.sweep again, with the same `out`")
    earlier = plan.ranks_per_run if plan.ranks_per_run and group.size % plan.ranks_per_run == 0 else None
    return _sweep(replace(plan, ranks_per_run=_ranks_per_run(options, group) or earlier), launch, options, session)


def refusals(folders: Sequence[str | Path]) -> list[str]:
    return sorted({read_json(path)["reason"] for folder in folders for path in Path(folder).rglob(REFUSED)})


def _sweep(plan: Plan, launch: Options, options: Options, session: Session) -> Outcome:
    group, shard = session.group, _shard(options)
    group.timeout = Config.of(launch).timeout
    out = group.from_root(lambda: launch.get("out") or plan.default_folder(group.size))
    with taken(group, out, shared=True) as (_, folder):
        group.on_root(lambda: _require_room(plan, folder, launch, options.get("config")))
        plan = replace(plan, cells=group.from_root(partial(lodge, plan, folder)))
        work = Work(plan, plan.cells[shard[0] :: shard[1]], shard, folder, launch)
        if launch.get("overwrite"):
            group.on_root(lambda: mark_outdated(folder, work.cells))
        session.say(*_heading(work, group))
        progress = work.go_through(session, is_first_pass=True)
        while not (progress.interrupted or progress.error) and group.from_root(partial(_has_lost, work, progress)):
            session.say(f"Results in {folder} were deleted in mid-run: computing them again.")
            progress = work.go_through(session, is_first_pass=False)
        if progress.error:
            raise InputError(progress.error)
        group.on_root(lambda: _write_table(work))
        if len(progress.refused) == len(plan.cells):
            raise InputError(f"none of the sweep's cells can run. Of the first: {progress.refused[0]}")
        done = [folder_of(work.cells[index], folder) for index in progress.done]
        return Outcome(plan, folder, shard, done, progress.interrupted)


def _heading(work: Work, group: Group) -> list[str]:
    part = ", shard {} of {}".format(*work.shard) * (work.shard[1] > 1)
    size = work.plan.ranks_per_run or group.size
    teams = f", {group.size // size} at a time on {counted(size, 'rank')} each" * (size < group.size)
    crowded = [OVERSUBSCRIBED] * (group.size > 1 and group.layout.oversubscribed)
    return [f"{counted(len(work.cells), 'cell')}{part}{teams}, in {work.folder}", *crowded]


def _has_lost(work: Work, progress: Progress) -> bool:
    cells = (cell for index, cell in enumerate(work.cells) if index not in progress.refused)
    return not all((folder_of(cell, work.folder) / RESULT).exists() for cell in cells)


def _write_table(work: Work) -> None:
    if not (work.folder / SWEEP).exists():
        write_plan(work.plan, work.folder)
    write_table(work.folder, among_shards=work.shard[1] > 1)


def _require_room(plan: Plan, folder: Path, launch: Options, config_file: str | None) -> None:
    if is_own(folder / RESULT) or is_own(folder / CHECKPOINT):
        raise InputError(f"{folder} holds a single run: choose another --out")
    require_own([folder / SWEEP])
    require_room_for_table(folder)
    if plan.kind == "paper":
        require_room_for_paper(folder, not launch.get("no_plot"))
    # One cell must not replace what another reads.
    cells = plan.cells if launch.get("overwrite") else []
    replaced = [folder / RUNS, *(folder_of(cell, folder) / name for cell in cells for name in RUN_FILES)]
    require_not_inputs(replaced, [*plan.cells, {"config": config_file}])


def _shard(options: Options) -> tuple[int, int]:
    given = options.get("shard") or "0/1"
    if not (match := re.fullmatch(r"(\d+)/(\d+)", str(given))) or int(match[1]) >= int(match[2]):
        raise InputError(f"--shard must be I/N with I from 0 to N − 1, not {given!r}")
    return int(match[1]), int(match[2])


def _ranks_per_run(options: Options, group: Group) -> int | None:
    if (given := options.get("ranks_per_run")) is None:
        return None
    try:
        size = cast(int, check.whole(1, 10**9)(given))
    except ValueError as error:
        raise InputError(f"--ranks-per-run must be {error}, not {given!r}") from None
    if group.size % size:
        raise InputError(
            f"--ranks-per-run {size} does not divide the {counted(group.size, 'rank')} of this launch: "
            f"choose a number that does, or launch with mpirun -n {size * max(1, round(group.size / size))}"
        )
    return size
