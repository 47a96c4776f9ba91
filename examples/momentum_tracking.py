"""A method of your own: gradient tracking with heavy-ball momentum."""

from typing import NamedTuple

import numpy as np

from lugt_mpi.methods import Method, Needs


class State(NamedTuple):
    x: np.ndarray
    previous: np.ndarray
    y: np.ndarray
    g: np.ndarray


class MomentumTracking(Method):
    """x⁺ = W (x − a y + β (x − x⁻)),   y⁺ = W (y + ∇f(x⁺) − ∇f(x))."""

    needs = Needs.SYMMETRIC
    beta = 0.3

    def init(self, x, grad, mix):
        g = grad(x)
        return State(x, x, g, g)

    def communicate(self, state, grad, mix):
        x = mix(state.x - self.step * state.y + self.beta * (state.x - state.previous))
        g = grad(x)
        y = mix(state.y + (g - state.g))
        return State(x, state.x, y, g)
