"""Features that serve every method, by standing between it and its `grad` or `mix`."""

from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass

from lugt_mpi.base.arrays import Array
from lugt_mpi.methods.calls import Grad

type Memory = MutableMapping[str, Array]
type MixAll = Callable[[Sequence[Array]], Sequence[Array]]


class Wrapper:
    """Override either function. Of a method's `wrappers`, the first is the one that the method calls.

    `memory` starts empty, and checkpoints carry it. Each `mix` of a step has its own, as it sends other vectors.
    """

    def grad(self, x: Array, grad: Grad, memory: Memory) -> Array:
        return grad(x)

    def mix(self, vectors: Sequence[Array], mix: MixAll, grad: Grad, memory: Memory) -> Sequence[Array]:
        return mix(vectors)


@dataclass(frozen=True)
class Precondition(Wrapper):
    """∇f / d. For a linear method this is the same as working on the variables √d x, but x keeps its units."""

    inverse_diagonal: Array

    def grad(self, x: Array, grad: Grad, memory: Memory) -> Array:
        return grad(x) * self.inverse_diagonal


@dataclass(frozen=True)
class SVRG(Wrapper):
    """Loopless SVRG (Kovalev, Horváth and Richtárik, 2020), with a minibatch's gradient g and an anchor y.

    on a shared coin, and at first:    y = x,   ∇f(y)
    otherwise:                         g(x) − g(y) + ∇f(y)
    """

    chance: float  # of the coin

    def grad(self, x: Array, grad: Grad, memory: Memory) -> Array:
        if not memory or grad.random((), shared=True) < self.chance:
            memory["anchor"], memory["full"] = x, grad.full(x)
            return memory["full"]
        estimate: Array = grad(x) - grad.again(memory["anchor"]) + memory["full"]
        return estimate
