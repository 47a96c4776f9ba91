"""Exact Diffusion with Polyak's momentum. With `lookahead` = 1 it is Mudag (Ye, Luo, Zhou and Zhang, 2023)."""

from typing import ClassVar, NamedTuple

import numpy as np

from lugt_mpi.base import values as check
from lugt_mpi.base.arrays import Array
from lugt_mpi.methods.base import Method, Needs
from lugt_mpi.methods.calls import Grad, Mix
from lugt_mpi.methods.constants import Constants, derived

# Where f_i is flat, disagreement grows once b λ passes about 1/2. This stays clear of that.
MOST_MOMENTUM_TIMES_RATE = 0.35


class Rolling(NamedTuple):
    x: Array
    previous: Array
    u: Array  # what mixing has taken from x, summed over the past


class HeavyBall(Method[Rolling]):
    """With momentum b and lookahead ν:

    s  = b (x − x⁻)
    p  = x + s − a ∇f(x + ν s) − u
    x⁺ = V p,   u⁺ = u + p − x⁺
    """

    needs = Needs.TIGHT_SEMIDEFINITE
    accelerated = primal_dual = True
    lookahead = 0.0
    limits: ClassVar = {"momentum": check.fraction}

    @derived(otherwise_in=(0.0, 0.99))
    def momentum(self, known: Constants) -> Array:
        root = np.minimum(1, np.sqrt(self.step * known.convexity))
        critically_damped = (1 - root) ** 2 / (1 - self.lookahead * np.minimum(root**2, 0.5))
        stable = MOST_MOMENTUM_TIMES_RATE / max(1 - known.gap, MOST_MOMENTUM_TIMES_RATE)
        momentum: Array = np.minimum(critically_damped, stable)
        return momentum

    def init(self, x: Array, grad: Grad, mix: Mix) -> Rolling:
        return Rolling(x, x, 0 * x)

    def communicate(self, state: Rolling, grad: Grad, mix: Mix) -> Rolling:
        x, previous, u = state
        s = self.momentum * (x - previous)
        p = x + s - self.step * grad(x + self.lookahead * s) - u
        new_x = mix(p)
        return Rolling(new_x, x, u + (p - new_x))
