"""runs.csv: a row for each cell of a sweep, with the options that vary and what came of them."""

import csv
from pathlib import Path
from typing import NamedTuple

from lugt_mpi.experiments.axes import CHECKS, PARAM
from lugt_mpi.experiments.cells import cell_name, flattened, shown, varying
from lugt_mpi.experiments.plan import read_plan
from lugt_mpi.results import CELLS, CHECKPOINT, OUTDATED, REFUSED, RESULT, RUNS, SWEEP
from lugt_mpi.results.facts import COSTS, DEFAULTS, Facts
from lugt_mpi.results.formats import read_json, read_record, write_csv
from lugt_mpi.results.ownership import is_own, refuse_foreign
from lugt_mpi.results.record import Options, Record

NOT_RUN, UNFINISHED = "not run", ("pending", "interrupted")
FINAL = ("objective", "stationarity", "consensus_error", "objective_gap", "distance", "test_loss", "test_accuracy")
NUMBERS = ("step", *(f"{cost}_to_tol" for cost in COSTS), *(f"{cost}_used" for cost in COSTS), *FINAL, "ranks")
OUTCOME = ("status", *NUMBERS, "oversubscribed", "time_caveats", "reason", "cell")


class Run(NamedTuple):
    options: Options
    outcome: dict[str, object]  # some of OUTCOME
    settled: Options  # the options, with the defaults that depend on others filled in; empty without a result


class RunsTable(NamedTuple):
    varied: list[str]  # the columns before OUTCOME
    rows: list[dict[str, object]]

    @property
    def columns(self) -> list[str]:
        return [*self.varied, *OUTCOME]

    @property
    def finished(self) -> bool:
        return not any(row["status"] in UNFINISHED for row in self.rows)


def table_of(folder: Path, cells: list[Options] | None = None) -> RunsTable:
    """Of these cells. By default, of the folder's plan and of what earlier sweeps have finished there."""
    runs = _all_runs(folder) if cells is None else [_run_in(folder / CELLS / cell_name(cell), cell) for cell in cells]
    flat = [flattened(run.options) for run in runs]
    columns: dict[str, list[object]] = {}
    for name in varying(run.options for run in runs):
        values = [
            run.settled.get(name) if own.get(name) is None else own[name] for run, own in zip(runs, flat, strict=True)
        ]
        if name == "agents" and len(set(values) - {None}) < 2:  # given in one cell, and implied by files in another
            continue
        # pandas drops the rows that lack a value from a grouping, so only a column of numbers has gaps.
        gap = "none" if any(not isinstance(value, int | float | None) for value in values) else None
        columns[_column(name)] = [gap if value is None else _in_a_cell(value) for value in values]
    rows = [{name: values[index] for name, values in columns.items()} | run.outcome for index, run in enumerate(runs)]
    return RunsTable(list(columns), rows)


def write_table(folder: Path, among_shards: bool) -> None:
    """A shard that ends with this one may have written a fuller table just before, so then look again."""
    table = table_of(folder)
    require_room_for_table(folder)
    write_csv(folder / RUNS, table.columns, ([row.get(name) for name in table.columns] for row in table.rows))
    if among_shards and not table.finished and table_of(folder).finished:
        write_table(folder, False)


def require_room_for_table(folder: Path) -> None:
    path = folder / RUNS
    refuse_foreign([path] * (path.is_symlink() or (path.exists() and not _is_own_table(path))))


def _is_own_table(path: Path) -> bool:
    """Any column that a sweep would not write is the user's work."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            header = next(csv.reader(file), [])
    except OSError, ValueError, csv.Error:
        return False
    others = set(header) - {*OUTCOME, *CHECKS}
    if others and is_own(path.with_name(SWEEP)):
        others -= {_column(name) for run in _all_runs(path.parent) for name in flattened(run.options)}
    return {"status", "rounds_to_tol", "cell"} <= set(header) and not others


def _column(name: str) -> str:
    parameter = name.removeprefix(PARAM)
    return name if parameter in (*CHECKS, *OUTCOME) else parameter


def _in_a_cell(value: object) -> object:
    return shown(value) if isinstance(value, str | int | float) else str(value)


def _all_runs(folder: Path) -> list[Run]:
    planned = {cell_name(cell): cell for cell in read_plan(folder).cells}
    earlier = sorted(path.parent for path in (folder / CELLS).glob(f"*/{RESULT}") if path.parent.name not in planned)
    runs = [_run_in(folder / CELLS / name, cell) for name, cell in planned.items()]
    finished = [run for run in (_run_in(path, None) for path in earlier) if run.outcome["status"] not in UNFINISHED]
    return runs + finished


def _run_in(path: Path, cell: Options | None) -> Run:
    """Without a `cell`, the options are those of the result."""
    outcome: dict[str, object] = {"status": "pending", "cell": path.name}
    if (path / RESULT).exists() and not (path / OUTDATED).exists():
        record = read_record(path / RESULT)
        facts = Facts.of(record)
        found = {PARAM + name: value for name, value in record.parameters.items()}
        settled = facts.options | found | {"agents": record.agents}
        return Run(cell or DEFAULTS | record.config, outcome | _outcome(record, facts), settled)
    if (path / CHECKPOINT).exists() and not (path / OUTDATED).exists():
        outcome["status"] = "interrupted"
    elif (path / REFUSED).exists():
        outcome |= {"status": NOT_RUN, "reason": read_json(path / REFUSED)["reason"]}
    return Run(cell or dict(DEFAULTS), outcome, {})


def _outcome(record: Record, facts: Facts) -> dict[str, object]:
    final = record.final or {}
    return {
        "status": record.status,
        "step": record.step_size,
        **{f"{cost}_to_tol": value for cost, value in facts.to_tol.items()},
        **{f"{cost}_used": final.get("round" if cost == "rounds" else cost) for cost in COSTS},
        **{name: final.get(name) for name in FINAL},
        "ranks": record.ranks,
        "oversubscribed": record.environment.oversubscribed,
        "time_caveats": ", ".join(facts.time_caveats) or None,
        "reason": record.cause,
    }
