"""A sweep's folder, and the list of its cells in sweep.json."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from lugt_mpi.base.errors import InputError
from lugt_mpi.config import Config
from lugt_mpi.experiments.axes import CHECKS, Objects
from lugt_mpi.experiments.cells import cell_name, digest, set_options
from lugt_mpi.results import CELLS, FORMAT_VERSION, HISTORY, OUTDATED, RUNS, SWEEP
from lugt_mpi.results.facts import DEFAULTS
from lugt_mpi.results.record import Options
lazy from lugt_mpi.results.formats import read_json, write_json
lazy from lugt_mpi.results.ownership import is_foreign


@dataclass(frozen=True)
class Plan:
    cells: list[Options]
    kind: str = "sweep"  # or "paper"
    ranks_per_run: int | None = None  # None for all
    objects: Objects = field(default_factory=dict)  # sweep.json has only their names

    def default_folder(self, ranks: int) -> str:
        """The same for the same cells on as many ranks. Version 0.1.0 named it after their order as well."""
        options = list(map(set_options, self.cells))
        in_order, in_any = (
            f"runs/{self.kind}-{digest([self.ranks_per_run or ranks, *each])}"
            for each in (options, sorted(options, key=digest))
        )
        return in_order if Path(in_order, SWEEP).exists() else in_any


def folder_of(cell: Options, folder: Path) -> Path:
    return folder / CELLS / cell_name(cell)


def holds_sweep(folder: Path) -> bool:
    # A user's sweep.json may lie beside a run. With no run there, reading it says what is wrong with it.
    return (folder / SWEEP).exists() and not (is_foreign(folder / SWEEP) and (folder / HISTORY).exists())


def read_plan(folder: Path) -> Plan:
    plan = read_json(folder / SWEEP)
    cells = plan.get("cells")
    if not ("kind" in plan and isinstance(cells, list) and cells and all(isinstance(cell, dict) for cell in cells)):
        raise InputError(f"{folder / SWEEP} was not written by lugt-mpi")
    Config.of(dict.fromkeys({name for cell in cells for name in cell} - CHECKS.keys()))  # which refuses any
    return Plan([DEFAULTS | cell for cell in cells], plan["kind"], plan.get("ranks_per_run"))


def lodge(plan: Plan, folder: Path) -> list[Options]:
    """Write the plan. Cells that are there already keep their order, so that each shard keeps its own."""
    if (folder / SWEEP).exists():
        earlier = read_plan(folder).cells
        if set(map(cell_name, earlier)) == set(map(cell_name, plan.cells)):
            plan = replace(plan, cells=earlier)
        else:
            (folder / RUNS).unlink(missing_ok=True)
    write_plan(plan, folder)
    return plan.cells


def write_plan(plan: Plan, folder: Path) -> None:
    about = {"format_version": FORMAT_VERSION, "kind": plan.kind, "ranks_per_run": plan.ranks_per_run}
    write_json(folder / SWEEP, about | {"cells": list(map(set_options, plan.cells))})


def mark_outdated(folder: Path, cells: list[Options]) -> None:
    """So that a sweep which is interrupted and goes on does not keep the old results that it had yet to replace."""
    for cell in cells:
        if (path := folder_of(cell, folder)).is_dir():
            (path / OUTDATED).touch()
