"""Newton–Raphson consensus (Varagnolo, Zanella, Cenedese, Pillonetto and Schenato, 2016)."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from lugt_mpi.base import values as check
from lugt_mpi.base.arrays import Array, times
from lugt_mpi.base.errors import UnsuitedError
from lugt_mpi.methods.base import Method, Needs
from lugt_mpi.methods.calls import Grad, Mix
from lugt_mpi.methods.constants import Constants, derived

MIXED = 0.1  # of the disagreement is left when the agents move. With more, Z can be far from positive definite
MOST_MIXES = 10_000


class Quadratics(NamedTuple):
    x: Array
    u: Array  # with z, what the network's quadratic model of f has beyond the agent's own
    z: Array  # an upper triangle


class Newton(Method[Quadratics]):
    """The agents track the mean of their quadratic models. With exact gossip and a = 1 it is Newton's method.

    H = ∇²f(x),   U = Wᴷ (H x − ∇f(x) + u),   Z = Wᴷ (H + z),   for K `mixes`
    x⁺ = (1 − a) x + a Z⁻¹ U,   as far as the agent's own model holds
    u⁺ = U − (H x − ∇f(x)),   z⁺ = Z − H
    """

    needs = Needs.SYMMETRIC
    accelerated = second_order = True
    limits: ClassVar = {"mixes": check.whole(1, MOST_MIXES)}

    @derived()
    def mixes(self, known: Constants) -> int:
        mixes = math.ceil(math.log(MIXED) / math.log(max(1 - known.gap, MIXED)) - 1e-9)
        if mixes > MOST_MIXES:
            raise UnsuitedError(f"newton would need {mixes:,} averages a round on this graph: use --gossip chebyshev")
        return mixes

    @classmethod
    def own_step(cls, parameters: Mapping[str, float]) -> float:
        return 1.0

    def init(self, x: Array, grad: Grad, mix: Mix) -> Quadratics:
        return Quadratics(x, 0 * x, np.zeros((*x.shape[:-1], x.shape[-1] * (x.shape[-1] + 1) // 2), x.dtype))

    def communicate(self, state: Quadratics, grad: Grad, mix: Mix) -> Quadratics:
        x, (rows, columns) = state.x, np.triu_indices(state.x.shape[-1])
        g, h = grad(x), grad.hessian(x)
        own_u, own_z = times(h, x) - g, h[..., rows, columns]
        u, z = own_u + state.u, own_z + state.z
        for _ in range(int(self.mixes)):
            u, z = mix(u, z)
        whole = np.empty(h.shape, z.dtype)
        whole[..., rows, columns] = whole[..., columns, rows] = z
        return Quadratics(x + self.step * (grad.newton_step(x, whole, u) - x), u - own_u, z - own_z)
