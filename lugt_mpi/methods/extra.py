"""EXTRA (Shi, Ling, Wu and Yin, 2015)."""

from typing import NamedTuple

from lugt_mpi.base.arrays import Array
from lugt_mpi.methods.base import Method, Needs
from lugt_mpi.methods.calls import Grad, Mix


class PrimalDual(NamedTuple):
    x: Array
    u: Array  # half the disagreement with the neighbours, summed over the past


class EXTRA(Method[PrimalDual]):
    """The form with one exchange a step. With a proximal term it is their PG-EXTRA.

    u⁰ = 0
    x⁺ = prox(W x − a ∇f(x) − u)
    u⁺ = u + (x − W x)/2
    """

    needs = Needs.SYMMETRIC
    primal_dual = True

    def init(self, x: Array, grad: Grad, mix: Mix) -> PrimalDual:
        return PrimalDual(x, 0 * x)

    def communicate(self, state: PrimalDual, grad: Grad, mix: Mix) -> PrimalDual:
        x, u = state
        mixed = mix(x)
        return PrimalDual(grad.prox(mixed - self.step * grad(x) - u, self.step), u + (x - mixed) / 2)
