"""DIGing (Nedić, Olshevsky and Shi, 2017)."""

from lugt_mpi.base.arrays import Array
from lugt_mpi.methods.base import Method
from lugt_mpi.methods.calls import Grad, Mix
from lugt_mpi.methods.lu_gt import Tracking


class DIGing(Method[Tracking]):
    """Gradient tracking that mixes before it adapts, so x and y travel together.

    y⁰ = ∇f(x⁰)
    x⁺ = prox(W x − a y)
    y⁺ = W y + ∇f(x⁺) − ∇f(x)
    """

    def init(self, x: Array, grad: Grad, mix: Mix) -> Tracking:
        g = grad(x)
        return Tracking(x, g, g)

    def communicate(self, state: Tracking, grad: Grad, mix: Mix) -> Tracking:
        mixed_x, mixed_y = mix(state.x, state.y)
        x = grad.prox(mixed_x - self.step * state.y, self.step)
        g = grad(x)
        return Tracking(x, mixed_y + (g - state.g), g)

    @property
    def tracker_scale(self) -> float:
        return 1.0
