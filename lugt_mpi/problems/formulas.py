"""Losses and regularizers. Every slope but softmax's is also compiled as it stands, for single numbers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, squared_norms

LARGEST_EXPONENT = 700.0  # exp overflows a little beyond


class Loss(NamedTuple):
    """A function of one row's scores z and target b. The last axis of both is the class."""

    name: str
    value_and_slope: Callable[[Array, Array], tuple[Array, Array]]  # at once, as they share an exponential
    slope: Callable[[Array, Array], Array]
    bend: Callable[[Array, Array], Array]  # the second derivative at z, times a change of z
    curvature: float  # a bound on the second derivative
    correct: Callable[[Array, Array], Array] | None = None


def squares(z: Array, b: Array) -> tuple[Array, Array]:
    residual = z - b
    return squared_norms(residual) / 2, residual


def squares_slope(z: Array, b: Array) -> Array:
    return z - b


def squares_bend(z: Array, change: Array) -> Array:
    return np.ones_like(z) * change


def logistic(z: Array, b: Array) -> tuple[Array, Array]:
    log_odds = -b * z  # of the wrong class
    odds = np.exp(log_odds.clip(-np.inf, LARGEST_EXPONENT))
    value = np.log1p(odds)
    np.maximum(value, log_odds, out=value)  # which restores what was clipped
    odds /= 1 + odds
    odds *= -b
    return value[..., 0], odds


def logistic_slope(z: Array, b: Array, exp: Callable[[Array], Array] = np.exp) -> Array:
    slope: Array = b / (-1.0 - exp(np.minimum(b * z, LARGEST_EXPONENT)))
    return slope


def logistic_bend(z: Array, change: Array) -> Array:
    odds = np.exp(-np.abs(z))
    bend: Array = odds / (1 + odds) ** 2 * change
    return bend


def _class_first(values: Array) -> Array:
    return values.transpose(-1, *range(values.ndim - 1))


def _below_highest(z: Array) -> Array:
    """The scores less their highest, with the class first: NumPy is slow along a short last axis."""
    by_class = _class_first(z).copy()
    by_class -= by_class.max(axis=0)
    return by_class


def _normalised(scores: Array, b: Array) -> tuple[Array, Array]:
    """Σ exp(score), and the slope. It uses up what `_below_highest` gave."""
    slopes = np.exp(scores, out=scores)
    total = slopes.sum(axis=0)
    slopes /= total
    slopes -= _class_first(b)
    return total, slopes.transpose(*range(1, slopes.ndim), 0)


def softmax(z: Array, b: Array) -> tuple[Array, Array]:
    scores = _below_highest(z)
    of_the_target = np.einsum("c...,...c->...", scores, b)
    total, slope = _normalised(scores, b)
    return np.log(total) - of_the_target, slope


def softmax_slope(z: Array, b: Array) -> Array:
    return _normalised(_below_highest(z), b)[1]


def softmax_bend(z: Array, change: Array) -> Array:
    chances = softmax_slope(z, np.zeros_like(z))
    bend: Array = chances * (change - (chances * change).sum(axis=-1, keepdims=True))
    return bend


LOSSES = {
    loss.name: loss
    for loss in (
        Loss("least-squares", squares, squares_slope, squares_bend, 1.0),
        Loss("logistic", logistic, logistic_slope, logistic_bend, 0.25, lambda z, b: ((z > 0) == (b > 0))[..., 0]),
        Loss("softmax", softmax, softmax_slope, softmax_bend, 0.5, lambda z, b: z.argmax(-1) == b.argmax(-1)),
    )
}


class Regularizer(NamedTuple):
    """A function of each coordinate, which ρ multiplies."""

    name: str
    value: Callable[[Array], Array]
    slope: Callable[[Array, float], Array]
    bend: Callable[[Array], Array]  # the second derivative
    curvature: float  # a bound on it
    concavity: float = 0.0  # and on its negative


def nonconvex_slope(x: Array, rho: float) -> Array:
    bump = x * x + 1.0
    slope: Array = (2 * rho) * x / (bump * bump)
    return slope


def nonconvex_bend(x: Array) -> Array:
    bend: Array = (2 - 6 * x * x) / (x * x + 1) ** 3
    return bend


def l2_slope(x: Array, rho: float) -> Array:
    return rho * x


def clamp(x: Array, low: float | Array, high: float | Array) -> Array:
    """The prox of a box. That of an l1 term is what it leaves over: x − clamp(x, −t, t)."""
    clamped: Array = np.minimum(np.maximum(x, low), high)
    return clamped


REGULARIZERS = {
    "nonconvex": Regularizer("nonconvex", lambda x: x * x / (1 + x * x), nonconvex_slope, nonconvex_bend, 2.0, 0.5),
    "l2": Regularizer("l2", lambda x: x * x / 2, l2_slope, np.ones_like, 1.0),
    "none": Regularizer("none", np.zeros_like, lambda x, rho: 0 * x, np.zeros_like, 0.0),
}
