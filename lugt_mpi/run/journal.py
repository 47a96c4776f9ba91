"""What a run keeps on disk as it goes: its history and its checkpoints."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.engine.asynchronous.agents import AsynchronousStepper
from lugt_mpi.engine.compiled.switch import Jit, SwitchingStepper
from lugt_mpi.engine.loop import Engine, Snapshot
from lugt_mpi.engine.system import System
from lugt_mpi.results import HISTORY
from lugt_mpi.run import checkpoint
from lugt_mpi.run.notes import AttemptNotes, EngineNotes, Notes
lazy from lugt_mpi.results.history import HistoryFile

if TYPE_CHECKING:
    from lugt_mpi.results.folder import Folder

PENDING = "pending"


class Journal:
    def __init__(self, system: System, path: Path, folder: Folder | None, notes: Notes, jit: Jit, every: float):
        """Rank 0 alone has the `folder`. A checkpoint is due `every` so many seconds, or never if that is 0."""
        self.path, self.notes, self.jit = path, notes, jit
        self.checkpoint_seconds = 0.0
        self._system, self._folder, self._every = system, folder, every
        self._saved_at = time.monotonic()
        self._history = system.group.on_root(self._open_history)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._history:
            self._history.close()

    def append(self, columns: dict[str, Array]) -> None:
        """On rank 0."""
        assert self._history
        self._history.append(columns)
        self.notes.attempt.history_rows += len(columns["round"])
        self.notes.attempt.final = {name: values[-1].item() for name, values in columns.items()}

    def is_intact(self) -> bool:
        """On rank 0, false once the folder or its history has been deleted."""
        return not (self._folder and self._history) or self._folder.is_intact(self._history)

    def checkpoint_is_due(self) -> bool:
        return bool(self._folder) and (0 < self._every <= time.monotonic() - self._saved_at or not self.is_intact())

    def save(self, system: System, engine: Engine | None = None, more: Mapping[str, Array] | None = None) -> None:
        """The notes, and the engine if one is running. `system` is the engine's, which may be a model's."""
        began, notes = time.monotonic(), self.notes
        arrays: dict[str, Array] = {}
        self.mend(system)
        notes.engine, notes.jit_used = None, self.jit.used
        if engine:
            position, counts, arrays, pending = engine.snapshot()
            assert pending is not None
            rows = checkpoint.rows_of(system, _shapes(arrays))
            rows[PENDING], arrays[PENDING] = "agents", pending
            for name, array in {**(more or {}), **(engine.clock.arrays() if engine.clock else {})}.items():
                rows[name], arrays[name] = "shared", array
            notes.engine = EngineNotes(position, counts, _stepper_of(engine).compiled_from, rows)
        if self._history:
            self._history.sync()
        checkpoint.save(system, self.path, notes, arrays)
        system.group.broadcast(None)  # or the wait for the disk would count as the next exchange
        self._saved_at = time.monotonic()
        self.checkpoint_seconds += self._saved_at - began

    def restore(self, system: System, engine: Engine) -> dict[str, Array]:
        """Take a new engine to where the saved one was. Returns all the arrays that were saved."""
        saved, stepper = self.notes.engine, _stepper_of(engine)
        assert saved
        # A shared array that chanced to have a row for each agent of a rank was saved once for each rank.
        shapes = _shapes(stepper.arrays()) | stepper.rehearsed_shapes
        here = checkpoint.rows_of(system, shapes)
        mistaken = [name for name in saved.rows if shapes.get(name) and here[name] == "shared" != saved.rows[name]]
        arrays = checkpoint.read_arrays(system, self.path, saved.rows | dict.fromkeys(mistaken, "shared"))
        arrays |= {name: arrays[name][: shapes[name][0]] for name in mistaken}
        arrays = stepper.arrays() | arrays  # format 1 lacks the field that NIDS has for a prox, which stays 0 without
        engine.restore(Snapshot(saved.position, saved.counts, arrays, arrays[PENDING]))
        if saved.compiled_from is not None and self.jit.mode != "off" and isinstance(stepper, SwitchingStepper):
            stepper.compile(saved.compiled_from)
            if stepper.obstacle:
                raise InputError(
                    f"this run was compiled, but {stepper.obstacle}. Or go on with --jit off, "
                    "which gives the same result only to rounding"
                )
        elif self.jit.mode == "on":  # or the rest of the open block would stay in NumPy
            stepper.look_ahead(saved.position.round, 0)
        return arrays

    def start_again(self) -> None:
        self.notes.attempt = AttemptNotes()
        self.save(self._system)
        if self._history:
            self._history.close()
        self._history = self._system.group.on_root(self._open_history)

    def mend(self, system: System) -> None:
        """After the folder was deleted in mid-run."""
        system.group.on_root(lambda: self._folder.mend(self._history) if self._folder and self._history else None)

    def _open_history(self) -> HistoryFile:
        return HistoryFile(self.path / HISTORY, self.notes.attempt.history_rows, self.notes.attempt.final)


def _shapes(arrays: Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}


def _stepper_of(engine: Engine) -> SwitchingStepper | AsynchronousStepper:
    assert isinstance(engine.stepper, SwitchingStepper | AsynchronousStepper)
    return engine.stepper
