"""Deal a sweep's cells to teams of ranks as they come free.

There is no dealer, who would either idle or keep the others waiting while it computes. A team claims a cell by
making a file, which only one can do, on a network file system too.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

HALT = "halt"


class Deck:
    """The claims of one pass over the cells."""

    def __init__(self, folder: Path, shard: tuple[int, int], count: int) -> None:
        self._count, self._prefix = count, ".claims-{}-of-{}-".format(*shard)
        self.path = folder / f"{self._prefix}{os.urandom(4).hex()}"
        self.path.mkdir(parents=True)

    def remove_leftovers(self) -> None:
        """Of launches that were killed."""
        for path in set(self.path.parent.glob(self._prefix + "[0-9a-f]" * 8)) - {self.path}:
            shutil.rmtree(path, ignore_errors=True)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def halt(self) -> None:
        with suppress(FileNotFoundError):
            (self.path / HALT).touch()

    def is_halted(self) -> bool:
        return (self.path / HALT).exists()

    def hand(self, team: int, teams: int) -> Iterator[int]:
        """Neighbouring cells share their data. So a team goes on in order, and then halves the longest stretch left."""
        index: int | None = team * self._count // teams
        taken: set[int] = set()  # a network file system may list the folder as it was a while ago
        with suppress(FileNotFoundError):  # the sweep's folder was deleted, and another pass will follow
            while index is not None and not self.is_halted():
                if index < self._count and self._claim(index):
                    taken.add(index)
                    yield index
                    index += 1
                else:
                    taken |= {index, *(int(name) for name in os.listdir(self.path) if name.isdecimal())}
                    index = self._middle_of_the_rest(taken)

    def _claim(self, index: int) -> bool:
        try:
            (self.path / str(index)).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def _middle_of_the_rest(self, taken: set[int]) -> int | None:
        stretches = (list(cells) for is_taken, cells in groupby(range(self._count), taken.__contains__) if not is_taken)
        longest = max(stretches, key=len, default=None)
        return longest[len(longest) // 2] if longest else None
