"""How the step falls from round to round."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

from lugt_mpi.engine.figures import Tally
from lugt_mpi.methods import AnyMethod

CUT = 0.1  # at each milestone, as in PyTorch's MultiStepLR


class Decay(NamedTuple):
    kind: str
    milestones: tuple[int, ...]
    rounds: int  # of the whole run

    @classmethod
    def of(cls, schedule: str, rounds: int) -> Self | None:
        kind, _, milestones = schedule.partition(":")
        if kind == "constant":
            return None
        return cls(kind, tuple(map(int, milestones.split(","))) if milestones else (), max(1, rounds))

    def factor(self, done: int) -> float:
        """Of the step, after so many rounds. It never reaches 0, since a method may divide by its step."""
        if self.kind == "steps":
            return CUT ** sum(done >= milestone for milestone in self.milestones)
        if self.kind == "cosine":
            return math.cos(math.pi / 2 * min(done, self.rounds - 1) / self.rounds) ** 2
        return 1 / math.sqrt(1 + done) if self.kind == "sqrt" else 1 / (1 + done)


class FallingStep:
    """Sets a method's `step` before each of its steps. It reads only the tally, so checkpoints need not know of it."""

    def __init__(self, method: AnyMethod, decay: Decay | None, tally: Tally) -> None:
        self._method, self._first, self._decay, self._tally = method, method.step, decay, tally

    def applied_to[**Arguments, State](self, step: Callable[Arguments, State]) -> Callable[Arguments, State]:
        method, decay = self._method, self._decay
        if decay is None:
            return step

        def scheduled(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> State:
            done = (self._tally.iteration - 1) // method.local_steps
            object.__setattr__(method, "step", self._first * decay.factor(done))
            return step(*arguments, **keywords)

        return scheduled
