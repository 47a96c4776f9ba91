"""Take a folder for one job, before any work is done, without harming what is in it."""

import fcntl
import time
from contextlib import suppress
from pathlib import Path

from lugt_mpi.base.errors import InputError
from lugt_mpi.results import CHECKPOINT, RUN_FILES, SWEEP

LOCK_SECONDS = 3.0  # the ranks of a job that was just killed may take a moment to die


class Folder:
    """A writable folder that no other job is using."""

    def __init__(self, out: str | Path | None, kind: str = "run", *, shared: bool = False) -> None:
        """Several jobs may hold a `shared` folder at once, as the shards of a sweep do."""
        try:
            self._created = out is None or not Path(out).exists()
            self.path = Path(out) if out else _new_folder(kind)
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = (self.path / ".lock").open("a")
        except OSError as error:
            raise InputError(f"cannot write to {out or 'runs/'}: {error.strerror}. Choose another --out") from None
        deadline = time.monotonic() + LOCK_SECONDS
        while not (shared or self._try_lock()):
            if time.monotonic() > deadline:
                self._lock.close()
                raise InputError(f"another job is writing to {self.path}: wait for it, or choose another --out")
            time.sleep(0.1)

    def require_no_run(self, overwrite: bool) -> None:
        if (self.path / SWEEP).exists():
            raise InputError(f"{self.path} holds a sweep: choose another --out")
        if overwrite:
            return
        if (self.path / CHECKPOINT).exists():
            raise InputError(
                f"{self.path} holds an unfinished run: continue it with `resume {self.path}`, "
                "or start again with --overwrite"
            )
        for name in (name for name in RUN_FILES if (self.path / name).exists()):
            raise InputError(f"{self.path} already holds {name}: choose another --out, or add --overwrite")

    def clear(self) -> None:
        for name in RUN_FILES:
            (self.path / name).unlink(missing_ok=True)

    def remove_leftovers(self) -> None:
        """Of writes that a kill cut short."""
        for partial in self.path.glob(".*.partial"):
            partial.unlink()

    def release(self) -> None:
        with suppress(OSError):
            (self.path / ".lock").unlink()
            if self._created:
                self.path.rmdir()  # succeeds only if nothing was written
        self._lock.close()

    def _try_lock(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # some cluster file systems have no locks at all
            return not isinstance(error, BlockingIOError)
        return True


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
