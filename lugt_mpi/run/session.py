"""What the runs of one launch share."""

from dataclasses import dataclass, field
from typing import Any

from lugt_mpi.base.interrupts import Interrupts
from lugt_mpi.loading import Problem
from lugt_mpi.network import Group


class Observer:
    """Hears, on rank 0, how a job is going. This one keeps it to itself."""

    def say(self, *lines: str) -> None: ...

    def progress(self, line: str) -> None:
        """A line that replaces the last one, and may be dropped."""


@dataclass
class Session:
    group: Group
    observer: Observer = field(default_factory=Observer)
    interrupts: Interrupts = field(default_factory=Interrupts)
    runs: int = 1  # about how many there will be
    loaded: dict[str, Problem] = field(default_factory=dict)

    def say(self, *lines: Any) -> None:
        if self.group.is_root:
            self.observer.say(*lines)
