"""Lost messages and absent agents for any method: a wrapper around each exchange, and one around each step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.calls import Memories, Progress
from lugt_mpi.engine.mixing import Mixer
from lugt_mpi.engine.system import System
from lugt_mpi.methods.wrappers import Memory
from lugt_mpi.network.faults import Faults

S = TypeVar("S", bound=NamedTuple)
COUNTS = "faults"  # the owner of the memory that has them
ROUNDS, SENT, LOST, ABSENCES = range(4)


class Fate(NamedTuple):
    """Of one exchange, on each arc to an agent of this rank."""

    lost: Array
    silent: Array  # one of its ends is absent
    unanswered: Array  # its message arrived, but the one the other way was lost


class Lossy:
    """An arc adds r = w (v_j − v_i) to what agent i gets from `mix`, and the opposite arc adds −r at j.

    If only one of the two messages arrives, the sum over the agents is off by r, and an exact method would settle on a
    wrong point. So i remembers r, and takes it back once j's next message says that i's was lost.
    """

    def __init__(self, faults: Faults, system: System, mixer: Mixer, progress: Progress, memories: Memories) -> None:
        self._faults, self._mixer, self._progress, self._memories = faults, mixer, progress, memories
        self._losses, self._absences = faults.losses(system.seed), faults.absences(system.seed)
        _, receivers, senders = faults.arcs
        self._agents = slice(system.own.start, system.own.stop)
        self._arcs = slice(*receivers.searchsorted([system.own.start, system.own.stop]))
        self._opposite = np.lexsort((receivers, senders))[self._arcs]
        self._swaps, self._rows = system.layers.arcs.layer, receivers[self._arcs] - system.own.start
        share = system.layers.each[0].share  # each of its rows begins with the agent's own entry
        self._columns, weights = (np.delete(each, share.starts[:-1]) for each in (share.columns, share.weights[0]))
        self._weights = weights.astype(system.objective.start.dtype)
        self._away = np.zeros(system.agents, bool)
        self._tracked: Array | None = None
        self.missed = np.zeros(len(self._rows), bool)  # in the last exchange
        memories.of(COUNTS)["counts"] = np.zeros(4, np.int64)

    def exchange(self, layer: int, vectors: Sequence[Array]) -> Sequence[Array]:
        if not self._progress.tally.iteration:  # what `init` loses could never be taken back
            return self._mixer.exchange(layer, vectors)
        memory = self._memories.of(f"loss{self._progress.next_call('exchange')}")
        tally, sent_before = self._progress.tally, self._progress.tally.bytes
        fate, share_sent = self._draw(tally.exchanges)
        stacks = self._mixer.carry(layer, vectors)
        tally.bytes = sent_before + round(share_sent * (tally.bytes - sent_before))
        self.missed = fate.lost | fate.silent
        treat = self._swapped if layer == self._swaps else self._mixed
        return [treat(self._mixer.weigh(layer, at, stack), stack, fate, memory, at) for at, stack in enumerate(stacks)]

    def where_missed(self, instead: Array, heard: Array) -> Array:
        """Of the last swap. The naive treatments do not ask the method."""
        return np.where(_for(heard, self.missed), instead, heard) if self._faults.on_loss == "undo" else heard

    def in_transit(self) -> Array | float:
        """What each agent has yet to take back from the last vector that it mixed."""
        return 0.0 if self._tracked is None else _by_row(self._tracked, self._rows)[1]

    def without_the_absent(self, step: Callable[..., S], communicates: bool, comes_first: bool) -> Callable[..., S]:
        """`step`, after which they are as they were. The communicating step `comes_first` in a round, or last."""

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
        (_, receivers, senders), lost, counts = self._faults.arcs, self._losses[exchange], self._memories.of(COUNTS)
        silent = self._away[senders] | self._away[receivers]
        lost, sent = lost & ~silent, len(silent) - np.count_nonzero(silent)
        counts["counts"][[SENT, LOST]] += sent, np.count_nonzero(lost)
        own = lost[self._arcs]
        return Fate(own, silent[self._arcs], lost[self._opposite] & ~own), sent / len(silent)

    def _mixed(self, mixed: Array, stack: Array, fate: Fate, memory: Memory, slot: int) -> Array:
        """From `mixed`, in which every message counts, take what an agent would not have."""
        on_loss, heard = self._faults.on_loss, ~self.missed
        if on_loss == "undo":
            if f"pending{slot}" not in memory:
                memory[f"pending{slot}"] = np.zeros((len(heard), *stack.shape[1:]), stack.dtype)
                memory[f"owes{slot}"] = np.zeros_like(heard)
            held, owes = memory[f"pending{slot}"], memory[f"owes{slot}"]
            (arcs,) = (self.missed | owes | fate.unanswered).nonzero()
        else:
            (arcs,) = self.missed.nonzero()
        weights = _for(stack, self._weights[arcs])
        excess = weights * (stack[self._columns[arcs]] - stack[self._rows[arcs]])
        if on_loss == "undo":
            arrived, pending = _for(stack, heard[arcs]), held[arcs]
            held[arcs] = np.where(arrived, excess * _for(stack, fate.unanswered[arcs]), pending)
            memory[f"owes{slot}"], self._tracked = np.where(heard, fate.unanswered, owes), held
            excess = np.where(arrived, pending, excess)
        elif on_loss == "stale":
            last = self._last_heard(stack[self._columns], stack[self._rows], memory, slot)
            excess = np.where(_for(stack, fate.lost[arcs]), weights * (stack[self._columns[arcs]] - last[arcs]), excess)
        if len(arcs):
            rows, sums = _by_row(excess, self._rows[arcs])
            mixed[rows] -= sums
        return mixed

    def _swapped(self, heard: Array, stack: Array, fate: Fate, memory: Memory, slot: int) -> Array:
        own = stack[: len(heard)]
        if self._faults.on_loss == "own-value":
            return np.where(_for(own, self.missed), own, heard)
        return self._last_heard(heard, own, memory, slot)

    def _last_heard(self, heard: Array, own: Array, memory: Memory, slot: int) -> Array:
        memory[f"last{slot}"] = np.where(_for(heard, self.missed), memory.get(f"last{slot}", own), heard)
        return memory[f"last{slot}"]


def _for(array: Array, by_row: Array) -> Array:
    return by_row.reshape(-1, *[1] * (array.ndim - 1))


def _by_row(on_arcs: Array, rows: Array) -> tuple[Array, Array]:
    """The rows that occur, which are sorted, and the sum for each."""
    (firsts,) = np.concatenate([[True], rows[1:] != rows[:-1]]).nonzero()
    return rows[firsts], np.add.reduceat(on_arcs, firsts, axis=0)


def _kept(masks: dict[int, Array], old: Array, new: Array) -> Array:
    """A field that has a row for each agent, or for each arc."""
    is_alike = isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and new.shape == old.shape
    return np.where(_for(old, masks[len(old)]), old, new) if is_alike and old.ndim > 1 and len(old) in masks else new
