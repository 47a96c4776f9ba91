"""Federated methods that shift each gradient by what it lacks of the global one at an anchor point."""

from typing import NamedTuple

from lugt_mpi.base.arrays import Array
from lugt_mpi.methods.base import Communicates, Method, Needs
from lugt_mpi.methods.calls import Grad, Mix


class Shifted(NamedTuple):
    x: Array
    c: Array


def shift_at(anchor: Array, grad: Grad, mix: Mix) -> Array:
    g = grad(anchor)
    return mix(g) - g


class FedLin(Method[Shifted]):
    """FedLin (Mitra, Jaafar, Pappas and Hassani, 2021) without sparsification; J is the exact average.

    each step:         x⁺ = prox(x − a (∇f(x) + c))
    after the last:    x⁺ = J x,   c⁺ = J ∇f(x⁺) − ∇f(x⁺)
    """

    needs = Needs.AVERAGE
    communicates = Communicates.LAST

    def init(self, x: Array, grad: Grad, mix: Mix) -> Shifted:
        return Shifted(x, shift_at(x, grad, mix))

    def local(self, state: Shifted, grad: Grad) -> Shifted:
        x, c = state
        return Shifted(grad.prox(x - self.step * (grad(x) + c), self.step), c)

    def communicate(self, state: Shifted, grad: Grad, mix: Mix) -> Shifted:
        x = mix(self.local(state, grad).x)
        return Shifted(x, shift_at(x, grad, mix))


class SLocalGD(FedLin):
    """S-Local-GD (Gorbunov, Hanzely and Richtárik, 2021), with one coin for the average and the anchor.

    each step:         z = prox(x − a (∇f(x) + c))
    on the coin:       x⁺ = J z,   y = J x,   c⁺ = J ∇f(y) − ∇f(y)
    otherwise:         x⁺ = z
    """

    communicates = Communicates.ON_COIN

    def communicate(self, state: Shifted, grad: Grad, mix: Mix) -> Shifted:
        x, anchor = mix(self.local(state, grad).x, state.x)
        return Shifted(x, shift_at(anchor, grad, mix))
