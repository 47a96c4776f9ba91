"""APAPC (Kovalev, Salim and Richtárik, 2020). With Chebyshev gossip it is their OPAPC."""

from typing import ClassVar, NamedTuple

import numpy as np

from lugt_mpi.base import values as check
from lugt_mpi.base.arrays import Array
from lugt_mpi.methods.base import Method, Needs
from lugt_mpi.methods.calls import Grad, Mix
from lugt_mpi.methods.constants import Constants, derived


class Accelerated(NamedTuple):
    x: Array  # the paper's x_f
    z: Array  # takes the long steps, and x follows it
    u: Array  # what mixing has taken from z, summed over the past


class APAPC(Method[Accelerated]):
    """Nesterov's acceleration of Exact Diffusion. With η = a/τ and w = 1/(1 + η μ):

    v  = τ z + (1 − τ) x
    p  = w (z − η (∇f(v) − μ v)) − u
    d  = w (p − V p),   z⁺ = p − d,   u⁺ = u + d
    x⁺ = v + 2τ/(2 − τ) (z⁺ − z)
    """

    needs = Needs.TIGHT_SEMIDEFINITE
    accelerated = primal_dual = True
    mu = 0.0  # the paper takes the convexity of the worst f_i; without it the rounds are half as many
    limits: ClassVar = {"tau": check.share, "mu": check.not_negative}

    @derived(otherwise_in=(1e-4, 1.0))
    def tau(self, known: Constants) -> Array:
        return np.minimum(1, np.sqrt(self.step * known.convexity * max(4, 1 / known.gap)))

    def init(self, x: Array, grad: Grad, mix: Mix) -> Accelerated:
        return Accelerated(x, x, 0 * x)

    def communicate(self, state: Accelerated, grad: Grad, mix: Mix) -> Accelerated:
        (x, z, u), tau, mu = state, self.tau, self.mu
        eta = self.step / tau
        w = 1 / (1 + eta * mu)
        v = tau * z + (1 - tau) * x
        p = w * (z - eta * (grad(v) - mu * v)) - u
        d = w * (p - mix(p))
        new_z = p - d
        return Accelerated(v + 2 * tau / (2 - tau) * (new_z - z), new_z, u + d)
