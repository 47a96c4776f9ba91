"""One agent on a rank of its own, which steps when it is ready and uses whatever has arrived."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.algorithm import Algorithm
from lugt_mpi.engine.asynchronous.agents import Account, AsynchronousStepper
from lugt_mpi.engine.system import System
from lugt_mpi.network.group import Errand
from lugt_mpi.network.order import Order, Turns
from lugt_mpi.network.timetable import TICKS, Message
from lugt_mpi.network.wires import Channel, Wires

SENT_AT, DUE, HEADER = 0, 1, 2  # the numbers before a message's own
# In ticks. A sleeping agent takes in its messages about as often as they come, but within these.
SHORTEST_NAP, LONGEST_NAP = 5e5, 5e7


class FreeStepper(AsynchronousStepper):
    """It also steps whenever its rank waits for the others, so that only the monitor's own arithmetic delays it.

    On a described network it sleeps out the rest of each step, and holds a message back until that is due. Those times
    count from a start that the ranks have in common.
    """

    def __init__(self, system: System, algorithm: Algorithm, order: Order, wires: Wires, emulates: bool) -> None:
        super().__init__(system, algorithm, order, wires)
        agent, arcs = system.own.start, np.arange(len(self._arcs))
        self.errand = Errand(self._attend)
        self._emulates, self._began = emulates, math.nan
        self._step_ticks = float(order.step[agent]) * emulates
        self._round_ticks = order.round_seconds * TICKS
        self._nap = float(np.clip(order.cycle.min(), SHORTEST_NAP, LONGEST_NAP))
        self._turn = Turns(arcs[:1], arcs[:1], arcs, arcs, np.zeros(len(arcs)))
        self._out = np.flatnonzero(order.senders == agent)
        self._message = np.empty(HEADER + math.prod(self._shape))
        size = order.message_bytes
        self._channel = Channel(wires, Message(0, size), self._message, None, 1, size, size, False)
        wires.channels.append(self._channel)

    @contextmanager
    def running(self) -> Iterator[None]:
        """All ranks together. Afterwards the agent is as it was last recorded, which is what the verdict is about."""
        order, arcs = self.order, self._arcs
        sources, destinations = order.senders[arcs.start : arcs.stop].tolist(), order.receivers[self._out].tolist()
        self._early: list[list[Array]] = [[] for _ in sources]
        self._links_free, self._recorded = np.zeros(len(destinations)), (self._state, self.account.copy())
        self._next_step, self._round_end, self._round_steps = self._step_ticks, float(order.wave), self._steps
        with self.system.group.post(sources, destinations, len(self._message), self.errand) as self._post:
            self._began = time.perf_counter()
            yield
        self._state, self.account = self._recorded
        self.wires.settle()

    @property
    def seconds(self) -> float:
        """Since it began to run."""
        return self._now() / TICKS

    @property
    def _steps(self) -> int:
        return int(self.account[Account.STEPS, 0])

    def _play_round(self) -> None:
        """Until its time is up, and the agent has taken T_o steps."""
        end, steps = self._round_end + self._round_ticks, self._round_steps + self.order.local_steps
        while (left := end - self._now()) > 0 or self._steps < steps:
            if idle := self._attend():
                time.sleep(min(idle, left / TICKS) if left > 0 else idle)
            elif self.system.group.layout.oversubscribed:
                os.sched_yield()
        self._round_end, self._round_steps = end if -left < self._round_ticks else end - left, self._steps

    def _record(self, fields: Array) -> None:
        super()._record(fields)
        self._recorded = self._state, self.account.copy()

    def _attend(self) -> float:
        """Take in messages, and a step if one is due. Returns the seconds for which there is nothing to do."""
        now = self._take_in()
        if now >= self._next_step:
            is_turn = self._steps % self.order.local_steps == 0
            self._turn.times[:] = now
            self._step(None, self._turn if is_turn else None)
            # An agent that was held up makes good the steps of one round at most.
            self._next_step = max(self._next_step, now - self._round_ticks) + self._step_ticks
            if is_turn:
                self._send(max(self._next_step, self._now()))
                self.account[Account.TURNS] += 1
            self.account[Account.STEPS] += 1
        return min(max(0.0, self._next_step - self._now()), self._nap) / TICKS

    def _take_in(self) -> float:
        """Keep the newest message that is due from each neighbour, and newer ones that are not. Returns the time."""
        for place, message in self._post.received():
            self._early[place].append(message)
        now = self._now()
        for place, early in enumerate(self._early):
            for index in reversed(range(len(early))):
                if (message := early[index])[DUE] <= now:
                    self._heard[place], self._heard_at[place] = message[HEADER:].reshape(self._shape), message[SENT_AT]
                    del early[: index + 1]
                    break
        return now

    def _send(self, ready: float) -> None:
        """To each neighbour that has room, unless the link is busy until there is a newer message."""
        order, message, out = self.order, self._message, self._out
        under_way, lost = order.fates(out, np.full(len(out), self._steps // order.local_steps))
        leaves = np.maximum(self._links_free, ready)
        message[SENT_AT], message[HEADER:] = ready, self._latest.ravel()
        for place in np.flatnonzero(leaves < ready + order.cycle[self.system.own.start]).tolist():
            message[DUE], began = (leaves[place] + under_way[place]) * self._emulates, time.perf_counter()
            if not lost[place]:
                if not self._post.send(place, message):
                    continue
                self._channel.stamps.extend((began, time.perf_counter()))
            self._links_free[place] = leaves[place] + order.busy[out[place]]
            self.account[Account.MESSAGES : Account.AGES, 0] += 1, lost[place]

    def _now(self) -> float:
        return 0.0 if math.isnan(self._began) else (time.perf_counter() - self._began) * TICKS
