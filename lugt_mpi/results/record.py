"""result.json, as types. A field that a released version did not write has a default."""

from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict

from lugt_mpi.graphs.facts import NetworkFacts, Node, Span
from lugt_mpi.problems.facts import ProblemFacts

type Options = dict[str, Any]  # as a command line, a file or a program gave them
Fingerprint = TypedDict(  # by the name that a message gives each input
    "Fingerprint",
    {
        "data": str | None,
        "graph or weights": str,
        "method's file": int | None,
        "objective": list[float],
        "curvature": list[float],
        "links or speeds": NotRequired[str],
        "model": NotRequired[str | None],
        "start": NotRequired[str | None],
    },
)
type Finding = Literal["found", "unbounded", "saddle", "unknown", "too dear", "not sought"]
type Cause = Literal[
    "noise",
    "bias",
    "naive loss",
    "saddle",
    "unbounded",
    "swinging",
    "rounding",
    "unconfirmed",
    "scales",
    "offsets",
    "flat",
    "steep start",
    "graph",
    "small step",
    "rounds",
]


@dataclass
class ReferenceFacts:
    finding: Finding = "not sought"
    objective: float | None = None  # f*
    gradients: int = 0  # of each agent
    seconds: float = 0.0


@dataclass
class Attempt:
    step_size: float
    rounds: int


@dataclass
class Tuning:
    candidates: int
    rounds: int
    exchanges: int
    seconds: float
    expected_rounds: float | None = None
    abandoned: list[Attempt] = field(default_factory=list)
    on_model: bool = False
    on_miniature: bool = False  # the model's agents were merged into a few
    rounds_with_exact_average: float | None = None  # by the model, and at a cautious step
    step_sum: float | None = None  # what the steps of gradient descent must add up to, by the model


@dataclass
class Seconds:
    loop: float
    compute: float
    communication: float
    monitor: float
    wire: float | None
    waiting: float | None
    tuning: float
    checkpoint: float
    reference: float = 0.0


@dataclass
class ExchangeSeconds:
    median: float | None
    p99: float | None


@dataclass
class Straggler:
    rank: int
    host: str
    compute: float
    typical_compute: float


@dataclass
class FaultCounts:
    messages: int  # between agents
    lost: int
    absences: int  # of an agent in a round


@dataclass
class AsynchronousFacts:
    """The lists have an entry for each agent. An age is the seconds from a message's sending to a turn that uses it."""

    order: Literal["simulated", "free"]  # of events
    round_seconds: float  # T_o steps of the slowest agent, and a message on the slowest link; at least that if free
    steps: list[int]
    mean_age: list[float]
    largest_age: list[float]
    messages: int  # between agents
    lost: int


@dataclass
class Compiled:
    from_round: int | None
    obstacle: str | None


@dataclass
class PaceFacts:
    """What takes most of the critical path."""

    kind: Literal["agent", "link", "uplink"]
    agents: list[int]  # a link's two ends, or else one
    names: list[str]
    share: float
    as_slow: int  # of its kind, with itself
    computing: float  # the share of the path that is no message


@dataclass
class Modelled:
    """On the described network."""

    seconds: float  # until the last agent ends the last round
    step_seconds: Span
    steps_measured: bool
    pace: PaceFacts | None


@dataclass
class Estimate:
    """For a core for each agent, on links like these."""

    seconds: float
    latency: float
    bandwidth: float


@dataclass
class Environment:
    mpi_library: str | None
    hosts: list[str]
    cores: int
    oversubscribed: bool
    platform: str
    versions: dict[str, str]
    runs_at_once: int = 1  # in its launch


@dataclass(kw_only=True)
class Record:
    format_version: int
    status: str
    stalled: bool
    diverged_at: int | None
    cause: Cause | None = None  # why the tolerance was not met
    unsolved: bool = False  # although the method should meet it, and had no limit of rounds
    config: Options
    agents: int
    ranks: int
    method: str
    local_steps: int
    mixing_rate: float
    step_size: float | None
    alpha: float | None
    parameters: dict[str, float] = field(default_factory=dict)
    precondition: str = "none"
    reference: ReferenceFacts = field(default_factory=ReferenceFacts)
    tuning: Tuning | None
    rounds: int
    iterations: int
    exchanges: int
    gradients: int
    passes: float | None = None  # over an agent's data
    agent_bytes: int
    bytes_sent: int
    messages: int
    tol: float | None = None  # as it was applied
    rounds_to_tol: int | None
    exchanges_to_tol: int | None
    bytes_to_tol: int | None
    gradients_to_tol: int | None
    passes_to_tol: float | None = None
    seconds_to_tol: float | None
    error: float | None
    weight_error: float | None = None  # at most, of any weight of any agent, relative to its size
    final: dict[str, int | float | None] | None
    history_rows: int
    seconds: Seconds
    exchange_seconds: ExchangeSeconds
    stragglers: list[Straggler]
    communication_measured: bool
    emulated: bool
    clock: Literal["real", "simulated"] = "real"
    model: Modelled | None = None
    estimate: Estimate | None = None
    faults: FaultCounts | None = None
    asynchronous: AsynchronousFacts | None = None
    launches: int
    environment: Environment
    problem: ProblemFacts
    network: NetworkFacts
    fingerprint: Fingerprint
    nodes: list[Node] | None
    compiled: Compiled

    @property
    def time_kind(self) -> Literal["measured", "emulated", "simulated"]:
        """Of `seconds_to_tol` and the history's `seconds`."""
        return "simulated" if self.clock == "simulated" else "emulated" if self.emulated else "measured"
