"""What can be learnt about a user's objective before the run: its precision, its noise, its L, and if it is right."""

from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.base.errors import InputError
from lugt_mpi.problems.own import OwnObjective

POWER_STEPS = 20
GRADIENT_TOLERANCE = 5e-3  # float32 values and ReLU kinks stay within this; a forgotten term or factor does not
# Of the segments along which values and gradients are compared, the likeliest to agree first.
LENGTHS = 10.0 ** np.array([-3, -2, -5, -1, -4, -7, 0, -6, -9, 2, -8, -11, -13])
PIECES = 4  # of a segment, each with a gradient at its middle
PROBES = 3  # points at which a gradient must fail, since one may lie on a kink


class Traits(NamedTuple):
    noisy: bool  # two calls at one point differ, as with dropout
    single_precision: bool  # gradients come as float32
    wants_float32: bool  # and x0 is float32 too, so the method's state can be

    @classmethod
    def of_all(cls, ranks: list[Traits]) -> Traits:
        noisy, single_precision, wants_float32 = zip(*ranks, strict=True)
        return cls(any(noisy), any(single_precision), all(wants_float32))


class Examination:
    """Near the start but not at it, where wrong terms often vanish."""

    def __init__(self, objective: OwnObjective, start: Array, seed: int) -> None:
        self._objective, self._start, self._seed = objective, start, seed

    def traits(self) -> Traits:
        objective = self._objective
        everywhere = np.tile(self._start, (objective.agents, 2, 1))
        objective.evaluate(objective.values, everywhere[:, :1])
        objective.gradient(everywhere[:, :1])
        self._require_no_fault(nan_too=True)

        everywhere[:] = [[self._probe(member.agent)[0]] for member in objective.gradients]
        first, second = objective.gradient(everywhere).swapaxes(0, 1)
        noisy = bool((np.abs(first - second).max(axis=1) > 1e-5 * np.abs(first).max(axis=1)).any())
        self._require_no_fault()

        function = next(iter(objective.functions.values()))
        starts_single = np.asarray(getattr(function, "x0", 0.0)).dtype == np.float32
        gradient = function.gradient(self._start.astype(np.float32 if starts_single else float))
        single = np.asarray(gradient).dtype == np.float32 or _all_fit_float32(first)
        return Traits(noisy, single, starts_single and np.asarray(gradient).dtype == np.float32)

    def smoothness(self, traits: Traits) -> Array:
        """As given, or else the curvature near the start, by power iteration on differences of gradients."""
        # Noise and rounding drown a small difference.
        reach = 0.3 if traits.noisy else 1e-2 if traits.single_precision else 1e-4
        found = []
        for index, (agent, function) in enumerate(self._objective.functions.items()):
            curvature = getattr(function, "smoothness", None)
            if curvature is None:
                point, direction = self._probe(agent)
                if not np.isfinite(gradient := self._gradients(index, point[None])[0]).all():
                    point, gradient = self._start, self._gradients(index, self._start[None])[0]
                nudge, curvature = reach * max(1.0, float(np.linalg.norm(point))), 0.0
                for _ in range(POWER_STEPS):
                    change = (self._gradients(index, point[None] + nudge * direction)[0] - gradient) / nudge
                    if not (size := float(np.linalg.norm(change))) > 0:
                        break
                    direction, curvature = change / size, size
            found.append(curvature)
        self._require_no_fault()
        return np.array(found, dtype=float)

    def check_gradients(self) -> None:
        for index, agent in enumerate(self._objective.functions):
            mismatches = []
            for attempt in range(PROBES):
                if not (mismatch := self._mismatch(index, *self._probe(agent, attempt))):
                    break
                mismatches.append(mismatch)
            self._require_no_fault()
            if len(mismatches) == PROBES:
                claimed, measured = mismatches[0]
                raise InputError(
                    f"agent {agent}: gradient(x) does not match value(x). Near the starting point it gives a "
                    f"slope of {claimed:.6g} where finite differences give {measured:.6g}: correct one of the two"
                )

    def _mismatch(self, index: int, point: Array, direction: Array) -> tuple[float, float] | None:
        """The closest slopes by gradient and by values, in a direction in which no length makes them agree."""
        gradient = self._gradients(index, point[None])[0]
        if not np.isfinite(size := float(np.linalg.norm(gradient))):
            return None
        typical_slope = size / len(point) ** 0.5
        for along in (direction, gradient / size if size else -direction):
            misses = []
            for length in LENGTHS:
                claimed, measured = self._slopes(index, point, along, length)
                if not measured or not np.isfinite(claimed + measured):  # too short to tell, or outside the domain
                    continue
                if abs(measured - claimed) <= GRADIENT_TOLERANCE * max(abs(claimed), typical_slope):
                    break
                misses.append((claimed, measured))
            else:
                if misses:
                    return min(misses, key=lambda slopes: abs(slopes[0] - slopes[1]))
        return None

    def _slopes(self, index: int, point: Array, along: Array, length: float) -> tuple[float, float]:
        """The mean slope over a segment, by the gradients within it and by the values at its ends."""
        middles = (np.arange(PIECES) + 0.5) / PIECES - 0.5
        claimed = (self._gradients(index, point + np.outer(length * middles, along)) @ along).mean()
        ends = point + np.outer([-length / 2, length / 2], along)
        before, after = self._objective.evaluate([self._objective.values[index]], ends[None])[0]
        return float(claimed), float((after - before) / length)

    def _gradients(self, index: int, points: Array) -> Array:
        gradients: Array = self._objective.evaluate([self._objective.gradients[index]], points[None])[0]
        return gradients

    def _probe(self, agent: int, attempt: int = 0) -> tuple[Array, Array]:
        """A point, and a unit vector."""
        start, random = self._start, random_stream(self._seed, Stream.PROBE, agent)
        offset, direction = random.standard_normal((attempt + 1, 2, len(start)))[attempt]
        return start + 0.03 * offset * np.where(start == 0, 1, np.abs(start)), direction / np.linalg.norm(direction)

    def _require_no_fault(self, nan_too: bool = False) -> None:
        """A probe may well lie outside the objective's domain."""
        fault = self._objective.take_fault()
        if fault and (nan_too or not fault.is_nan):
            raise InputError(fault.message)


def _all_fit_float32(gradients: Array) -> bool:
    """At a random point this is no coincidence: they were computed in float32, and widened."""
    distinct = np.unique(np.abs(gradients[gradients != 0]))
    return len(distinct) > 2 and bool((distinct.astype(np.float32) == distinct).all() and (distinct * 1024 % 1).any())
