"""The part of a checkpoint that is not arrays."""

from dataclasses import dataclass, field
from typing import Literal

from lugt_mpi.engine.loop import Position
from lugt_mpi.engine.stopping import Trend
from lugt_mpi.engine.timing import Totals
from lugt_mpi.results.record import Finding, Fingerprint, Options, Tuning
from lugt_mpi.tuning.race import SearchNotes
from lugt_mpi.tuning.theory import Bound

CHECKPOINT_FORMAT = 2
type Axis = Literal["agents", "arcs", "shared"]  # what the first axis of an array runs over


@dataclass
class EngineNotes:
    """Of the engine whose arrays are saved: a race's, or the run's."""

    position: Position
    counts: tuple[float, ...]
    compiled_from: int | None
    rows: dict[str, Axis]


@dataclass
class AttemptNotes:
    """Of the run with its present step. Starting again with a smaller one drops them."""

    trend: Trend = field(default_factory=Trend)
    nearest: Finding | None = None  # what the latest look for a minimiser near the agents found
    next_look: int = 0
    bound: Bound | None = None
    history_rows: int = 0
    final: dict[str, int | float | None] | None = None
    totals: Totals = field(default_factory=Totals)  # of the launches so far


@dataclass
class Notes:
    config: Options
    fingerprint: Fingerprint
    format_version: int = CHECKPOINT_FORMAT
    launch: Options = field(default_factory=dict)
    launches: int = 0
    step_seconds: list[float] | None = None  # of each agent, if the order of events follows from them
    preconditioned: bool | None = None  # None until that is decided
    search: SearchNotes = field(default_factory=SearchNotes)
    parameters: dict[str, int | float] | None = None  # with the step; None until the search has ended
    tuning: Tuning | None = None
    jit_used: bool = False
    engine: EngineNotes | None = None
    attempt: AttemptNotes = field(default_factory=AttemptNotes)
