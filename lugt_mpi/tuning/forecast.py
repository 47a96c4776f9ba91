"""What the gradient flow on a model says about a run. Its time is what the steps of gradient descent add up to."""

import numpy as np

from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.tuning.model import Model
from lugt_mpi.tuning.race import Outcome
from lugt_mpi.tuning.reference import weight_accuracy
from lugt_mpi.tuning.task import Task

GRAPH_ROUNDS = 14  # times 1/(1 − λ): what six digits take when the graph is the limit


class Flow:
    def __init__(self, task: Task, model: Model) -> None:
        self._task = task
        self._times, self._errors = model.flow_errors(task.target, weight_accuracy(task.target))
        self.step_sum = float(self._times[(self._errors <= 1).argmax() if (self._errors <= 1).any() else -1])
        self.fewest_rounds = self.rounds_at(2 / model.smoothness)  # gradient descent's largest stable step
        self.rounds_with_exact_average = self.step_sum * model.largest_smoothness  # at the step 1/L
        self.hoped_for = max(self.fewest_rounds, GRAPH_ROUNDS / task.system.layers.gap)

    def rounds_at(self, step: float) -> float:
        """No method without momentum takes fewer."""
        return self.step_sum / (step * self._task.recipe.steps_in_round)

    def step_for(self, rounds: float) -> float:
        return self.step_sum / (max(1, rounds) * self._task.recipe.steps_in_round)

    def rounds_from(self, best: Outcome) -> float:
        """Of a race that was cut off. Where its error lies on the flow's shows how far it got, unless that is flat."""
        recipe = self._task.recipe
        step = dict(zip(self._task.names, best.winner.values, strict=True), **recipe.known)[STEP]
        fitting = self._times[np.abs(np.log(self._errors + 1e-300) - np.log(best.winner.score + 1e-300)) < 1]
        covered = step * recipe.steps_in_round * best.rounds
        if len(fitting):
            covered = float(np.clip(covered, fitting[0], fitting[-1]))
        return best.rounds * max(1, self.step_sum / covered)
