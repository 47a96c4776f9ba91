"""Take a folder for one job, before any work is done, without harming what is in it."""

import fcntl
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from lugt_mpi.base.errors import InputError
from lugt_mpi.config import Config
from lugt_mpi.results import (
    ADVICE,
    ADVICE_PLOT,
    CHECKPOINT,
    HISTORY,
    OUTDATED,
    PLOT,
    RUN_FILES,
    SWEEP,
    TIMELINE,
    WEIGHTS,
)
lazy from lugt_mpi.results.inputs import require_not_inputs
lazy from lugt_mpi.results.ownership import is_own, require_own

if TYPE_CHECKING:
    from lugt_mpi.results.history import HistoryFile

LOCK = ".lock"
LOCK_SECONDS = 3.0  # the ranks of a job that was just killed may take a moment to die


class Folder:
    """A writable folder that no other job is using."""

    def __init__(self, out: str | Path | None, kind: str = "run", *, shared: bool = False) -> None:
        """Several jobs may hold a `shared` folder at once, as the shards of a sweep do."""
        self._shared = shared
        try:
            self._created = out is None or not Path(out).exists()
            self.path = Path(out) if out else _new_folder(kind)
        except OSError as error:
            raise _unwritable(out or "runs/", error) from None
        self._take(f"another job is writing to {self.path}: wait for it, or choose another --out")

    def require_no_run(self, overwrite: bool) -> None:
        if is_own(self.path / SWEEP):
            raise InputError(f"{self.path} holds a sweep: choose another --out")
        earlier = self._own(RUN_FILES)
        if overwrite or not earlier:
            return
        if self.path / CHECKPOINT in earlier:
            raise InputError(
                f"{self.path} holds an unfinished run: continue it with `resume {self.path}`, "
                "or start again with --overwrite"
            )
        raise InputError(f"{self.path} already holds {earlier[0].name}: choose another --out, or add --overwrite")

    def require_room(self, config: Config) -> None:
        """Refuse if a run would write over one of its inputs, or a file that is not the product's."""
        require_not_inputs(self._own(RUN_FILES), [vars(config)])
        unwanted = {PLOT: config.no_plot, TIMELINE: not config.timeline, WEIGHTS: config.model is None}
        require_own(self.path / name for name in RUN_FILES if not unwanted.get(name))

    def require_room_for_advice(self, config: Config) -> None:
        require_own(self.path / name for name in (ADVICE, *[ADVICE_PLOT] * (not config.no_plot)))
        if (self.path / ADVICE).exists() and not config.overwrite:
            raise InputError(f"{self.path} already holds {ADVICE}: choose another --out, or add --overwrite")

    def clear(self) -> None:
        for path in (*self._own(RUN_FILES), self.path / OUTDATED):
            path.unlink(missing_ok=True)

    def remove_leftovers(self) -> None:
        """Of writes that a kill cut short."""
        for name in RUN_FILES:
            for partial in self.path.glob(f".{name}.{'[0-9a-f]' * 8}.partial"):
                partial.unlink(missing_ok=True)

    def is_intact(self, history: HistoryFile) -> bool:
        """False once the folder or its history has been deleted or moved."""
        return self._is_held() and history.is_in_place()

    def mend(self, history: HistoryFile) -> None:
        """Take the folder again and put the history back, unless another job is there or has left its own."""
        if not self._is_held():
            refusal = f"{self.path} was deleted in mid-run and another job has used it since, so this run ends here"
            self._lock.close()
            self._take(refusal, wait=0)
            if (self.path / HISTORY).exists() and not history.is_in_place():
                raise InputError(refusal)
        if not history.is_in_place():
            require_own([self.path / HISTORY])
            history.put_back()

    def release(self) -> None:
        with suppress(OSError):
            if self._is_held() and not (self.path / LOCK).lstat().st_size:  # one with content is the user's
                (self.path / LOCK).unlink()
            if self._created:
                self.path.rmdir()  # succeeds only if nothing was written
        self._lock.close()

    def _is_held(self) -> bool:
        return is_open_as(self._lock, self.path / LOCK)

    def _own(self, names: Iterable[str]) -> list[Path]:
        return [self.path / name for name in names if is_own(self.path / name)]

    def _take(self, refusal: str, wait: float = LOCK_SECONDS) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = (self.path / LOCK).open("ab")
        except OSError as error:
            raise _unwritable(self.path, error) from None
        deadline = time.monotonic() + wait
        while not (self._shared or self._try_lock()):
            if time.monotonic() > deadline:
                self._lock.close()
                raise InputError(refusal)
            time.sleep(0.1)

    def _try_lock(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # some cluster file systems have no locks at all
            return not isinstance(error, BlockingIOError)
        return True


def is_open_as(file: IO[bytes], path: Path) -> bool:
    try:
        return not file.closed and os.path.samestat(os.fstat(file.fileno()), path.stat())
    except OSError:
        return False


def _unwritable(out: str | Path, error: OSError) -> InputError:
    return InputError(f"cannot write to {out}: {error.strerror}. Choose another --out")


def _new_folder(kind: str) -> Path:
    """Jobs that start in the same second get different ones."""
    Path("runs").mkdir(exist_ok=True)
    path = first = Path("runs", f"{kind}-{time.strftime('%Y%m%d-%H%M%S')}")
    attempt = 1
    while True:
        with suppress(FileExistsError):
            path.mkdir()
            return path
        attempt += 1
        path = Path(f"{first}-{attempt}")
