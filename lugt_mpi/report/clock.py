"""A described network and its clock, in words."""

from collections.abc import Callable

from lugt_mpi.base.units import show_seconds
from lugt_mpi.graphs.facts import LinkFacts, Span
from lugt_mpi.results.record import Modelled, PaceFacts


def show_rate(bits: float) -> str:
    unit, size = next((pair for pair in (("G", 1e9), ("M", 1e6), ("k", 1e3)) if bits >= 0.9995 * pair[1]), ("", 1))
    return f"{bits / size:.3g} {unit}bit/s"


def links_text(links: LinkFacts) -> str:
    text = f"latency {_range(links.latency, show_seconds)}" if links.latency and links.latency.most else "no latency"
    text += f" and up to {show_seconds(links.jitter)} of jitter" * bool(links.jitter)
    text += f", {_range(links.bandwidth, show_rate)}" if links.bandwidth else ", no limit of bandwidth"
    return text + (f", an uplink of {show_rate(links.uplink)}" if links.uplink else "")


def steps_text(model: Modelled) -> str:
    source = "measured for one agent alone" if model.steps_measured else "as given"
    return f"a gradient step takes {_range(model.step_seconds, show_seconds)}, {source}"


def pace_text(pace: PaceFacts | None) -> str:
    if pace is None:
        return "Nothing here takes any time."
    if pace.as_slow > 1:  # then the others take over if this one is made quicker
        culprit = {"agent": "agents", "link": "links", "uplink": "agents' uplinks"}[pace.kind]
        share = pace.computing if pace.kind == "agent" else 1 - pace.computing
        doing = "computing" if pace.kind == "agent" else "messages"
        return (
            f"The slowest {pace.as_slow:,} {culprit} set the pace, such as {_one(pace)}: {share:.0%} of it is {doing}."
        )
    one = _one(pace)
    return f"{one[0].upper()}{one[1:]} sets the pace: it takes {pace.share:.0%} of the critical path."


def agent_text(agent: int, name: str) -> str:
    return f"agent {agent}" + f" ({name})" * (name != str(agent))


def _one(pace: PaceFacts) -> str:
    if pace.kind == "link":
        return f"the link {' – '.join(pace.names)}"
    return "the uplink of " * (pace.kind == "uplink") + agent_text(pace.agents[0], pace.names[0])


def _range(span: Span, show: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys([show(span.least), show(span.most)]))
