"""K-GT (Liu, Lin, Koloskova and Stich, 2023) and the methods that are cases of it."""

from typing import NamedTuple

from lugt_mpi.base.arrays import Array
from lugt_mpi.methods.base import Communicates, Method, Needs
from lugt_mpi.methods.calls import Grad, Mix


class Corrected(NamedTuple):
    x: Array
    c: Array  # added to every gradient; sums to zero over the agents
    z: Array  # the mean direction of this round's steps


class KGT(Method[Corrected]):
    """With a communication step of 1 and c⁰ = 0.

    each step:         d = ∇f(x) + c,   x⁺ = prox(x − a d),   z⁺ = z + d/T_o
    after the last:    x⁺ = W x,   c⁺ = c − z + W z,   z⁺ = 0
    """

    needs = Needs.SYMMETRIC
    communicates = Communicates.LAST

    def init(self, x: Array, grad: Grad, mix: Mix) -> Corrected:
        return Corrected(x, 0 * x, 0 * x)

    def local(self, state: Corrected, grad: Grad) -> Corrected:
        x, c, z = state
        direction = grad(x) + c
        return Corrected(grad.prox(x - self.step * direction, self.step), c, z + direction / self.local_steps)

    def communicate(self, state: Corrected, grad: Grad, mix: Mix) -> Corrected:
        x, c, z = self.local(state, grad)
        mixed_x, mixed_z = mix(x, z)
        return Corrected(mixed_x, c + (mixed_z - z), 0 * z)


class NEXT(KGT):
    """NEXT or semi-ATC tracking (Di Lorenzo and Scutari, 2016): K-GT with T_o = 1, whose z is the tracker."""

    needs = Needs.DOUBLY_STOCHASTIC
    communicates = Communicates.ALWAYS


class PushPull(NEXT):
    """Push-pull (Pu, Shi, Xu and Nedić, 2021): NEXT with a row-stochastic R for x, a column-stochastic C for z."""

    needs = Needs.ROW_AND_COLUMN


class Scaffold(KGT):
    """SCAFFOLD (Karimireddy et al., 2020), option II with all clients: K-GT with the exact average."""

    needs = Needs.AVERAGE
