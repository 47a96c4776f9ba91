"""Which link or agent sets the pace: the one that most of the critical path goes through."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.network.timetable import Exchanged, Passage, Timetable

ALIKE = 0.02  # agents or links that differ by less count as equally slow


class Culprit(NamedTuple):
    kind: Literal["agent", "link", "uplink"]
    agents: tuple[int, ...]  # a link's two ends, or else one


class Pace(NamedTuple):
    culprit: Culprit
    share: float  # of the critical path
    as_slow: int  # the agents, links or uplinks that take at least as long, with this one
    computing: float  # the share of all the agents on the path together


def pace_of(timetable: Timetable, trace: Sequence[Exchanged]) -> Pace | None:
    """Walk back from the agent that ends last, always to whatever it waited for. None if nothing takes time."""
    ticks: Counter[Culprit] = Counter()
    seen: dict[Culprit, tuple[Passage, int]] = {}
    agent = int(trace[-1].done.argmax()) if trace else 0
    for leg in reversed(trace):
        passage = leg.passage
        if leg.done[agent] > leg.ready[agent]:
            first, end = passage.receivers.searchsorted([agent, agent + 1])
            link = first + int(leg.arrivals[first:end].argmax())
            sender = int(passage.senders[link])
            shared = passage.on_uplink[sender] > passage.on_link[link] + passage.latency[link]
            culprit = Culprit("uplink", (sender,)) if shared else Culprit("link", tuple(sorted((sender, agent))))
            seen[culprit] = passage, link
            ticks[culprit] += round(leg.done[agent] - leg.ready[sender])
            agent = sender
        ticks[Culprit("agent", (agent,))] += round(leg.ready[agent] - leg.began[agent])
    if not ticks.total():
        return None
    # Of links that are all alike, the path takes a different one each time, so the kind is settled first.
    kinds: Counter[str] = Counter()
    for culprit, count in ticks.items():
        kinds[culprit.kind] += count
    culprit = next(each for each, _ in ticks.most_common() if each.kind == kinds.most_common(1)[0][0])
    if culprit.kind == "link":
        passage, link = seen[culprit]
        slow = _as_slow(passage.on_link + passage.latency, link)
        ends = passage.senders[slow], passage.receivers[slow]
        equals = len(np.unique(np.minimum(*ends) * len(timetable.times) + np.maximum(*ends)))
    else:
        takes = timetable.step_ticks if culprit.kind == "agent" else seen[culprit][0].on_uplink
        equals = int(_as_slow(takes, culprit.agents[0]).sum())
    return Pace(culprit, ticks[culprit] / ticks.total(), equals, kinds["agent"] / ticks.total())


def _as_slow(ticks: Array, place: int) -> Array:
    slow: Array = ticks >= (1 - ALIKE) * ticks[place]
    return slow
