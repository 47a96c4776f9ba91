"""What a run would take on some network, without running it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.profile import Profile
from lugt_mpi.engine.schedule import COMMUNICATE, LOCAL, Schedule
from lugt_mpi.graphs.links import Scenario
from lugt_mpi.network.pace import Pace, pace_of
from lugt_mpi.network.timetable import TICKS, Legs, Timetable

# So many exchanges, or so many messages in all, take some tens of milliseconds at most.
MOST_EXCHANGES, MOST_MESSAGES = 4000, 4_000_000
TRACED_SHARE = 0.05  # of that effort: a trace keeps every time, and recalls none


class Round(NamedTuple):
    """What an agent does in a mean round."""

    work: float  # in gradients
    exchanges: float
    bits: float  # to each neighbour

    def seconds(self, step_seconds: float, latency: float | Array, bandwidth: float | Array) -> Array:
        """What the clock comes to if all the agents are alike, and all the links."""
        return np.asarray(self.work * step_seconds + self.exchanges * latency + self.bits / bandwidth)


class Outlook(NamedTuple):
    """Of one method with its T_o and gossip. The network and the step times are free to vary."""

    profile: Profile
    schedule: Schedule

    def seconds(self, scenario: Scenario, step_seconds: Array, rounds: int) -> float:
        """Until the last agent ends that round. Past some thousand exchanges, the pace so far is kept up."""
        played = min(rounds, self._affordable(scenario, 1.0))
        ticks = Timetable(scenario, step_seconds, self.schedule.seed, self.profile.attendance).play(self._legs(played))
        if played == rounds:
            return float(ticks[-1] / TICKS)
        per_round = (ticks[-1] - ticks[played // 2 - 1]) / (played // 2)
        return float((ticks[-1] + per_round * (rounds - played)) / TICKS)

    def seconds_per_round(self, scenario: Scenario, step_seconds: Array) -> float:
        """Roughly, from the first rounds."""
        rounds = self._affordable(scenario, TRACED_SHARE)
        return self.seconds(scenario, step_seconds, rounds) / rounds

    def mean_round(self) -> Round:
        profile, phases = self.profile, self.schedule.phases
        kinds = profile.kinds[profile.starts[COMMUNICATE] : profile.starts[COMMUNICATE + phases]]
        work = profile.work[COMMUNICATE:][:phases].mean() + (self.schedule.local_steps - 1) * profile.work[LOCAL]
        return Round(float(work), len(kinds) / phases, 8 * sum(profile.messages[kind].size for kind in kinds) / phases)

    def pace(self, scenario: Scenario, step_seconds: Array) -> Pace | None:
        timetable = Timetable(scenario, step_seconds, self.schedule.seed, self.profile.attendance)
        return pace_of(timetable, list(timetable.trace(self._legs(self._affordable(scenario, TRACED_SHARE)))))

    def _legs(self, rounds: int) -> Legs:
        return self.profile.from_start(replace(self.schedule, record_every=1, every_iteration=False).moves(0, rounds))

    def _affordable(self, scenario: Scenario, share: float) -> int:
        """Rounds, in two halves that each span an even number of the graph's periods."""
        exchanges = share * min(MOST_EXCHANGES, MOST_MESSAGES / max(1, len(scenario.links.latency)))
        block = 4 * self.schedule.phases
        return block * max(1, int(exchanges / (block * max(1, np.diff(self.profile.starts).max()))))
