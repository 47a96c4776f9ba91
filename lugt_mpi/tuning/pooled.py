"""f, the mean of all the f_i, as rank 0 sees it. It asks, the other ranks answer with sums, and no row moves."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.network import Group
from lugt_mpi.problems.objective import BuiltInTerm, Objective

Question = Callable[..., Array]  # of a rank's objective, and of arrays that rank 0 sends
NUMBERS_AT_ONCE = 1 << 21  # in the points of all a rank's agents, or in the scores of all its rows
HEARTBEAT_SECONDS = 1.0  # well within any --timeout


class OverBudget(Exception):
    pass


class Nature(NamedTuple):
    """What is known about f without evaluating it."""

    smoothness: float  # the mean of the agents' L
    numbers: int  # that one gradient of all the agents reads, as far as is known
    single_precision: bool = False


class Budget(NamedTuple):
    gradients: float  # of each agent, at most
    listener: Callable[[int], None]  # hears how many have been taken


class Point(NamedTuple):
    x: Array
    value: float
    gradient: Array
    spread: Array  # the root mean square of the agents' own gradients


class Pooled:
    def __init__(self, group: Group, objective: Objective, agents: int, nature: Nature, budget: Budget) -> None:
        self.objective, self.agents, self.nature = objective, agents, nature
        self.budget, self._listener = budget
        self.dim, self.exact = objective.term.dim, isinstance(objective.term, BuiltInTerm)
        self.gradients = 0  # of each agent so far; a Hessian product counts as one
        self._group, self._asked_at = group, time.monotonic()
        self._at_once = max(1, NUMBERS_AT_ONCE // max(agents * self.dim, nature.numbers // 8))

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        both = self.mean(1, _values_and_gradients, x[None])[0]
        return float(both[0]), both[1:]

    def at(self, x: Array) -> Point:
        both = self.mean(1, _value_gradient_and_squares, x)
        return Point(x, float(both[0]), both[1 : 1 + self.dim], np.sqrt(both[1 + self.dim :]))

    def hessian_times(self, x: Array, directions: Array, nudges: Array | None) -> Array:
        """With `nudges`, by differences of gradients over at most that much in each variable."""
        pieces = np.array_split(directions, -(-len(directions) // self._at_once))
        cost = 1 if nudges is None else 2
        return np.concatenate([self.mean(cost * len(piece), _summed_products, x, piece, nudges) for piece in pieces])

    def mean(self, cost: int, question: Question, *arguments: Array | float | None) -> Array:
        """Over all the agents, of what `question` sums over a rank's."""
        total = self.ask(cost, _summed, question, *arguments)
        return total / self.agents

    def each_agent(self, cost: int, question: Question, *arguments: Array | float | None) -> Array:
        """What `question` gives for each agent of a rank, for all the agents."""
        return self.ask(cost, _gathered, question, *arguments)

    def ask(self, cost: int, collect: Callable[..., Array], *arguments: object) -> Array:
        if self.gradients + cost > self.budget:
            raise OverBudget
        self.gradients, self._asked_at = self.gradients + cost, time.monotonic()
        if cost:
            self._listener(self.gradients)
        self._group.broadcast((collect, arguments))
        return collect(self._group, self.objective, *arguments)

    def keep_alive(self) -> None:
        """During long work of its own, rank 0 must not be taken for dead."""
        if time.monotonic() - self._asked_at > HEARTBEAT_SECONDS:
            self.mean(0, _nothing)


def on_pooled[T](
    group: Group, objective: Objective, agents: int, nature: Nature, work: Callable[[Pooled], T], budget: Budget
) -> T:
    """Rank 0 does the work while the others answer its questions, and all get the result."""

    def lead() -> T:
        try:
            return work(Pooled(group, objective, agents, nature, budget))
        finally:
            group.broadcast(None)

    with np.errstate(all="ignore"), objective.probing():
        while not group.is_root and (request := group.broadcast(None)):
            collect, arguments = request
            collect(group, objective, *arguments)
        result = group.from_root(lead)
    require_no_fault(group, objective)
    return result


def require_no_fault(group: Group, objective: Objective, nan_excused: bool = False) -> None:
    """Raise on all ranks what a user's objective did wrong on any."""

    def check() -> None:
        if (fault := objective.take_fault()) and not (fault.is_nan and nan_excused):
            raise InputError(fault.message)

    if not isinstance(objective.term, BuiltInTerm):
        group.on_each(check)


def own_products(objective: Objective, x: Array, directions: Array, nudges: Array | None) -> Array:
    """Each agent's Hessian times `directions`, which all agents may share or each have its own of."""
    term = objective.term
    directions = np.broadcast_to(directions, (term.agents, *directions.shape[-2:]))
    if isinstance(term, BuiltInTerm):
        products: Array = term.hessian_times(x, directions) + objective.rho * objective.regularizer.bend(x) * directions
        return products
    assert nudges is not None
    reach = 1 / np.maximum(np.abs(directions / nudges).max(axis=-1, keepdims=True), 1e-300)
    change = objective.gradient(x + reach * directions) - objective.gradient(x - reach * directions)
    return np.asarray(change / (2 * reach))


def own_gradients(objective: Objective, x: Array) -> Array:
    gradients: Array = objective.gradient(np.tile(x, (objective.term.agents, 1, 1)))[:, 0]
    return gradients


def _summed(group: Group, objective: Objective, question: Question, *arguments: Array) -> Array:
    total = np.ascontiguousarray(question(objective, *arguments), dtype=float)
    group.sum_to_root(total)
    return total


def _gathered(group: Group, objective: Objective, question: Question, *arguments: Array) -> Array:
    pieces = list(group.stream(question(objective, *arguments)))
    return np.concatenate(pieces) if pieces else np.empty(0)


def _values_and_gradients(objective: Objective, points: Array) -> Array:
    return np.column_stack(objective.total(points))


def _value_gradient_and_squares(objective: Objective, x: Array) -> Array:
    squares = (own_gradients(objective, x) ** 2).sum(axis=0)
    return np.concatenate([_values_and_gradients(objective, x[None])[0], squares])


def _summed_products(objective: Objective, x: Array, directions: Array, nudges: Array | None) -> Array:
    total: Array = own_products(objective, x, directions, nudges).sum(axis=0)
    return total


def _nothing(objective: Objective) -> Array:
    return np.zeros(1)
