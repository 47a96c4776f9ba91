"""The part r of f + r that has no gradient: an l1 term, a constraint, or a user's own prox."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lugt_mpi.base.arrays import Array, inner
from lugt_mpi.base.errors import InputError
from lugt_mpi.problems.formulas import clamp
from lugt_mpi.problems.own import Member, OwnObjective

SECULAR_STEPS = 30  # of Newton's method for a ball's multiplier, which settles within about 8
INSIDE = 1 - 1e-15  # so that rounding leaves no point outside a ball


class Proximal(Protocol):
    @property
    def rescales(self) -> bool:
        """Whether each variable may have a step of its own."""

    def prox(self, points: Array, steps: float | Array) -> Array:
        """argmin r(y) + Σ (y − point)²/(2 step), for points along the last axis."""

    def value(self, points: Array) -> Array:
        """A constraint adds nothing, since a mean of iterates may lie just outside it."""


@dataclass(frozen=True)
class Shrinkage:
    l1: float = 0.0
    low: float = -math.inf
    high: float = math.inf
    radius: float = math.inf
    rescales = True

    @classmethod
    def of(cls, l1: float, constraint: str | None) -> Shrinkage:
        kind, *numbers = (constraint or "").split(":")
        if kind == "ball":
            return cls(l1, radius=float(numbers[0]))
        return cls(l1, 0.0) if kind == "nonnegative" else cls(l1, *map(float, numbers))

    def __str__(self) -> str:
        parts = [f"an l1 term with C = {self.l1:g}"] * bool(self.l1) + [f"‖x‖ ≤ {self.radius:g}"] * (
            self.radius < math.inf
        )
        return ", ".join(
            parts + [f"x ≥ {self.low:g}"] * (self.low > -math.inf) + [f"x ≤ {self.high:g}"] * (self.high < math.inf)
        )

    def prox(self, points: Array, steps: float | Array) -> Array:
        if self.l1:
            points = points - clamp(points, -self.l1 * steps, self.l1 * steps)
        if self.low > -math.inf or self.high < math.inf:
            points = clamp(points, self.low, self.high)
        return points if math.isinf(self.radius) else self._into_ball(points, steps)

    def value(self, points: Array) -> Array:
        value: Array = self.l1 * np.abs(points).sum(axis=-1)
        return value

    def multiplier(self, x: Array, gradient: Array) -> float:
        """At a minimiser on a ball's surface, the ball acts as an l2 term with this weight."""
        on_surface = x @ x > (1 - 1e-6) * self.radius**2
        return max(0.0, -float(x @ gradient + self.value(x)) / self.radius**2) if on_surface else 0.0

    def _into_ball(self, points: Array, steps: float | Array) -> Array:
        """y = point/(1 + λ step), with the λ ≥ 0 at which it is inside."""
        inside, multiplier = points, np.zeros_like(points[..., :1])
        for _ in range(SECULAR_STEPS if np.shape(steps)[-1:] > (1,) else 0):
            squares = inner(inside, inside)
            excess = np.maximum(np.sqrt(squares) / self.radius - 1, 0)
            if not (excess > 1e-14).any():
                break
            slope = inner(inside, inside * steps / (1 + multiplier * steps))
            multiplier = multiplier + excess * squares / np.where(slope > 0, slope, 1)
            inside = points / (1 + multiplier * steps)
        radius = INSIDE * self.radius
        scaled: Array = inside * (radius / np.maximum(np.sqrt(inner(inside, inside)), radius))
        return scaled


class OwnProx:
    """`prox(x, step)` and, if there is one, `prox_value(x)`. All agents share r, so one agent's serve for a rank."""

    rescales = False

    def __init__(self, objective: OwnObjective) -> None:
        self._objective = objective
        self._agent = next(iter(objective.functions))
        if lacking := [agent for agent, each in objective.functions.items() if not hasattr(each, "prox")]:
            raise InputError(f"agent {lacking[0]} has no prox, though others have: give all the same one")

    def __str__(self) -> str:
        return "a prox of its own"

    def prox(self, points: Array, steps: float | Array, agent: int | None = None) -> Array:
        agent = self._agent if agent is None else agent
        prox, rows = getattr(self._objective.functions[agent], "prox"), points.reshape(-1, 1, points.shape[-1])  # noqa: B009
        members = [
            Member(agent, "prox", lambda x, step=step: prox(x, step), rows.shape[-1:])  # type: ignore[misc]
            for step in np.broadcast_to(steps, (*points.shape[:-1], 1)).ravel().tolist()
        ]
        return self._objective.evaluate(members, rows).reshape(points.shape)

    def value(self, points: Array) -> Array:
        value = getattr(self._objective.functions[self._agent], "prox_value", lambda x: 0.0)
        values = self._objective.evaluate([Member(self._agent, "prox_value", value, ())], points[None])[0]
        return np.where(np.isposinf(values), 0, values)
