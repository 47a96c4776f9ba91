"""The momentum methods of decentralized deep learning. With momentum b, the effective step is a/(1 − b)."""

from typing import ClassVar, NamedTuple

from lugt_mpi.base import values as check
from lugt_mpi.base.arrays import Array
from lugt_mpi.methods.base import Method
from lugt_mpi.methods.calls import Grad, Mix


class Moving(NamedTuple):
    x: Array
    u: Array  # the momentum


class MovingCorrected(NamedTuple):
    x: Array
    u: Array
    c: Array  # what u has beyond the mean of all the agents' u


class DSGDMomentum(Method[Moving]):
    """Decentralized SGD in which each agent has a heavy ball of its own (Yu, Jin and Yang, 2019).

    u⁺ = b u + ∇f(x)
    x⁺ = W (x − a u⁺)
    """

    momentum = 0.9
    limits: ClassVar = {"momentum": check.fraction}
    biased = accelerated = True

    def init(self, x: Array, grad: Grad, mix: Mix) -> Moving:
        return Moving(x, 0 * x)

    def communicate(self, state: Moving, grad: Grad, mix: Mix) -> Moving:
        u = self.momentum * state.u + grad(state.x)
        return Moving(mix(state.x - self.step * u), u)


class QuasiGlobalMomentum(DSGDMomentum):
    """Lin, Karimireddy, Stich and Jaggi, 2021: the momentum follows how x really moved, mixing included.

    x⁺ = W (x − a (b u + ∇f(x)))
    u⁺ = b u + (1 − b) (x − x⁺)/a
    """

    def communicate(self, state: Moving, grad: Grad, mix: Mix) -> Moving:
        (x, u), a, b = state, self.step, self.momentum
        new_x = mix(x - a * (b * u + grad(x)))
        return Moving(new_x, b * u + (1 - b) / a * (x - new_x))


class MomentumTracking(Method[MovingCorrected]):
    """Takezawa, Bao, Niwa, Sato and Yamada, 2023, from u⁰ = c⁰ = 0, which needs no global average.

    u⁺ = b u + ∇f(x)
    x⁺ = W x − a (u⁺ − c)
    c⁺ = W (c − u⁺) + u⁺
    """

    momentum = 0.9
    limits: ClassVar = {"momentum": check.fraction}
    accelerated = True

    def init(self, x: Array, grad: Grad, mix: Mix) -> MovingCorrected:
        return MovingCorrected(x, 0 * x, 0 * x)

    def communicate(self, state: MovingCorrected, grad: Grad, mix: Mix) -> MovingCorrected:
        u = self.momentum * state.u + grad(state.x)
        direction = u - state.c
        mixed_x, mixed_direction = mix(state.x, direction)
        return MovingCorrected(mixed_x - self.step * direction, u, u - mixed_direction)
