"""What the runs of one launch share."""

from dataclasses import dataclass, field

from lugt_mpi.base.interrupts import Interrupts
from lugt_mpi.data.problem import Problem
from lugt_mpi.network import Group
from lugt_mpi.run.callback import Callback
from lugt_mpi.tuning.study import Study


class Observer:
    """Hears, on rank 0, how a job is going. This one keeps it to itself."""

    def say(self, *lines: str) -> None: ...

    def progress(self, line: str) -> None:
        """A line that replaces the last one, and may be dropped."""


@dataclass
class Shared:
    """The latest problem and its study, each with the options that it depends on."""

    problem: Problem | None = None
    problem_key: str = ""
    study: Study | None = None
    study_key: object = None


@dataclass
class Session:
    group: Group
    observer: Observer = field(default_factory=Observer)
    interrupts: Interrupts = field(default_factory=Interrupts)
    runs: int = 1  # about how many there will be
    object_names: dict[str, str] = field(default_factory=dict)  # what a result calls the options that are objects
    shared: Shared = field(default_factory=Shared)
    leaders_observer: Observer = field(default_factory=Observer)  # for a rank that becomes rank 0 of a team
    callback: Callback | None = None  # on all ranks or on none

    def say(self, *lines: str) -> None:
        if self.group.is_root and lines:
            self.observer.say(*lines)
