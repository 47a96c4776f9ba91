"""A sweep's folder, and the list of its cells in sweep.json."""

from pathlib import Path

from lugt_mpi.base.errors import InputError
from lugt_mpi.config import Config
from lugt_mpi.experiments.cells import cell_name, set_options
from lugt_mpi.experiments.paper import require_room_for_paper
from lugt_mpi.results import CHECKPOINT, FORMAT_VERSION, OUTDATED, RESULT, RUN_FILES, SWEEP
from lugt_mpi.results.record import Options


def folder_of(cell: Options, folder: Path) -> Path:
    return folder / "cells" / cell_name(cell)


def read_plan(folder: Path) -> tuple[list[Options], str]:
    from lugt_mpi.results.formats import read_json

    plan = read_json(folder / SWEEP)
    if not {"cells", "kind"} <= plan.keys():
        raise InputError(f"{folder / SWEEP} was not written by lugt-mpi")
    return [Config.of(cell).saved() for cell in plan["cells"]], plan["kind"]


def require_room_for_sweep(
    folder: Path, cells: list[Options], launch: Options, kind: str, config_file: str | None
) -> None:
    from lugt_mpi.results.inputs import require_not_inputs
    from lugt_mpi.results.ownership import is_own, require_own

    if is_own(folder / RESULT) or is_own(folder / CHECKPOINT):
        raise InputError(f"{folder} holds a single run: choose another --out")
    require_own([folder / SWEEP])
    if kind == "paper":
        require_room_for_paper(folder, not launch.get("no_plot"))
    if launch.get("overwrite"):  # one cell must not replace what another reads
        replaced = (folder_of(cell, folder) / name for cell in cells for name in RUN_FILES)
        require_not_inputs(replaced, [*cells, {"config": config_file}])


def write_plan(folder: Path, cells: list[Options], kind: str) -> None:
    from lugt_mpi.results.formats import write_json

    write_json(folder / SWEEP, {"format_version": FORMAT_VERSION, "kind": kind, "cells": list(map(set_options, cells))})


def mark_outdated(folder: Path, cells: list[Options]) -> None:
    """So that a sweep which is interrupted and goes on does not keep the old results that it had yet to replace."""
    for cell in cells:
        if (path := folder_of(cell, folder)).is_dir():
            (path / OUTDATED).touch()
