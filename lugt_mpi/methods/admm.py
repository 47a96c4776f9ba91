"""ADMM on the edges of the graph: each agent keeps a vector z for each neighbour, and sends each its own message."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from lugt_mpi.base import values as check
from lugt_mpi.base.arrays import Array, times
from lugt_mpi.methods.base import Communicates, Method, Needs
from lugt_mpi.methods.calls import Grad, Mix
from lugt_mpi.methods.constants import Constants, derived


class Split(NamedTuple):
    x: Array
    z: Array  # on the arcs


class SplitPulled(NamedTuple):
    x: Array
    z: Array
    u: Array  # the gradient of the penalty where the round began


def relaxed(z: Array, x: Array, penalty: float | Array, relaxation: float, mix: Mix) -> Array:
    """i sends j  m_ij = z_ij − 2ρ x_i,  and  z_ij⁺ = (1 − q) z_ij − q m_ji.  If m_ji is lost, z_ij stays."""
    return (1 - relaxation) * z - relaxation * mix.swap(z - 2 * penalty * mix.to_arcs(x), if_lost=-z)


class ADMM(Method[Split]):
    """Relaxed ADMM (Bastianello, Carli, Schenato and Todescato, 2021), with penalty ρ and d neighbours.

        x⁺ = argmin f(x) + ρ d ‖x‖²/2 − xᵀ Σ z

    The argmin is taken by `newton_steps` steps from x. For least squares one is exact.
    """

    needs = Needs.EDGES
    accelerated = primal_dual = second_order = True
    relaxation = 0.9  # 1/2 is classical ADMM, and takes almost twice the rounds
    newton_steps = 1
    limits: ClassVar = {"penalty": check.positive, "relaxation": check.share, "newton_steps": check.whole(1, 100)}

    @derived()
    def penalty(self, known: Constants) -> float | Array:
        return 1 / self.step

    @classmethod
    def own_step(cls, parameters: Mapping[str, float]) -> float | None:
        return 1 / parameters["penalty"] if "penalty" in parameters else None

    @classmethod
    def likely_step(cls, known: Constants) -> float:
        return known.laplacian * math.sqrt(known.gap / (known.smoothness * known.convexity))

    def init(self, x: Array, grad: Grad, mix: Mix) -> Split:
        return Split(x, self.penalty * mix.to_arcs(x))

    def communicate(self, state: Split, grad: Grad, mix: Mix) -> Split:
        x, z = state
        weight, pull = self.penalty * mix.degree, mix.sum_arcs(z)
        for _ in range(self.newton_steps):
            g, h = grad(x), grad.hessian(x)
            x = grad.newton_step(x, h + weight[..., None] * np.eye(x.shape[-1]), times(h, x) - g + pull)
        return Split(x, relaxed(z, x, self.penalty, self.relaxation, mix))


class LTADMM(Method[SplitPulled]):
    """LT-ADMM (Ren, Bastianello, Johansson and Parisini, 2025): gradient steps in place of the argmin.

    each step:         x⁺ = x − a ∇f(x) − β u
    after the last:    z⁺ as in ADMM with q = 1/2,   u⁺ = ρ d x − Σ z⁺
    """

    needs = Needs.EDGES
    communicates = Communicates.LAST
    primal_dual = True
    penalty = 1.0  # only its product with β matters
    limits: ClassVar = {"penalty": check.positive, "beta": check.positive}

    @derived()
    def beta(self, known: Constants) -> float:
        return 1.5 / (self.local_steps * self.penalty * known.laplacian)  # past 2 the agents swing apart

    def init(self, x: Array, grad: Grad, mix: Mix) -> SplitPulled:
        return SplitPulled(x, self.penalty * mix.to_arcs(x), 0 * x)

    def local(self, state: SplitPulled, grad: Grad) -> SplitPulled:
        x, z, u = state
        return SplitPulled(x - self.step * grad(x) - self.beta * u, z, u)

    def communicate(self, state: SplitPulled, grad: Grad, mix: Mix) -> SplitPulled:
        x, z, _ = self.local(state, grad)
        z = relaxed(z, x, self.penalty, 0.5, mix)
        return SplitPulled(x, z, self.penalty * mix.degree * x - mix.sum_arcs(z))
