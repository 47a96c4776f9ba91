"""The loop and the monitor, as agents that never wait need them."""

import time

import numpy as np

from lugt_mpi.base.arrays import Array, squared_norms
from lugt_mpi.engine.asynchronous.free import FreeStepper
from lugt_mpi.engine.asynchronous.ordered import OrderedStepper
from lugt_mpi.engine.loop import Engine, Supervisor
from lugt_mpi.engine.monitor import FullMonitor, Minimiser, Optimum, Tracker
from lugt_mpi.engine.stopping import Status
from lugt_mpi.engine.system import System


class SimulatedEngine(Engine):
    stepper: OrderedStepper

    def _play(self, moves: Array, rounds: int, began: float) -> Array:
        marks = super()._play(moves, rounds, began)
        recorded = self._records_until(self.position.round + rounds)
        marks[:, -1] = self._seconds(self.stepper.order.seconds(recorded[len(recorded) - len(marks) :]), marks[:, -1])
        return marks

    def _seconds(self, simulated: Array, real: Array) -> Array:
        return simulated


class FollowingEngine(SimulatedEngine):
    """On the real clock, for agents that share a rank: it takes the simulated order, and waits for its times."""

    def _play(self, moves: Array, rounds: int, began: float) -> Array:
        marks, at = super()._play(moves, rounds, began), self.position
        early = float(self.stepper.order.seconds(at.round + rounds)) - at.seconds - (time.perf_counter() - began)
        time.sleep(max(0.0, early))
        return marks

    def _seconds(self, simulated: Array, real: Array) -> Array:
        return np.asarray(np.maximum(simulated, real))


class FreeEngine(Engine):
    """The agents go on while the monitor works or a checkpoint is written, so their clock does."""

    stepper: FreeStepper

    def run(self, last_round: int, supervisor: Supervisor) -> Status:
        self._seconds_before = self.position.seconds
        with self.stepper.running():
            return super().run(last_round, supervisor)

    def _play(self, moves: Array, rounds: int, began: float) -> Array:
        self.position.seconds = self._seconds_before + self.stepper.seconds
        marks = super()._play(moves, rounds, began)
        self.stepper.errand.seconds = 0.0
        return marks

    def _count_monitor_time(self, began: float) -> None:
        """Its waits for the other ranks were the agent's time."""
        super()._count_monitor_time(began + self.stepper.errand.seconds)
        self.method_seconds += self.stepper.errand.seconds
        self.position.seconds = self._seconds_before + self.stepper.seconds


class TransitMonitor(FullMonitor):
    """A fourth field holds what each agent has handed out less what it has taken. Their sum is in transit.

    Under a prox, it also takes the subgradient out of the tracker.
    """

    def __init__(
        self, system: System, minimiser: Minimiser | None, optimum: Optimum | None, tracker: Tracker | None
    ) -> None:
        super().__init__(system, minimiser, optimum, tracker)
        self.fields += bool(self._tracker)

    def _further_sums(self, block: Array, means: Array) -> dict[str, Array]:
        sums = super()._further_sums(block, means)
        return sums | {"in_transit": block[3].sum(axis=0)} if self._tracker else sums

    def _further_columns(
        self, sums: dict[str, Array], means: Array, values: Array, gradients: Array, spreads: Array
    ) -> dict[str, Array]:
        columns = super()._further_columns(sums, means, values, gradients, spreads)
        if self._tracker:
            missing = (self._tracker.scale * sums["tracked"] - sums["in_transit"]) / self._agents
            columns["tracking_drift"] = np.sqrt(squared_norms(means[1] - missing))
        return columns
