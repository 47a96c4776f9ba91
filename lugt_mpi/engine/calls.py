"""The `grad` and `mix` that a method is handed: gossip and wrappers, around a gradient and an exchange.

Both steppers put them together here. One supplies arrays, and the other symbols.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, sums_from, uniform_rows
from lugt_mpi.base.errors import InputError
from lugt_mpi.engine.figures import Tally
from lugt_mpi.engine.oracle import Oracle
from lugt_mpi.engine.system import System
from lugt_mpi.graphs.gossip import Exchange, Gossip, Stage
from lugt_mpi.methods import Grad, Mix, Wrapper
from lugt_mpi.methods.wrappers import Memory, MixAll

type WhereMissed = Callable[[Array, Array], Array]  # puts the first in the second, where a swap brought nothing


class Progress:
    """Where the method is: in which iteration, and at which call of each kind within it."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self._latest: dict[str, tuple[int, int]] = {}

    @property
    def stage(self) -> str:
        """What `init` mixes has nothing to do with what the steps do."""
        return "step" if self.tally.iteration else "init"

    def forget_calls(self) -> None:
        """Between steps, since the tally may have been set back."""
        self._latest.clear()

    def next_call(self, kind: str) -> int:
        iteration, call = self._latest.get(kind, (-1, 0))
        call = call + 1 if iteration == self.tally.iteration else 0
        self._latest[kind] = self.tally.iteration, call
        return call


class Memories:
    """What the wrappers remember, by wrapper and by call."""

    def __init__(self) -> None:
        self._each: dict[str, Memory] = {}

    def of(self, owner: str) -> Memory:
        return self._each.setdefault(owner, {})

    def items(self) -> Iterator[tuple[str, Array]]:
        for owner, memory in self._each.items():
            yield from ((memory_name(owner, key), value) for key, value in memory.items())

    def restore(self, name: str, value: Array) -> None:
        owner, _, key = name.partition(".")
        self.of(owner)[key] = value


def memory_name(owner: str, key: str) -> str:
    return f"{owner}.{key}"


class GradCall:
    """Is a `Grad`."""

    def __init__(
        self, compute: Callable[[Array], Array], oracle: Oracle, system: System, progress: Progress | None
    ) -> None:
        self.prox = oracle.prox
        self._compute, self._oracle, self._system, self._progress = compute, oracle, system, progress

    def __call__(self, x: Array) -> Array:
        return self._compute(x)

    def again(self, x: Array) -> Array:
        return self._oracle.again(x)

    def full(self, x: Array) -> Array:
        return self._oracle.full(x)

    def hessian(self, x: Array) -> Array:
        return self._oracle.hessian(x)

    def newton_step(self, x: Array, matrices: Array, vectors: Array) -> Array:
        return self._oracle.newton_step(x, matrices, vectors)

    @property
    def iteration(self) -> int:
        return self._here().tally.iteration

    def random(self, shape: Sequence[int], *, shared: bool = False) -> Array:
        """All candidates of a search get the same numbers, so that each runs as it would alone."""
        system, key, shape = self._system, (self.iteration, self._here().next_call("random")), tuple(shape)
        rows = range(1) if shared else system.own
        if not shared and shape[:1] != (len(rows),):
            raise InputError(f"grad.random needs a shape that starts with the agents, as x's does, not {shape}")
        drawn = uniform_rows(system.seed, Stream.METHOD, key, rows, math.prod(shape[2:]))
        return np.broadcast_to(drawn.reshape((len(rows), 1, *shape[2:])[: len(shape)]), shape)

    def _here(self) -> Progress:
        if self._progress is None:
            raise TypeError("a tape is the same in every iteration")
        return self._progress


class MixCall:
    """Is a `Mix`."""

    def __init__(self, mix_all: MixAll, exchange: Exchange, system: System, where_missed: WhereMissed | None) -> None:
        self._where_missed = where_missed
        self._mix_all, self._exchange, self._system = mix_all, exchange, system

    def __call__(self, *vectors: Array) -> Array | tuple[Array, ...]:
        mixed = self._mix_all(vectors)
        return mixed[0] if len(mixed) == 1 else tuple(mixed)

    def swap(self, on_arcs: Array, if_lost: Array | None = None) -> Array:
        (heard,) = self._exchange(self._system.layers.arcs.layer, [on_arcs])
        return self._where_missed(if_lost, heard) if self._where_missed and if_lost is not None else heard

    def to_arcs(self, on_agents: Array) -> Array:
        return np.repeat(on_agents, self._system.layers.arcs.degrees, axis=0)

    def sum_arcs(self, on_arcs: Array) -> Array:
        degrees = self._system.layers.arcs.degrees
        if not degrees.all():  # one agent alone
            return np.zeros((1, *on_arcs.shape[1:]), on_arcs.dtype)
        return sums_from(on_arcs, np.cumsum(degrees) - degrees)

    @property
    def degree(self) -> Array:
        return self._system.layers.arcs.degrees[:, None, None].astype(self._system.objective.start.dtype)

    @property
    def weights(self) -> Array:
        return self._system.layers.arcs.weights[:, None, None].astype(self._system.objective.start.dtype)


def calls_of(
    system: System,
    wrappers: Sequence[Wrapper],
    oracle: Oracle,
    exchange: Exchange,
    progress: Progress | None,
    memories: Memories,
    where_missed: WhereMissed | None = None,
) -> tuple[Grad, list[Mix]]:
    """`grad`, and a `mix` for each phase of the graph."""
    grad = GradCall(oracle.gradient, oracle, system, progress)
    mixes = [_gossip(gossip, exchange) for gossip in system.layers.phases]
    for place, wrapper in reversed(list(enumerate(wrappers))):
        if type(wrapper).mix is not Wrapper.mix:
            mixes = [_wrapped_mix(wrapper, f"mix{place}", mix, grad, progress, memories) for mix in mixes]
        if type(wrapper).grad is not Wrapper.grad:
            grad = GradCall(_wrapped_grad(wrapper, grad, memories.of(f"grad{place}")), oracle, system, progress)
    return grad, [cast(Mix, MixCall(mix, exchange, system, where_missed)) for mix in mixes]


def _gossip(gossip: Gossip, exchange: Exchange) -> MixAll:
    layer = gossip.stages[0].layer if gossip.stages else 0
    return partial(exchange, layer) if gossip == Gossip((Stage(layer),)) else partial(gossip.apply, exchange)


def _wrapped_grad(wrapper: Wrapper, grad: Grad, memory: Memory) -> Callable[[Array], Array]:
    return lambda x: wrapper.grad(x, grad, memory)


def _wrapped_mix(
    wrapper: Wrapper, name: str, mix: MixAll, grad: Grad, progress: Progress | None, memories: Memories
) -> MixAll:
    def wrapped(vectors: Sequence[Array]) -> Sequence[Array]:
        owner = f"{name}-{progress.stage}{progress.next_call(name)}" if progress else name
        return wrapper.mix(vectors, mix, grad, memories.of(owner))

    return wrapped
