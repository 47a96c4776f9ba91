"""A rank's agents under the asynchronous rule: their state, what they have heard, and their account."""

import time
from dataclasses import replace
from enum import IntEnum
from typing import cast

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.algorithm import Algorithm
from lugt_mpi.engine.figures import MARK_WIDTH, Tally
from lugt_mpi.engine.oracle import Oracle
from lugt_mpi.engine.schedule import COMMUNICATE, RECORD
from lugt_mpi.engine.stepper import STATE
from lugt_mpi.engine.system import System
from lugt_mpi.methods import LUGT, Grad
from lugt_mpi.methods.asynchronous import Heard, Sums, WithSubgradient, take_turn
from lugt_mpi.methods.lu_gt import Tracking
from lugt_mpi.network.order import Order, Turns
from lugt_mpi.network.wires import Wires
from lugt_mpi.problems.some import SomeGradients

ON_ARCS = "arcs_"  # how the names of saved arrays begin that have a row for each arc
HEARD, HEARD_AGE, LATEST, ROUNDS = ON_ARCS + "heard", ON_ARCS + "heard_age", "latest", "rounds"
SUBGRADIENT = STATE + "h"


class Account(IntEnum):
    """The rows of a table with a column for each agent. The first four are those of a wave's counts."""

    STEPS = 0
    TURNS = 1
    MESSAGES = 2  # of this row and the next, only the sum over the agents means anything
    LOST = 3
    AGES = 4  # in ticks, summed over the agent's turns and neighbours
    OLDEST = 5


class AsynchronousStepper:
    """Is a `Stepper`. A subclass says who steps when in a round, and brings the messages."""

    compiled_from, obstacle = None, None

    def __init__(self, system: System, algorithm: Algorithm, order: Order, wires: Wires) -> None:
        assert isinstance(algorithm.method, LUGT)
        self.system, self.order, self.wires = system, order, wires
        self.tally = Tally(passes_per_gradient=system.effort.gradient)
        self.rehearsed_shapes: dict[str, tuple[int, ...]] = {}
        self._method, self._arcs = algorithm.method, order.arcs_into(system.own)
        self._first_step, self._decay = algorithm.method.step, algorithm.decay
        self._grad = _Grad(system, algorithm)
        self._shape = algorithm.points, 2, system.objective.term.dim  # of a message: v and s for each candidate
        self._latest = np.zeros((len(system.own), *self._shape))  # of each agent

        arcs, diagonal = slice(self._arcs.start, self._arcs.stop), order.matrix.diagonal
        weights, handed_out = order.matrix.on_arcs[arcs], 1 - diagonal[order.senders[arcs]]
        self._weights = np.column_stack([weights, weights / handed_out])[:, None, :, None]
        self._own_weights = diagonal[system.own.start : system.own.stop, None, None]

    def begin(self) -> None:
        x = self.system.objective.starting_points(self._shape[0])
        self.account, self._rounds = np.zeros((len(Account), len(x))), 0
        g = self._grad.of(None, self.account[Account.STEPS])(x)
        self._state, self._sums = Tracking(x, self._method.alpha * g, g), Sums(np.zeros(x.shape), np.zeros(x.shape))
        self._h = np.zeros_like(x) if self.system.objective.proximal else None  # which the state's g includes
        self._latest[:, :, 0], self._latest[:, :, 1] = x, 0
        self._heard = np.repeat(self._latest[:1], len(self._arcs), axis=0)
        self._heard_at = np.zeros(len(self._arcs))  # when each was sent
        self.tally.reset((0, 0, 0, 1, 0))

    def look_ahead(self, done: int, rounds_left: float) -> None:
        pass

    def play(self, moves: Array, block: Array, row: int) -> Array:
        began, totals, seconds = time.perf_counter(), list[Array](), []
        for move in moves[:, 0].tolist():
            if move == COMMUNICATE:
                if self._decay:
                    self._method = replace(self._method, step=self._first_step * self._decay.factor(self._rounds))
                self._play_round()
                self._rounds += 1
            elif move == RECORD:
                self._record(block[:, :, row + len(totals)])
                totals.append(self.account[: Account.LOST].sum(axis=1))
                seconds.append(time.perf_counter() - began)
        return self._marks(np.array([*totals, self.account[: Account.LOST].sum(axis=1)]), np.array([*seconds, 0.0]))

    def arrays(self) -> dict[str, Array]:
        """Copies. Times are ages, so that a run can go on under another clock."""
        named = {STATE + name: value for part in (self._state, self._sums) for name, value in part._asdict().items()}
        named |= {row.name.lower(): self.account[row] for row in Account}
        named |= {HEARD: self._heard, HEARD_AGE: self._now() - self._heard_at, LATEST: self._latest}
        named |= {} if self._h is None else {SUBGRADIENT: self._h}
        return {name: np.array(value) for name, value in named.items()} | {ROUNDS: np.array(self._rounds)}

    def restore(self, arrays: dict[str, Array]) -> None:
        self._state = Tracking(*(arrays[STATE + name] for name in Tracking._fields))
        self._sums = Sums(*(arrays[STATE + name] for name in Sums._fields))
        self._h = arrays.get(SUBGRADIENT)
        self.account, self._rounds = np.array([arrays[row.name.lower()] for row in Account]), int(arrays[ROUNDS])
        self._heard[...], self._latest[...] = arrays[HEARD], arrays[LATEST]
        self._heard_at = self._now() - arrays[HEARD_AGE]

    def _play_round(self) -> None:
        raise NotImplementedError

    def _now(self) -> float:
        """In ticks."""
        raise NotImplementedError

    def _step(self, stepping: Array | None, turns: Turns | None) -> None:
        """Of the agents in a mask, or of all. Those whose turn it is use what they have heard by now."""
        before, grad = self._state, self._grad.of(stepping, self.account[Account.STEPS] + 1)
        composite = None if self._h is None else WithSubgradient(grad, self._h)
        grad = cast(Grad, composite or grad)
        if turns is None:
            state = self._method.local(before, grad)
        else:
            state, sums, v = take_turn(self._method, before, self._sums, self._gather(turns), grad)
            given, takers = self._sums.given.copy(), turns.agents
            self._latest[takers, :, 0] = v[takers]
            self._latest[takers, :, 1] = given[takers] = sums.given[takers]
            self._sums = Sums(given, sums.taken)
        if stepping is not None:
            mask = stepping[:, None, None]
            state = Tracking(*(np.where(mask, new, old) for new, old in zip(state, before, strict=True)))
        self._state = state
        if composite and self._h is not None:
            self._h = composite.h if stepping is None else np.where(mask, composite.h, self._h)

    def _gather(self, turns: Turns) -> Heard:
        """For the other agents, what makes the rule a local step."""
        agents, firsts, arcs, _, times = turns
        weighed = np.add.reduceat(self._weights[arcs] * self._heard[arcs], firsts)
        ages = np.maximum(times - self._heard_at[arcs], 0)  # the clocks of two hosts may drift apart
        summed, oldest = self.account[Account.AGES :]
        summed[agents] += np.add.reduceat(ages, firsts)
        oldest[agents] = np.maximum(oldest[agents], np.maximum.reduceat(ages, firsts))
        if len(agents) == len(self._own_weights):
            return Heard(self._own_weights, weighed[:, :, 0], weighed[:, :, 1])
        own_weight, points, sums = (
            np.ones_like(self._own_weights),
            np.zeros(self._state.x.shape),
            self._sums.taken.copy(),
        )
        own_weight[agents], points[agents], sums[agents] = self._own_weights[agents], weighed[:, :, 0], weighed[:, :, 1]
        return Heard(own_weight, points, sums)

    def _record(self, fields: Array) -> None:
        """x; or also y, ∇f and what y lacks of α ∇f."""
        fields[0] = self._state.x
        if len(fields) > 1:
            fields[1], fields[2], fields[3] = self._state.y, self._state.g, self._sums.given - self._sums.taken
            if self._h is not None:
                fields[2] -= self._h
                fields[3] -= self._method.alpha * self._h

    def _marks(self, totals: Array, seconds: Array) -> Array:
        """Work is the mean agent's. The last row is of the end of the moves, and is no record."""
        self.system.group.sum(totals)
        self.system.group.maximum(seconds)
        steps, turns, messages = totals.T
        steps, turns = steps // self.system.agents, turns // self.system.agents
        marks = np.column_stack([steps, turns, messages * self.order.message_bytes, steps + 1, 0 * steps, seconds])
        self.tally.reset(marks[-1, :-1].tolist())
        return marks[:-1].reshape(-1, MARK_WIDTH)


class _Grad:
    """As much of a `Grad` as LU-GT asks for."""

    def __init__(self, system: System, algorithm: Algorithm) -> None:
        self.prox = Oracle(system, Tally(), algorithm.inverse_diagonal).prox
        self._gradients = SomeGradients(system.objective)
        self._inverse_diagonal = algorithm.inverse_diagonal

    def of(self, agents: Array | None, draws: Array) -> Grad:
        self._agents, self._draws = agents, draws
        return cast(Grad, self)

    def __call__(self, x: Array) -> Array:
        gradients = self._gradients(x, self._agents, self._draws)
        return gradients if self._inverse_diagonal is None else gradients * self._inverse_diagonal
