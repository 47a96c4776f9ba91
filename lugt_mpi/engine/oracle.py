"""All that a method learns about its f_i, computed on arrays and counted."""

import numpy as np

from lugt_mpi.base.arrays import Array, inner, times
from lugt_mpi.engine.figures import Tally
from lugt_mpi.engine.system import System
from lugt_mpi.problems.hessians import hessians, minimisers

MODEL_ERROR = 0.5  # of the slope at the start of a Newton step, by which that at its end may exceed the model's
FLATTER = 1.5  # times that, it may fall short. An agent that leaps to where its f_i is flat tells the others nothing
MOST_HALVINGS = 60


class Oracle:
    def __init__(self, system: System, tally: Tally, inverse_diagonal: Array | None) -> None:
        """With a preconditioner, Hessians are those of the rescaled gradient, so they are not symmetric."""
        self._objective, self._effort, self._tally = system.objective, system.effort, tally
        self._inverse_diagonal = inverse_diagonal
        self.gave_prox = False
        self.record: Array | None = None  # the latest x that was recorded, and room for the gradient there
        self._gradient = system.objective.gradient
        self._model: tuple[Array, Array] | None = None  # the Hessians last asked for, after their points

    def gradient(self, x: Array) -> Array:
        self._tally.gradients += 1
        gradient = self._gradient(x, self._tally.gradients - 1)
        if self.record is not None and np.array_equal(x, self.record[0]):
            self.record[1], self.record = gradient, None
        return gradient

    def again(self, x: Array) -> Array:
        self._tally.other_passes += self._effort.gradient
        return self._gradient(x, self._tally.gradients - 1)

    def full(self, x: Array) -> Array:
        self._tally.gradients += 1
        self._tally.other_passes += 1 - self._effort.gradient
        return self._gradient(x)

    def prox(self, x: Array, step: float | Array) -> Array:
        if not (proximal := self._objective.proximal):
            return x
        self.gave_prox = True
        return proximal.prox(x, step if self._inverse_diagonal is None else step * self._inverse_diagonal)

    def hessian(self, x: Array) -> Array:
        self._tally.other_passes += self._effort.hessian
        matrices = hessians(self._objective, x)
        self._model = x, matrices
        return matrices if self._inverse_diagonal is None else self._inverse_diagonal[:, None] * matrices

    def newton_step(self, x: Array, matrices: Array, vectors: Array) -> Array:
        self._tally.other_passes += self._effort.solve + 2
        if self._inverse_diagonal is not None:
            matrices, vectors = matrices / self._inverse_diagonal[:, None], vectors / self._inverse_diagonal
        own = self._model[1] if self._model and self._model[0] is x else hessians(self._objective, x)
        step = minimisers(self._objective, matrices, vectors, x) - x
        descent = np.abs(inner(step, vectors - times(matrices, x)))
        gradient, bend = self._gradient(x), inner(step, times(own, step))
        rounding = 100 * np.finfo(x.dtype).eps * inner(np.abs(step), np.abs(gradient) + np.abs(vectors))
        allowed, shares = MODEL_ERROR * descent + rounding, np.ones_like(descent)
        with self._objective.probing():
            for _ in range(MOST_HALVINGS):
                excess = inner(step, self._gradient(x + shares * step) - gradient) - shares * bend
                holds = ((-FLATTER * allowed <= excess) & (excess <= allowed)) | ~np.isfinite(descent)
                if holds.all():
                    break
                shares = np.where(holds, shares, shares / 2)
        moved: Array = x + shares * step
        return moved
