"""Local Exact Diffusion (Alghunaim, 2024) and the methods that are cases of it."""

from typing import NamedTuple

from lugt_mpi.base.arrays import Array
from lugt_mpi.methods.base import Communicates, Method, Needs
from lugt_mpi.methods.calls import Grad, Mix


class Diffusion(NamedTuple):
    x: Array
    y: Array  # what mixing has taken from x, summed over the past


class Displaced(NamedTuple):
    x: Array
    y: Array
    e: Array  # by how much the last prox moved x


class LED(Method[Diffusion]):
    """V is positive semidefinite, (I + W)/2 by default, in the last step of a round, and I in the others.

    y⁰ = 0
    p  = prox(x − a ∇f(x) − y/T_o)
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
        return Diffusion(grad.prox(x - self.step * grad(x) - y / self.local_steps, self.step), y)

    def communicate(self, state: Diffusion, grad: Grad, mix: Mix) -> Diffusion:
        p, y = self.local(state, grad)
        x = mix(p)
        return Diffusion(x, y + (p - x))


class ExactDiffusion(LED):
    """Exact Diffusion (Yuan, Ying, Zhao and Sayed, 2019): LED with T_o = 1, but for the prox, which comes last.

    p = x − a ∇f(x) − y,   x⁺ = prox(V p),   y⁺ = y + p − V p
    """

    communicates = Communicates.ALWAYS

    def communicate(self, state: Diffusion, grad: Grad, mix: Mix) -> Diffusion:
        x, y = state
        p = x - self.step * grad(x) - y
        mixed = mix(p)
        return Diffusion(grad.prox(mixed, self.step), y + (p - mixed))


class NIDS(Method[Displaced]):
    """NIDS (Li, Shi and Yan, 2019). Without a proximal term it is Exact Diffusion from x¹ = x⁰ − a ∇f(x⁰).

    p = x − a ∇f(x) − y + e,   z = V p − e
    x⁺ = prox(z),   y⁺ = y + p − V p,   e⁺ = x⁺ − z
    """

    needs = Needs.SEMIDEFINITE
    primal_dual = starts_silent = True

    def init(self, x: Array, grad: Grad, mix: Mix) -> Displaced:
        return Displaced(x, 0 * x, 0 * x)

    def communicate(self, state: Displaced, grad: Grad, mix: Mix) -> Displaced:
        x, y, e = state
        p = x - self.step * grad(x) - y + e
        mixed = mix(p)
        z = mixed - e
        new_x = grad.prox(z, self.step)
        return Displaced(new_x, y + (p - mixed), new_x - z)


class Scaffnew(LED):
    """Decentralized Scaffnew (Mishchenko et al., 2022) with p = 1/T_o: LED on a coin, with h = −p y/a."""

    communicates = Communicates.ON_COIN
