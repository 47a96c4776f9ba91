"""What each entrant's rounds take in seconds: on this network, and on each of the map's."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.step_times import measure_rank_steps, measure_steps
from lugt_mpi.experiments import trials
from lugt_mpi.experiments.choices import Menu
from lugt_mpi.experiments.entrants import Entrant, arrays_of
from lugt_mpi.run import Session

LATENCIES = np.logspace(-5, -1, 9)  # from a cluster to the far side of the world
BANDWIDTHS = np.logspace(6, 10, 9)


@dataclass(frozen=True, eq=False)
class Price:
    entrant: Entrant
    step_seconds: Array  # of each agent
    link: trials.LinkSpeed  # between the ranks, unless the network is described

    def seconds(self, rounds: int) -> float:
        if order := self.entrant.order:
            return float(order.seconds(rounds))
        if scenario := self.entrant.scenario:
            return self.entrant.outlook.seconds(scenario, self.step_seconds, rounds)
        return rounds * self.per_round

    @cached_property
    def per_round(self) -> float:
        if order := self.entrant.order:
            return order.round_seconds
        if scenario := self.entrant.scenario:
            return self.entrant.outlook.seconds_per_round(scenario, self.step_seconds)
        return float(self.entrant.round.seconds(self.step_seconds.max(), *self.link))

    @cached_property
    def per_round_on_map(self) -> Array:
        if self.entrant.order:  # its rounds depend on the links
            return np.full((len(LATENCIES), len(BANDWIDTHS)), np.inf)
        return self.entrant.round.seconds(self.step_seconds.max(), LATENCIES[:, None], BANDWIDTHS)


def prices_of(entrants: list[Entrant], link: trials.LinkSpeed, menu: Menu, session: Session) -> list[Price]:
    """All ranks call this together.

    Timing each entrant would let noise reorder those that do the same work. So of each kind of step only the two are
    timed that send the least and the most for their work, and the others lie on the line between them.
    """

    @cache
    def timed(entrant: Entrant) -> Array:
        session.observer.progress(f"Timing the steps of {entrant.choice.method}")
        with trials.prepared(menu.options(entrant.choice), session, entrant.preconditioned) as setting:
            arrays = arrays_of(setting)
            with np.errstate(all="ignore"):
                arrays.rehearse()
            measure = measure_steps if entrant.scenario else measure_rank_steps
            seconds = measure(arrays, entrant.outlook.schedule, entrant.compiled)
            arrays.wires.close()
        return seconds

    def on_the_line(entrant: Entrant) -> Array:
        least, most, share = _between(entrant, entrants)
        return np.asarray(timed(least) + share * np.maximum(0, timed(most) - timed(least)))

    def step_seconds(entrant: Entrant) -> Array:
        scenario = entrant.scenario
        if entrant.order:
            return entrant.order.step_seconds
        if scenario and scenario.gradient_seconds is not None:
            return np.asarray(scenario.gradient_seconds * scenario.slowdown)
        plainer = (each for each in entrants if each.choice == entrant.choice.uncompressed)  # are never slower
        seconds = np.max([on_the_line(each) for each in (entrant, *plainer)], axis=0)
        return np.asarray(seconds * scenario.slowdown if scenario else seconds)

    return [Price(entrant, step_seconds(entrant), link) for entrant in entrants]


class Between(NamedTuple):
    least: Entrant
    most: Entrant
    share: float  # of the way


def _between(entrant: Entrant, entrants: list[Entrant]) -> Between:
    """A compressor's line starts from steps without it, if they are timed too."""

    def traffic(each: Entrant) -> float:
        return each.round.bits / each.round.work if each.round.work else 0.0

    waiting = (each for each in entrants if not each.order)
    alike = [each for each in waiting if (each.kind, each.compiled) == (entrant.kind, entrant.compiled)]
    least = min(alike, key=lambda each: (each.choice.compress or "", traffic(each)))
    most = max((each for each in alike if each.choice.compress == entrant.choice.compress), key=traffic)
    start = traffic(least) if least.choice.compress == entrant.choice.compress else 0.0
    return Between(least, most, (traffic(entrant) - start) / (traffic(most) - start) if traffic(most) > start else 0.0)
