"""Take the agents' steps in the order that the described network gives them, a wave at a time."""

import math
from itertools import islice

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.algorithm import Algorithm
from lugt_mpi.engine.asynchronous.agents import ON_ARCS, Account, AsynchronousStepper
from lugt_mpi.engine.system import System
from lugt_mpi.network.order import Order, Turns
from lugt_mpi.network.wires import Wires

UNDER_WAY, UNDER_WAY_AGE = ON_ARCS + "under_way", ON_ARCS + "under_way_age"


class OrderedStepper(AsynchronousStepper):
    """A message goes to its receiver's rank at once, and lies there until the turn that it arrives in time for."""

    def __init__(self, system: System, algorithm: Algorithm, order: Order, wires: Wires) -> None:
        super().__init__(system, algorithm, order, wires)
        share, channel = system.layers.each[0].share, wires.open(0, math.prod(self._shape))
        self._stack, self._exchange = channel.stack.reshape(-1, *self._shape), channel.timed()
        self._latest = self._stack[: share.own_rows]
        self._sender_rows = np.delete(share.columns, share.starts[:-1])  # a row's first entry is the agent's own

    def begin(self) -> None:
        super().begin()
        slots = len(self._arcs) * self.order.depth
        self._under_way, self._sent_at = np.zeros((slots, *self._shape)), np.full(slots, -np.inf)
        self._waves = self.order.waves(self.system.own, 0)

    def arrays(self) -> dict[str, Array]:
        """With the candidates along the second axis."""
        by_arc = len(self._arcs), self.order.depth
        return super().arrays() | {
            UNDER_WAY: self._under_way.reshape(*by_arc, *self._shape).swapaxes(1, 2).copy(),
            UNDER_WAY_AGE: self._now() - self._sent_at.reshape(by_arc)[:, None],
        }

    def restore(self, arrays: dict[str, Array]) -> None:
        super().restore(arrays)
        self._under_way[...] = arrays[UNDER_WAY].swapaxes(1, 2).reshape(self._under_way.shape)
        self._sent_at = self._now() - arrays[UNDER_WAY_AGE].ravel()
        self._waves = self.order.waves(self.system.own, self._rounds)

    def _play_round(self) -> None:
        counted = self.account[: Account.AGES]
        for anyone_sends, posts, stepping, turns, counts in islice(self._waves, self.order.waves_in_round):
            if anyone_sends and self._exchange:
                self._exchange()
            if posts:
                self._under_way[posts.slots] = self._stack[self._sender_rows[posts.arcs]]
                self._sent_at[posts.slots] = posts.sent_at
            if turns:
                self._deliver(turns)
            if stepping is None or turns or stepping.any():
                self._step(stepping, turns)
            counted += counts

    def _deliver(self, turns: Turns) -> None:
        is_newer = self._sent_at[turns.slots] > self._heard_at[turns.arcs]
        arcs, slots = turns.arcs[is_newer], turns.slots[is_newer]
        self._heard[arcs], self._heard_at[arcs] = self._under_way[slots], self._sent_at[slots]

    def _now(self) -> float:
        return self.order.ticks(self._rounds)
