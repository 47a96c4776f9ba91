"""What is known about a network. The same on all ranks, and saved with the result."""

from dataclasses import dataclass, field


@dataclass
class Node:
    id: int | str
    label: str


@dataclass
class Span:
    least: float
    median: float
    most: float


@dataclass
class LinkFacts:
    """Of a described network, in seconds and bits a second."""

    latency: Span | None  # None if there are no links
    bandwidth: Span | None  # of the links that have a limit
    uplink: float | None
    jitter: float
    digest: str  # of each link, and of what was said of the agents' speeds
    remarks: list[str]


@dataclass(kw_only=True)
class NetworkFacts:
    name: str
    agents: int
    arcs: int
    period: int
    mixing_rate: float  # λ of W
    lowest_eigenvalue: float | None  # of a fixed symmetric W
    second_eigenvalue: float | None
    gossip_depth: int
    gossip_rate: float  # λ of a whole `mix`
    digest: str
    remarks: list[str] = field(default_factory=list)  # on what was read, as sentences
    links: LinkFacts | None = None
