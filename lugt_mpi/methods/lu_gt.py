"""Gradient tracking with local updates (Nguyen, Alghunaim, Yuan and Uribe, 2022)."""

from dataclasses import dataclass
from typing import NamedTuple

from lugt_mpi.base.arrays import Array
from lugt_mpi.methods.base import Communicates, Method
from lugt_mpi.methods.calls import Grad, Mix


class Tracking(NamedTuple):
    x: Array
    y: Array  # follows α times the average gradient
    g: Array  # the gradient at x, kept so that each step computes only one


@dataclass(frozen=True)
class LUGT(Method[Tracking]):
    """Algorithm 1, with W in the first step of a round and I in the others; `step` is ηα.

        y⁰ = α ∇f(x⁰)
        x⁺ = W prox(x − η y)
        y⁺ = W (y + α (∇f(x⁺) − ∇f(x)))

    The second exchange carries the gradient at the mixed x, so the two cannot be fused.
    """

    alpha: float = 1.0
    communicates = Communicates.FIRST

    def init(self, x: Array, grad: Grad, mix: Mix) -> Tracking:
        g = grad(x)
        return Tracking(x, self.alpha * g, g)

    def communicate(self, state: Tracking, grad: Grad, mix: Mix) -> Tracking:
        eta = self.step / self.alpha
        x = mix(grad.prox(state.x - eta * state.y, self.step))
        g = grad(x)
        y = mix(state.y + self.alpha * (g - state.g))
        return Tracking(x, y, g)

    @property
    def tracker_scale(self) -> float:
        return self.alpha


class ATCGT(LUGT):
    """Adapt-then-combine gradient tracking (Xu, Zhu, Soh and Xie, 2015): LU-GT with T_o = 1."""

    communicates = Communicates.ALWAYS
