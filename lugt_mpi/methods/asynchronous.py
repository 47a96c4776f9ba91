"""LU-GT for agents that never wait: ASY-SONATA's running sums (Tian, Sun and Scutari, 2020), with local steps."""

from dataclasses import dataclass
from typing import NamedTuple

from lugt_mpi.base.arrays import Array
from lugt_mpi.methods.calls import Grad
from lugt_mpi.methods.lu_gt import LUGT, Tracking


class Sums(NamedTuple):
    """In double precision. Each agent keeps y + given − taken = α g, whatever becomes of its messages."""

    given: Array  # s: all of the tracker that the agent has handed to its neighbours
    taken: Array  # b: all that it has had from them


class Heard(NamedTuple):
    """From the newest message (v_j, s_j) of each neighbour, which is (x⁰, 0) until there is one."""

    own_weight: Array  # w_ii
    points: Array  # Σ w_ij v_j
    sums: Array  # Σ w_ij s_j / (1 − w_jj): its share of what each has handed out


def take_turn(method: LUGT, state: Tracking, sums: Sums, heard: Heard, grad: Grad) -> tuple[Tracking, Sums, Array]:
    """The step that opens each T_o. The agent then sends (v, s⁺), and takes T_o − 1 of LU-GT's local steps.

        v  = prox(x − η y)
        x⁺ = w_ii v + Σ w_ij v_j
        b⁺ = Σ w_ij s_j / (1 − w_jj)
        u  = y + (b⁺ − b) + α (∇f(x⁺) − ∇f(x))
        s⁺ = s + (1 − w_ii) u
        y⁺ = u − (s⁺ − s)

    So y⁺ = w_ii u, but what the large s rounds away stays in y. With w_ii = 1 and nothing new, this is a local step.
    """
    v = grad.prox(state.x - method.step / method.alpha * state.y, method.step)
    x = (heard.own_weight * v + heard.points).astype(v.dtype, copy=False)
    g = grad(x)
    u = state.y + (heard.sums - sums.taken) + method.alpha * (g - state.g)
    given = sums.given + (1 - heard.own_weight) * u
    y = (u - (given - sums.given)).astype(v.dtype, copy=False)
    return Tracking(x, y, g), Sums(given, heard.sums), v


@dataclass
class WithSubgradient:
    """Stands in for `grad` where there is an l1 term or a constraint r, so that the agents track ∇f + h with h in ∂r.

    Running sums are exact only if what is tracked tends to 0, and there ∇f alone does not.

        v = prox(z + step · h),   h⁺ = h + (z − v) / step
    """

    grad: Grad
    h: Array

    def __call__(self, x: Array) -> Array:
        total: Array = self.grad(x) + self.h
        return total

    def prox(self, z: Array, step: float | Array) -> Array:
        shifted = z + step * self.h
        v = self.grad.prox(shifted, step)
        self.h = (shifted - v) / step
        return v
