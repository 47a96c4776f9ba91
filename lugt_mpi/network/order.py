"""The order of events among agents that never wait. It does not depend on the iterates.

Times are whole nanoseconds. An agent whose step takes τ has its first gradient at τ, and begins step k at (k + 1) τ.
Every T_o-th step is a turn: it begins with what has been heard, and ends with a message to each neighbour.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.graphs.arcs import Weights
from lugt_mpi.graphs.links import Scenario
from lugt_mpi.network.timetable import TICKS, Message, Timetable

PLANNED_AT_ONCE, MOST_WAVES = 1 << 17, 256  # agents and arcs, times waves; a short race needs no more waves


class Posts(NamedTuple):
    """Messages that will arrive."""

    arcs: Array
    slots: Array  # one for each of the next turns of an arc's receiver. A newer message replaces an older one
    sent_at: Array


class Turns(NamedTuple):
    agents: Array
    firsts: Array  # where each agent's arcs begin in the next three
    arcs: Array
    slots: Array
    times: Array


class Wave(NamedTuple):
    """All that some consecutive agents do in the time of the quickest step, numbered from their first agent and arc.

    No step of a wave can hear of another, so they may be taken at once.
    """

    anyone_sends: bool  # of all the agents
    posts: Posts | None  # they come first
    stepping: Array | None  # a mask; None if all do
    turns: Turns | None
    counts: Array  # (4, agents): steps, turns, messages that leave for the agent, and those of them that are lost


class Order:
    """A link carries one message at a time, and then delays it. When it is free it takes the newest, if any is new."""

    def __init__(
        self,
        scenario: Scenario,
        matrix: Weights,
        step_seconds: Array,
        local_steps: int,
        message_bytes: int,
        seed: int,
        loss: Array | None = None,
    ) -> None:
        """`loss` is a probability for each of the matrix's arcs."""
        self.scenario, self.matrix, self.step_seconds, self.loss = scenario, matrix, step_seconds, loss
        self.local_steps, self.message_bytes = local_steps, message_bytes
        self._jitter_key, self._loss_key = (
            np.uint64(random_stream(seed, purpose).integers(1 << 63)) for purpose in (Stream.JITTER, Stream.LOSS)
        )
        passage = Timetable(scenario, step_seconds, seed).passage(Message(0, message_bytes))
        self.senders, self.receivers = passage.senders, passage.receivers
        self.step = np.maximum(1, np.rint(step_seconds * TICKS)).astype(np.int64)
        self.cycle = local_steps * self.step
        self.busy = np.maximum(passage.on_link, passage.on_uplink[self.senders]).astype(np.int64)
        self.latency, self.jitter = passage.latency.astype(np.int64), round(scenario.links.jitter * TICKS)
        self.delays = self.busy + self.latency + self.jitter  # at most, once a message leaves

        self.wave = int(self.step.min())
        self.waves_in_round = -(-int(self.cycle.max() + self.delays.max(initial=0)) // self.wave)
        queueing = np.where(self.busy > self.cycle[self.senders], self.cycle[self.senders], 0)
        ahead = _ceiling(queueing + self.delays + self.wave, self.cycle[self.receivers])
        self.depth = int(ahead.max(initial=0)) + 1  # of the turns for which an agent can have messages on their way

    @property
    def round_seconds(self) -> float:
        """In which the slowest agent takes T_o steps, and a message then crosses the slowest link."""
        return self.waves_in_round * self.wave / TICKS

    @property
    def steps_in_round(self) -> float:
        """Of the mean agent."""
        return float((self.waves_in_round * self.wave / self.step).mean())

    def ticks(self, rounds: int) -> int:
        """When that round ends."""
        return (1 + rounds * self.waves_in_round) * self.wave

    def seconds(self, rounds: Array | float) -> Array:
        return np.asarray((1 + rounds * self.waves_in_round) * float(self.wave) / TICKS)

    def arcs_into(self, agents: range) -> range:
        return range(*self.receivers.searchsorted([agents.start, agents.stop]).tolist())

    def fates(self, arcs: Array, numbers: Array) -> tuple[Array, Array]:
        """Of the messages from the turns with these numbers: how long each is under way, and whether it is lost."""
        under_way, lost = self.busy[arcs] + self.latency[arcs], np.zeros(len(arcs), bool)
        if self.jitter:
            under_way += np.rint(self.jitter * _uniform(self._jitter_key, arcs, numbers)).astype(np.int64)
        if self.loss is not None:
            lost = _uniform(self._loss_key, arcs, numbers) < self.loss[arcs]
        return under_way, lost

    def waves(self, agents: range, rounds_done: int) -> Iterator[Wave]:
        """For ever."""
        size = len(agents) + len(self.arcs_into(agents)) + len(speeds := np.unique(self.step))
        at_once = int(np.clip(PLANNED_AT_ONCE // size, 1, MOST_WAVES))
        for first in count(1 + rounds_done * self.waves_in_round, at_once):
            yield from self._plan(agents, speeds, self.wave * np.arange(first, first + at_once + 1))

    def _plan(self, agents: range, speeds: Array, edges: Array) -> Iterator[Wave]:
        """The waves between these times. Agents of one speed step together, so that is worked out for each speed."""
        begun = _ceiling(edges[:, None], speeds) - 1
        steps, (turn, place) = np.diff(begun, axis=0) > 0, np.divmod(begun[:-1], self.local_steps)
        turns, sends = steps & (place == 0), steps & (begun[:-1] > 0) & (place == 1 % self.local_steps)
        speed_of, arcs = speeds.searchsorted(self.step), self.arcs_into(agents)
        own, senders = speed_of[agents.start : agents.stop], speed_of[self.senders[arcs.start : arcs.stop]]
        receivers = self.receivers[arcs.start : arcs.stop] - agents.start
        counts = np.zeros((len(steps), 4, len(agents)))
        counts[:, 0], counts[:, 1] = steps[:, own], turns[:, own]

        waves, on = np.nonzero(sends[:, senders])
        numbers = (begun[waves, senders[on]] - 1) // self.local_steps
        sent_at, heard_in, leaves, lost = self._follow(arcs.start + on, numbers)
        for row, which in ((2, leaves), (3, leaves & lost)):
            np.add.at(counts[:, row], (waves[which], receivers[on[which]]), 1)
        kept = leaves & ~lost
        posts = Posts(on[kept], (on * self.depth + heard_in % self.depth)[kept], sent_at[kept].astype(float))
        post_bounds = waves[kept].searchsorted(np.arange(len(edges))).tolist()

        waves, on = np.nonzero(turns[:, own[receivers]])
        speed = own[receivers[on]]
        slots = on * self.depth + turn[waves, speed] % self.depth
        times = ((begun[waves, speed] + 1) * speeds[speed]).astype(float)
        (firsts,) = np.nonzero(np.diff(waves * len(agents) + receivers[on], prepend=-1))
        arc_bounds = waves.searchsorted(np.arange(len(edges)))
        takers, bounds = receivers[on[firsts]], firsts.searchsorted(arc_bounds).tolist()
        firsts -= arc_bounds[waves[firsts]]

        stepping = steps[:, own]
        each = zip(np.any(sends, axis=1).ravel().tolist(), np.all(stepping, axis=1).ravel().tolist(), strict=True)
        spans = (map(slice, ends, ends[1:], strict=False) for ends in (post_bounds, bounds, arc_bounds.tolist()))
        for wave, ((anyone_sends, all_step), posted, who, heard) in enumerate(zip(each, *spans, strict=True)):
            yield Wave(
                anyone_sends,
                Posts(*(column[posted] for column in posts)) if posted.stop > posted.start else None,
                None if all_step else stepping[wave],
                Turns(takers[who], firsts[who], on[heard], slots[heard], times[heard])
                if who.stop > who.start
                else None,
                counts[wave],
            )

    def _follow(self, arcs: Array, numbers: Array) -> tuple[Array, Array, Array, Array]:
        """When each message is ready, the receiver's first turn after it arrives, whether it leaves, and is lost."""
        senders, receivers = self.senders[arcs], self.receivers[arcs]
        cycle = self.cycle[senders]
        period = np.maximum(cycle, self.busy[arcs])  # a link that cannot keep up is never idle
        queueing = -(numbers * cycle) % period
        ready, (under_way, lost) = numbers * cycle + 2 * self.step[senders], self.fates(arcs, numbers)
        heard_in = _ceiling(ready + queueing + under_way - self.step[receivers], self.cycle[receivers])
        return ready, np.maximum(heard_in, 0), queueing < cycle, lost


def _uniform(key: np.uint64, arcs: Array, numbers: Array) -> Array:
    """SplitMix64, by arc and then by message. The arcs are at different numbers, so no table would do."""
    bits = np.full(len(arcs), key)
    for counter in (arcs, numbers):
        bits += counter.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(11)) / 2.0**53


def _ceiling(numerators: Array, denominators: Array) -> Array:
    quotients: Array = -(-numerators // denominators)
    return quotients
