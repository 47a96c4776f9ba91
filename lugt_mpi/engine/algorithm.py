"""A method with everything about it that is settled, and the same with numbers for the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.compression import Compression
from lugt_mpi.engine.decay import Decay
from lugt_mpi.engine.schedule import Schedule
from lugt_mpi.engine.system import System
from lugt_mpi.methods import AnyMethod, Constants, Wrapper
from lugt_mpi.methods.parameters import build, declared
from lugt_mpi.methods.wrappers import SVRG, Precondition
from lugt_mpi.network.faults import Faults
from lugt_mpi.network.order import Order

STEP = "step"  # its name among the parameters
CHANCE_FOR_UNKNOWN_ROWS = 0.02  # of a full gradient


class Algorithm(NamedTuple):
    """What a stepper runs."""

    method: AnyMethod
    wrappers: Sequence[Wrapper]
    points: int  # the candidates that it runs side by side
    inverse_diagonal: Array | None  # of the preconditioner
    compression: Compression | None
    faults: Faults | None
    decay: Decay | None = None

    @property
    def recorded(self) -> tuple[str, ...]:
        """The fields of the state that a run's monitor reads."""
        return ("x",) if self.method.tracker_scale is None else ("x", "y", "g")


@dataclass(frozen=True)
class Recipe:
    method: type[AnyMethod]
    local_steps: int
    constants: Constants
    known: Mapping[str, float] = field(default_factory=dict)  # parameters, and the step if it is given
    preconditioner: Array | None = None  # the diagonal by which gradients are divided
    compression: Compression | None = None
    reduces_variance: bool = False
    faults: Faults | None = None
    decay: Decay | None = None
    order: Order | None = None  # of events, if no agent waits

    @property
    def steps_in_round(self) -> float:
        """Of the mean agent."""
        return self.order.steps_in_round if self.order else self.local_steps

    def algorithm(self, system: System, others: Mapping[str, float | Array]) -> Algorithm:
        """`others` are numbers, or columns with one for each candidate."""
        parameters = {**self.known, **others}
        points = max(np.size(value) for value in parameters.values())
        method = build(self.method, self.local_steps, parameters, self.constants)
        wrappers, inverse_diagonal = list(method.wrappers), None
        if self.preconditioner is not None:
            inverse_diagonal = (1 / self.preconditioner).astype(system.objective.start.dtype)
            wrappers.append(Precondition(inverse_diagonal))
        if self.reduces_variance:  # so that the full gradients cost as much as the batches
            wrappers.append(SVRG(system.effort.gradient if system.effort.gradient < 1 else CHANCE_FOR_UNKNOWN_ROWS))
        return Algorithm(method, wrappers, points, inverse_diagonal, self.compression, self.faults, self.decay)

    def parameters(self, others: Mapping[str, float]) -> dict[str, float]:
        """All but the step, as a run with these has them."""
        method = build(self.method, self.local_steps, {**self.known, **others}, self.constants)
        return {name: getattr(method, name) for name in declared(self.method)}

    def schedule(self, system: System) -> Schedule:
        phases = len(system.layers.phases)
        return Schedule(self.method.communicates, self.method.starts_silent, self.local_steps, phases, system.seed)
