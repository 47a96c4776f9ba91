"""Lost messages and absent agents for any method: a wrapper around each exchange, and one around each step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, sums_from
from lugt_mpi.engine.calls import Memories, Progress
from lugt_mpi.engine.mixing import Mixer
from lugt_mpi.engine.system import System
from lugt_mpi.network.faults import Faults

COUNTS = "faults"  # the owner of the memory that has them
ROUNDS, SENT, LOST, ABSENCES = range(4)


class Fate(NamedTuple):
    """Of one exchange, on each arc to an agent of this rank."""

    lost: Array
    silent: Array  # one of its ends is absent
    unanswered: Array  # its message arrived, but the one the other way was lost


class Incoming(NamedTuple):
    """The arcs to the agents of this rank."""

    arcs: Array  # their numbers among all the arcs
    opposite: Array
    rows: Array  # of their receivers, in an exchange's stack
    columns: Array  # of their senders
    weights: Array

    @classmethod
    def of(cls, faults: Faults, system: System) -> Incoming:
        (_, receivers, senders), own = faults.arcs, system.own
        arcs = np.arange(*receivers.searchsorted([own.start, own.stop]))
        share = system.layers.each[0].share  # each of its rows begins with the agent's own entry
        columns, weights = (np.delete(each, share.starts[:-1]) for each in (share.columns, share.weights[0]))
        opposite, rows = np.lexsort((receivers, senders))[arcs], receivers[arcs] - own.start
        return cls(arcs, opposite, rows, columns, weights.astype(system.objective.start.dtype))


class Place(NamedTuple):
    """The names of what is remembered for one vector of one of a step's exchanges."""

    owner: str
    owes: str
    pending: str
    last: str

    @classmethod
    def of(cls, call: int, slot: int) -> Place:
        return cls(f"loss{call}", f"owes{slot}", f"pending{slot}", f"last{slot}")


class Lossy:
    """An arc adds r = w (v_j − v_i) to what agent i gets from `mix`, and the opposite arc adds −r at j.

    If only one of the two messages arrives, the sum over the agents is off by r, and an exact method would settle on a
    wrong point. So i remembers r, and takes it back once j's next message says that i's was lost.
    """

    def __init__(self, faults: Faults, system: System, mixer: Mixer, progress: Progress, memories: Memories) -> None:
        self._faults, self._mixer, self._progress, self._memories = faults, mixer, progress, memories
        self._losses, self._absences = faults.losses(system.seed), faults.absences(system.seed)
        self._agents, self._swaps = slice(system.own.start, system.own.stop), system.layers.arcs.layer
        self._arcs, self._opposite, self._rows, self._columns, self._weights = Incoming.of(faults, system)
        self._away = np.zeros(system.agents, bool)
        self._tracked: tuple[Array, Array] | None = None  # which arcs owe, and what, for the last vector mixed
        self._none_silent = np.zeros(len(faults.loss), bool)
        self.missed = np.zeros(len(self._rows), bool)  # in the last exchange
        memories.of(COUNTS)["counts"] = np.zeros(4, np.int64)

    def exchange(self, layer: int, vectors: Sequence[Array]) -> Sequence[Array]:
        if not self._progress.tally.iteration:  # what `init` loses could never be taken back
            return self._mixer.exchange(layer, vectors)
        call, tally = self._progress.next_call("exchange"), self._progress.tally
        sent_before = tally.bytes
        fate, share_sent = self._draw(tally.exchanges)
        stacks = self._mixer.carry(layer, vectors)
        tally.bytes = sent_before + round(share_sent * (tally.bytes - sent_before))
        self.missed = fate.lost | fate.silent
        treat = self._swapped if layer == self._swaps else self._mixed
        return [
            treat(self._mixer.weigh(layer, slot, stack), stack, fate, Place.of(call, slot))
            for slot, stack in enumerate(stacks)
        ]

    def where_missed(self, instead: Array, heard: Array) -> Array:
        """Of the last swap. The naive treatments do not ask the method."""
        return np.where(_for(heard, self.missed), instead, heard) if self._faults.on_loss == "undo" else heard

    def take_back(self, tracker: Array) -> None:
        """Take from it what each agent has yet to take back from the last vector that it mixed."""
        if self._tracked:
            (arcs,) = self._tracked[0].nonzero()
            self._subtract(tracker, arcs, self._tracked[1][arcs])

    def without_the_absent[S: NamedTuple](
        self, step: Callable[..., S], communicates: bool, comes_first: bool
    ) -> Callable[..., S]:
        """`step`, after which they are as they were. The communicating step `comes_first` in a round, or last."""

        if not self._faults.absent:
            return step

        def stepped(state: S, *calls: object) -> S:
            counts = self._memories.of(COUNTS)["counts"]
            self._away = self._absences[counts[ROUNDS] + (communicates or not comes_first)]
            if communicates:
                counts[ROUNDS] += 1
                counts[ABSENCES] += np.count_nonzero(self._away)
            away, new = self._away[self._agents], step(state, *calls)
            if not away.any():
                return new
            masks = {len(self._rows): away[self._rows], len(away): away}
            return new._make(_kept(masks, *fields) for fields in zip(state, new, strict=True))

        return stepped

    def _draw(self, exchange: int) -> tuple[Fate, float]:
        """With the share of all the arcs that carry a message."""
        (_, receivers, senders), lost, silent = self._faults.arcs, self._losses[exchange], self._none_silent
        if self._faults.absent:
            silent = self._away[senders] | self._away[receivers]
            lost = lost & ~silent
        counts, sent, own = self._memories.of(COUNTS)["counts"], len(lost) - np.count_nonzero(silent), lost[self._arcs]
        counts[SENT] += sent
        counts[LOST] += np.count_nonzero(lost)
        return Fate(own, silent[self._arcs], lost[self._opposite] > own), sent / len(lost)

    def _mixed(self, mixed: Array, stack: Array, fate: Fate, place: Place) -> Array:
        """From `mixed`, in which every message counts, take what an agent would not have."""
        (missed,) = self.missed.nonzero()
        if len(missed):
            self._subtract(mixed, missed, self._added(stack, missed))
        if self._faults.on_loss == "undo":
            self._undo(mixed, stack, fate, place)
        elif self._faults.on_loss == "stale":
            own, (lost,) = stack[self._rows], fate.lost.nonzero()
            stale = (self._last_heard(stack[self._columns], own, place) - own)[lost]
            self._subtract(mixed, lost, -_for(stack, self._weights[lost]) * stale)
        return mixed

    def _undo(self, mixed: Array, stack: Array, fate: Fate, place: Place) -> None:
        memory = self._memories.of(place.owner)
        if place.owes not in memory:
            memory[place.owes] = np.zeros_like(self.missed)
            memory[place.pending] = np.zeros((len(self.missed), *stack.shape[1:]), stack.dtype)
        owes, pending = self._tracked = memory[place.owes], memory[place.pending]
        (settled,), (unanswered,) = (owes > self.missed).nonzero(), fate.unanswered.nonzero()
        if len(settled):
            self._subtract(mixed, settled, pending[settled])
            owes[settled] = False
        if len(unanswered):
            owes[unanswered], pending[unanswered] = True, self._added(stack, unanswered)

    def _added(self, stack: Array, arcs: Array) -> Array:
        """r, for each of these arcs."""
        added: Array = stack.take(self._columns[arcs], 0) - stack.take(self._rows[arcs], 0)
        added *= _for(stack, self._weights[arcs])
        return added

    def _subtract(self, on_agents: Array, arcs: Array, on_arcs: Array) -> None:
        rows = self._rows[arcs]
        if len(rows) == 1:
            on_agents[rows[0]] -= on_arcs[0]
        elif len(rows):
            (firsts,) = np.concatenate([[True], rows[1:] != rows[:-1]]).nonzero()
            on_agents[rows[firsts]] -= sums_from(on_arcs, firsts)

    def _swapped(self, heard: Array, stack: Array, fate: Fate, place: Place) -> Array:
        own = stack[: len(heard)]
        if self._faults.on_loss == "own-value":
            return np.where(_for(own, self.missed), own, heard)
        return self._last_heard(heard, own, place)

    def _last_heard(self, heard: Array, own: Array, place: Place) -> Array:
        memory = self._memories.of(place.owner)
        memory[place.last] = np.where(_for(heard, self.missed), memory.get(place.last, own), heard)
        return memory[place.last]


def _for(array: Array, by_row: Array) -> Array:
    return by_row.reshape(-1, *[1] * (array.ndim - 1))


def _kept(masks: dict[int, Array], old: Array, new: Array) -> Array:
    """A field that has a row for each agent, or for each arc."""
    is_alike = isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and new.shape == old.shape
    return np.where(_for(old, masks[len(old)]), old, new) if is_alike and old.ndim > 1 and len(old) in masks else new
