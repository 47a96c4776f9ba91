"""When each agent would reach each point of a run, on a machine of its own.

Times are whole nanoseconds, held as floats. Sums of them are exact for the first 104 days, so the result is the same
however a run is cut into slices, and whichever way a slice is worked out.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, uniform_rows
from lugt_mpi.graphs.links import Scenario
from lugt_mpi.network.faults import Coins

TICKS = 1e9  # in a second
READING = -1  # in place of a message: the clock is read, and the work stays to be done
# Recalling a leg takes a thirtieth of the time of working it out, unless the state is so large that hashing it is slow.
LARGEST_RECALLED, RECALLED_NUMBERS, MOST_RECALLED = 4000, 2_000_000, 4000
JITTERS_AT_ONCE = 1 << 16


class Message(NamedTuple):
    """What each agent sends each of its neighbours in one exchange."""

    layer: int
    size: int  # bytes


class Legs(NamedTuple):
    """A stretch of a run. In each leg every agent works, and then there is an exchange or a reading."""

    work: Array  # in gradients, since the last exchange
    kinds: Array  # a place in `messages`, or READING
    messages: list[Message]

    def part(self, first: int, end: int | None = None) -> Legs:
        return Legs(self.work[first:end], self.kinds[first:end], self.messages)


class Passage(NamedTuple):
    """What one kind of message takes. All but `on_uplink` have an entry for each link that it uses."""

    links: Array
    senders: Array
    receivers: Array
    on_link: Array
    latency: Array
    on_uplink: Array  # for each agent, all its messages together


class Exchanged(NamedTuple):
    """The times of one leg."""

    began: Array  # of each agent, as are the next two
    ready: Array
    done: Array
    passage: Passage
    arrivals: Array  # on each of its links


type Recalled = dict[tuple[float, int], tuple[int, float]]  # for a leg: the next state, and the time to it


class Attendance(NamedTuple):
    """Who is absent around each exchange. They neither work nor send, and no one waits for them."""

    absences: Coins
    first: int  # the exchanges before the first round
    per_round: int
    works_last: bool  # a round begins with an exchange, so the work before that is the last round's

    def away(self, exchange: int, for_work: bool) -> Array | bool:
        passed = exchange - self.first - (for_work and self.works_last)
        return passed >= 0 and self.absences[passed // self.per_round + 1]


class Timetable:
    """An agent sends when it has worked, and goes on when it has heard from all who send to it.

    A link carries one message at a time, and then delays it. An agent's messages share its uplink.
    """

    def __init__(
        self, scenario: Scenario, step_seconds: Array, seed: int, attendance: Attendance | None = None
    ) -> None:
        self.attendance = attendance
        self.scenario, self.seed, self.step_ticks = scenario, seed, step_seconds * TICKS
        agents, links = len(step_seconds), len(scenario.links.latency)
        self.state = np.zeros(2 * agents + links)
        self.times, self._uplinks_free, self._links_free = np.split(self.state, [agents, 2 * agents])
        self.exchanges = 0
        self._has_uplink = np.isfinite(scenario.links.uplink)
        self._passages: dict[Message, Passage] = {}
        self._jitters = range(0), np.empty(0)
        self._numbers: dict[bytes, int] = {}
        self._known: list[tuple[bytes, Recalled]] = []

    def passage(self, message: Message) -> Passage:
        if message not in self._passages:
            links, used, bits = self.scenario.links, self.scenario.layers[message.layer], 8 * message.size
            arcs = links.arcs.where(used)
            seconds = bits / links.bandwidth[used], links.latency[used], arcs.out_degrees * (bits / links.uplink)
            ticks = (np.rint(each * TICKS) for each in seconds)
            self._passages[message] = Passage(used, arcs.senders, arcs.receivers, *ticks)
        return self._passages[message]

    def work(self, gradients: float) -> None:
        if gradients:
            self.times += self._ticks(gradients)

    def latest(self, gradients: float) -> float:
        """When the last agent would end this much more work."""
        return float((self.times + self._ticks(gradients)).max())

    def exchange(self, passage: Passage) -> Array:
        """Returns when each message arrives."""
        links, senders, receivers, on_link, latency, on_uplink = passage
        sent = np.maximum(self._links_free[links], self.times[senders])
        silent = self._silent(passage)
        if silent is not None:
            on_link = np.where(silent, 0, on_link)
            on_uplink = np.rint(on_uplink * np.bincount(senders, ~silent) / np.bincount(senders))
        sent += on_link
        if self._has_uplink:
            self._uplinks_free[:] = np.maximum(self._uplinks_free, self.times) + on_uplink
            np.maximum(sent, self._uplinks_free[senders], out=sent)
        self._links_free[links] = sent
        arrivals: Array = sent + latency
        if self.scenario.links.jitter:
            if self.exchanges not in self._jitters[0]:
                count = 1 + JITTERS_AT_ONCE // len(self.state)
                self._jitters = range(self.exchanges, self.exchanges + count), self.jitters(count)
            arrivals += self._jitters[1][self.exchanges - self._jitters[0].start][links]
        if silent is not None:
            arrivals[silent] = 0
        np.maximum.at(self.times, receivers, arrivals)
        self.exchanges += 1
        return arrivals

    def jitters(self, count: int) -> Array:
        """For each of the next exchanges, on each link."""
        exchanges = range(self.exchanges, self.exchanges + count)
        drawn = uniform_rows(self.seed, Stream.JITTER, (), exchanges, len(self._links_free))
        drawn *= self.scenario.links.jitter * TICKS
        return np.rint(drawn, out=drawn)

    def play(self, legs: Legs) -> Array:
        """The ticks at each reading. `legs.messages` may grow from call to call, but must keep their places."""
        passages, readings = [self.passage(message) for message in legs.messages], list[float]()
        remaining = zip(legs.work.tolist(), legs.kinds.tolist(), strict=True)
        if not (self.scenario.links.jitter or self.attendance) and len(self.state) <= LARGEST_RECALLED:
            exchanges, count = self.exchanges, self._recall(remaining, passages, readings)
            self.exchanges = exchanges + count - len(readings)
        for gradients, kind in remaining:
            if kind == READING:
                readings.append(self.latest(gradients))
            else:
                self.work(gradients)
                self.exchange(passages[kind])
        return np.array(readings)

    def trace(self, legs: Legs) -> Iterator[Exchanged]:
        """Play the exchanges one by one."""
        for gradients, kind in zip(legs.work.tolist(), legs.kinds.tolist(), strict=True):
            if kind != READING:
                began, passage = self.times.copy(), self.passage(legs.messages[kind])
                self.work(gradients)
                ready, arrivals = self.times.copy(), self.exchange(passage)
                yield Exchanged(began, ready, self.times.copy(), passage, arrivals)

    def copy(self, step_seconds: Array) -> Timetable:
        """At the same point, with these step times from there on."""
        other = Timetable(self.scenario, step_seconds, self.seed, self.attendance)
        other.state[:], other.exchanges, other._passages = self.state, self.exchanges, self._passages
        return other

    def _ticks(self, gradients: float) -> Array:
        ticks: Array = np.rint(gradients * self.step_ticks)
        return np.where(self.attendance.away(self.exchanges, True), 0, ticks) if self.attendance else ticks

    def _silent(self, passage: Passage) -> Array | None:
        away = self.attendance.away(self.exchanges, False) if self.attendance else False
        return None if isinstance(away, bool) else away[passage.senders] | away[passage.receivers]

    def _recall(self, legs: Iterator[tuple[float, int]], passages: list[Passage], readings: list[float]) -> int:
        """Take legs until there are too many states to remember, and return how many.

        What a leg takes depends only on how far the agents lag behind the last, and those lags soon recur.
        """
        known, count, most = self._known, 0, min(MOST_RECALLED, RECALLED_NUMBERS // len(self.state))
        if len(known) > most:
            return 0
        number, now = self._number()
        for leg in legs:
            count += 1
            outcome = known[number][1].get(leg)
            if outcome is None:
                self.state[:] = np.frombuffer(known[number][0])
                if leg[1] == READING:
                    outcome = number, self.latest(leg[0])
                else:
                    self.work(leg[0])
                    self.exchange(passages[leg[1]])
                    outcome = self._number()
                known[number][1][leg] = outcome
            if leg[1] == READING:
                readings.append(now + outcome[1])
            else:
                number, now = outcome[0], now + outcome[1]
                if number >= most:
                    break
        self.state[:] = np.frombuffer(known[number][0]) + now
        return count

    def _number(self) -> tuple[int, float]:
        """Of the present lags, and the time that they count from. It does not matter for how long a link has idled."""
        np.maximum(self._uplinks_free, self.times, out=self._uplinks_free)
        np.maximum(self._links_free, self.times[self.scenario.links.arcs.senders], out=self._links_free)
        now = float(self.times.max())
        lags = (self.state - now).tobytes()
        if lags not in self._numbers:
            self._numbers[lags] = len(self._known)
            self._known.append((lags, {}))
        return self._numbers[lags], now
