"""Go through a sweep's cells, with all the ranks on each or with teams of them side by side."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from lugt_mpi.base.errors import InputError, RankError, UnsuitedError
from lugt_mpi.base.interrupts import Interrupts
from lugt_mpi.base.units import counted, show_seconds
from lugt_mpi.config import Config
from lugt_mpi.experiments.axes import is_object
from lugt_mpi.experiments.cells import describe, varying, with_objects
from lugt_mpi.experiments.dealing import Deck
from lugt_mpi.experiments.plan import Plan, folder_of, write_plan
from lugt_mpi.network.group import Team
from lugt_mpi.results import CHECKPOINT, FORMAT_VERSION, OUTDATED, REFUSED, RESULT, SWEEP
from lugt_mpi.results.facts import Facts
from lugt_mpi.results.record import Options, Record
from lugt_mpi.run import Observer, Session, resume, run
from lugt_mpi.run.fingerprint import fingerprint, require_same_inputs
from lugt_mpi.run.preparation import prepare
from lugt_mpi.run.session import Shared
from lugt_mpi.run.start import finished_result
lazy from lugt_mpi.results.formats import write_json
lazy from lugt_mpi.results.ownership import require_own

HALT_CHECK_SECONDS = 0.2  # between two looks at the disk for another team's request to stop
NO_PART_OF_THE_PROBLEM = ("method", "param", "gossip", "local_steps", "step_size", "eta", "alpha", "name")


@dataclass
class Progress:
    """Cells are known by their place in the shard."""

    done: list[int] = field(default_factory=list)
    refused: dict[int, str] = field(default_factory=dict)  # with the reason
    interrupted: bool = False
    error: str | None = None  # the bad input that stopped a team


@dataclass(frozen=True)
class Work:
    plan: Plan
    cells: list[Options]  # of this shard
    shard: tuple[int, int]
    folder: Path
    launch: Options

    def go_through(self, session: Session, is_first_pass: bool) -> Progress:
        group, size = session.group, self.plan.ranks_per_run or session.group.size
        if size == group.size:
            return self._do(iter(range(len(self.cells))), session, session.observer, lambda: None)

        deck = group.from_root(lambda: Deck(self.folder, self.shard, len(self.cells)))
        try:
            if is_first_pass:
                group.on_root(deck.remove_leftovers)
                group.on_each(lambda: _require_in_sight(deck, group.rank) if group.rank % size == 0 else None)
            with group.teams(size) as team:
                progress = self._do_as(team, deck, session)
        finally:
            if group.is_root:
                deck.remove()
        return group.combine(progress, _joined)

    def _do_as(self, team: Team, deck: Deck, session: Session) -> Progress:
        """When one team stops, the others save their cells and stop too."""
        group = team.group
        observer = session.leaders_observer if group.is_root else Observer()
        interrupts = _WithOtherTeams(session.interrupts, team, deck)
        own = replace(session, group=group, observer=observer, interrupts=interrupts, shared=Shared())
        hand = deck.hand(team.number, group.runs_at_once)
        indices = iter(lambda: group.from_root(lambda: next(hand, None)), None)
        try:
            progress = self._do(indices, own, session.observer, team.attend)
        except InputError as error:
            if not group.all_stopped():
                raise RankError(f"rank {group.rank} stopped: {error}") from None
            progress = Progress(error=str(error))
        if group.is_root and (progress.interrupted or progress.error):
            deck.halt()
        return progress if group.is_root else Progress()

    def _do(self, indices: Iterator[int], session: Session, watcher: Observer, attend: Callable[[], None]) -> Progress:
        """`watcher` hears how each cell is going."""
        group, count, varied = session.group, len(self.cells), varying(self.plan.cells)
        quiet = replace(session, runs=len(self.plan.cells))
        progress, began, worked, problem = Progress(), time.monotonic(), 0, None
        for seen, index in enumerate(indices, start=1):
            attend()
            cell, prefix = self.cells[index], f"[{index + 1}/{count}]"
            quiet.observer = _WithinCell(watcher, prefix, attend)
            if self.plan.objects and problem != (problem := {**cell, **dict.fromkeys(NO_PART_OF_THE_PROBLEM)}):
                quiet.shared = Shared()  # which cannot tell one object from another
            try:
                record, fresh = self._cell(cell, quiet)
            except UnsuitedError as error:
                group.on_root(partial(_refuse, folder_of(cell, self.folder), str(error)))
                progress.refused[index], ending, fresh = str(error), f"not run: {error}", False
            else:
                group.on_root(lambda: None if (self.folder / SWEEP).exists() else write_plan(self.plan, self.folder))
                if record.status == "interrupted":
                    return replace(progress, interrupted=True)
                other_ranks = f", from {counted(record.ranks, 'rank')}" * (record.ranks != group.size)
                ending = _ending(Facts.of(record)) + f" (kept{other_ranks})" * (not fresh)
                progress.done.append(index)
            worked += fresh
            left = (time.monotonic() - began) / max(1, worked) * (count / group.runs_at_once - seen)
            session.say(
                f"{prefix} {describe(cell, varied)}: {ending}"
                + (f"; about {show_seconds(left)} left" if fresh and left > 1 else "")
            )
        return progress

    def _cell(self, cell: Options, session: Session) -> tuple[Record, bool]:
        """The cell's result, and whether it was computed now."""
        group, path = session.group, folder_of(cell, self.folder)
        launch, options = {**self.launch, "out": str(path), "no_plot": True}, with_objects(cell, self.plan.objects)
        try:
            config = Config.of({**options, **launch, "overwrite": True})
        except InputError as clash:
            raise UnsuitedError(str(clash)) from None
        begun = group.from_root(
            lambda: not (path / OUTDATED).exists() and any((path / name).exists() for name in (CHECKPOINT, RESULT))
        )
        if not begun:
            names = {name: value for name, value in cell.items() if is_object(value)}
            return run(config, replace(session, object_names=names)), True
        objects = {name: options[name] for name, value in cell.items() if is_object(value)}
        if (record := group.from_root(lambda: finished_result(path))) is None:
            return resume(path, session, launch | objects), True
        if objects or any(isinstance(value, str) and {"/", ":"} & set(value) for value in cell.values()):
            with prepare(config, group, session.shared) as setting:
                require_same_inputs(record.fingerprint, fingerprint(setting), path)
        return record, False


class _WithinCell(Observer):
    def __init__(self, outer: Observer, prefix: str, attend: Callable[[], None]) -> None:
        self._outer, self._prefix, self._attend = outer, prefix, attend

    def progress(self, line: str) -> None:
        self._attend()
        self._outer.progress(f"{self._prefix} {line}")


class _WithOtherTeams(Interrupts):
    def __init__(self, own: Interrupts, team: Team, deck: Deck) -> None:
        super().__init__()
        self._own, self._team, self._deck, self._looked = own, team, deck, time.monotonic()

    def requested(self, max_time: float | None) -> bool:
        self._team.attend()
        if self._team.group.is_root and time.monotonic() - self._looked > HALT_CHECK_SECONDS:
            self._looked, self.signalled = time.monotonic(), self._deck.is_halted()
        return self.signalled or self._own.requested(max_time)


def _require_in_sight(deck: Deck, rank: int) -> None:
    if not deck.path.is_dir():
        raise InputError(
            f"rank {rank} cannot see {deck.path.parent}: with --ranks-per-run, give an --out that all the hosts share"
        )


def _joined(parts: list[Progress]) -> Progress:
    if error := next((part.error for part in parts if part.error), None):
        return Progress(error=error)
    refused = {index: reason for part in parts for index, reason in part.refused.items()}
    done = sorted(index for part in parts for index in part.done)
    return Progress(done, refused, any(part.interrupted for part in parts))


def _refuse(path: Path, reason: str) -> None:
    require_own([path / REFUSED])
    write_json(path / REFUSED, {"format_version": FORMAT_VERSION, "reason": reason})


def _ending(run: Facts) -> str:
    if run.status != "converged":
        return f"{run.ending} after {counted(run.rounds, 'round')}"
    return " and ".join(counted(int(run.to_tol[f"{unit}s"]), unit) for unit in ("round", "exchange"))
