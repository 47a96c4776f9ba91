"""Local Exact Diffusion (Alghunaim, 2024) and the methods that are cases of it."""

from typing import NamedTuple

from lugt_mpi.base.arrays import Array
from lugt_mpi.methods.base import Communicates, Method, Needs
from lugt_mpi.methods.calls import Grad, Mix


class Diffusion(NamedTuple):
    x: Array
    y: Array  # what mixing has taken from x, summed over the past


class LED(Method[Diffusion]):
    """V is positive semidefinite, (I + W)/2 by default, in the last step of a round, and I in the others.

    y⁰ = 0
    p  = x − a ∇f(x) − y/T_o
    x⁺ = V p
    y⁺ = y + p − x⁺
    """

    needs = Needs.SEMIDEFINITE
    communicates = Communicates.LAST
    primal_dual = True

    def init(self, x: Array, grad: Grad, mix: Mix) -> Diffusion:
        return Diffusion(x, 0 * x)

    def local(self, state: Diffusion, grad: Grad) -> Diffusion:
        x, y = state
        return Diffusion(x - self.step * grad(x) - y / self.local_steps, y)

    def communicate(self, state: Diffusion, grad: Grad, mix: Mix) -> Diffusion:
        p, y = self.local(state, grad)
        x = mix(p)
        return Diffusion(x, y + (p - x))


class ExactDiffusion(LED):
    """Exact Diffusion (Yuan, Ying, Zhao and Sayed, 2019): LED with T_o = 1."""

    communicates = Communicates.ALWAYS


class NIDS(ExactDiffusion):
    """Smooth NIDS (Li, Shi and Yan, 2019): Exact Diffusion from x¹ = x⁰ − a ∇f(x⁰)."""

    starts_silent = True


class Scaffnew(LED):
    """Decentralized Scaffnew (Mishchenko et al., 2022) with p = 1/T_o: LED on a coin, with h = −p y/a."""

    communicates = Communicates.ON_COIN
