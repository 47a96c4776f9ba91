"""Start a run, or take one up again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from lugt_mpi.base.errors import InputError
from lugt_mpi.config import LAUNCH_OPTIONS, PYTHON_OBJECT, Config, flag_of
from lugt_mpi.network import Group
from lugt_mpi.results import CHECKPOINT, RESULT
from lugt_mpi.results.record import Record
from lugt_mpi.run import checkpoint
from lugt_mpi.run.assembly import require_compilable
from lugt_mpi.run.course import see_through
from lugt_mpi.run.fingerprint import fingerprint, require_same_inputs
from lugt_mpi.run.notes import Notes
from lugt_mpi.run.preparation import prepare
from lugt_mpi.run.session import Session
lazy from lugt_mpi.results.folder import Folder
lazy from lugt_mpi.results.formats import read_record


def run(config: Config, session: Session) -> Record:
    """Return what result.json holds, on every rank."""
    group = session.group
    with taken(group, config.out) as (folder, path):
        group.on_root(lambda: folder.require_room(config) if folder else None)
        group.on_root(lambda: folder.require_no_run(config.overwrite) if folder else None)
        with prepare(config, group, session.shared) as setting:
            if config.jit == "on":
                require_compilable(setting)
            if config.precondition == "diagonal":
                setting.preconditioned()  # may refuse, and should before an earlier result is gone
            saved = config.saved() | {"agents": setting.system.agents}  # or it would follow the number of ranks
            notes = Notes(saved | session.object_names, fingerprint(setting))
            notes.step_seconds = setting.recipe.order.step_seconds.tolist() if setting.recipe.order else None
            if folder:
                folder.clear()
            return see_through(setting, session, notes, path, folder)


def resume(directory: str | Path, session: Session, changes: Mapping[str, object]) -> Record:
    """`changes` may set the launch options, and must supply whatever the run got from Python."""
    group = session.group
    if finished := group.from_root(lambda: finished_result(Path(directory))):
        _require_unchanged(finished.config, changes)
        session.say(f"{directory} has already finished.")
        return finished
    with taken(group, str(directory)) as (folder, path):
        notes = group.from_root(lambda: checkpoint.read_notes(path))
        _require_unchanged(notes.config, changes)
        config = group.on_each(lambda: Config.of({**notes.config, **notes.launch, **changes, "out": str(path)}))
        group.on_root(lambda: folder.require_room(config) if folder else None)
        with prepare(config, group, session.shared, notes.step_seconds) as setting:
            require_same_inputs(notes.fingerprint, fingerprint(setting), path)
            if folder:
                folder.remove_leftovers()
            return see_through(setting, session, notes, path, folder)


def finished_result(folder: Path) -> Record | None:
    """The result of a run that needs no resuming; None if it does."""
    if (folder / RESULT).exists() and (record := read_record(folder / RESULT)).status != "interrupted":
        return record
    if not (folder / CHECKPOINT).exists():
        raise InputError(f"there is no {CHECKPOINT} in {folder}: give the --out folder of an interrupted run or sweep")
    return None


@contextmanager
def taken(
    group: Group, out: str | None, kind: str = "run", *, shared: bool = False
) -> Iterator[tuple[Folder | None, Path]]:
    """The folder, which rank 0 alone holds and writes to, and its path."""

    def take() -> Folder:
        return Folder(out, kind, shared=shared)

    folder = group.on_root(take)
    try:
        yield folder, group.broadcast(folder and folder.path)
    finally:
        if folder:
            folder.release()


def _require_unchanged(saved: Mapping[str, object], changes: Mapping[str, object]) -> None:
    for name in changes.keys() - {*LAUNCH_OPTIONS, "jit"}:
        if not str(saved.get(name)).startswith(PYTHON_OBJECT):
            raise InputError(f"{flag_of(name)} cannot change when a run resumes: start a new run")
