"""The choices that can run on this problem and graph, and what each does in a round."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lugt_mpi.base.errors import UnsuitedError
from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.compiled.switch import Jit, SwitchingStepper
from lugt_mpi.engine.outlook import Outlook, Round
from lugt_mpi.engine.profile import profile_of
from lugt_mpi.engine.stepper import ArrayStepper
from lugt_mpi.experiments import trials
from lugt_mpi.experiments.choices import COMPRESSORS, NEWTONS_COMPRESSORS, PLAIN, Menu, identity
from lugt_mpi.graphs.links import Scenario
from lugt_mpi.methods import METHODS
from lugt_mpi.methods.parameters import middles
from lugt_mpi.network.order import Order
from lugt_mpi.network.wires import Wires
from lugt_mpi.results.advice import Choice
from lugt_mpi.run import Session, choice
from lugt_mpi.run.setting import Setting
from lugt_mpi.tuning.tuner import fewest_steps


@dataclass(frozen=True, eq=False)
class Entrant:
    choice: Choice
    offered: bool  # else it is only there to be compared with
    searches: bool  # for its step or parameters
    rounds_as: Choice  # itself, or itself without a compressor that is too fine to cost rounds
    kind: str  # the same for methods whose steps cost alike
    preconditioned: bool
    compiled: bool
    fewest_rounds: float  # gradient descent's at its largest step, if it cannot outrun that
    outlook: Outlook  # between ranks, its messages are as long as all the rows that travel together
    scenario: Scenario | None  # if the network is described
    order: Order | None = None  # of events, if no agent waits. The outlook is then that of agents that do

    @cached_property
    def round(self) -> Round:
        return self.outlook.mean_round()


def arrays_of(setting: Setting) -> ArrayStepper:
    """With a step that is safe for a few rounds."""
    system, recipe = setting.system, setting.recipe
    parameters = {STEP: choice.cautious_step(setting), **recipe.known, **middles(setting.ranges)}
    return ArrayStepper(system, recipe.algorithm(system, parameters), Wires(system.group, system.layers, "simulated"))


class Survey:
    """All ranks take it together."""

    def __init__(self, menu: Menu, session: Session) -> None:
        self._menu, self._session = menu, session
        self._seen: dict[tuple[object, ...], Entrant] = {}
        self._fewest_steps: dict[bool, float] = {}
        self._refusals: list[UnsuitedError] = []

    def entrants(self) -> list[Entrant]:
        """Those that take the same steps come once."""
        menu = self._menu
        for method, local_steps in menu.methods.items():
            self._session.observer.progress(f"Looking at {method}")
            for gossip in menu.gossip:
                self._enter_with_compressors(Choice(method, gossip, local_steps[-1]), local_steps)
        if not self._seen:
            raise self._refusals[0]
        offered = list(self._seen.values())
        self._seen = {}
        self._enter(menu.baselines()[-1], menu.baseline_steps)
        baselines = [each for each in self._seen.values() if not any(each.choice == one.choice for one in offered)]
        return [*offered, *baselines, *self._never_waiting(list(self._seen.values()))]

    def _never_waiting(self, baselines: list[Entrant]) -> Iterator[Entrant]:
        """Their steps are timed once, for all values of T_o."""
        order = None
        for waiting in baselines:
            if not (waiting.offered and waiting.scenario and _is_unequal(waiting.scenario)):
                continue
            each = waiting.choice._replace(asynchronous=True)
            with (
                suppress(UnsuitedError),
                trials.prepared(self._menu.options(each), self._session, order=order) as setting,
            ):
                order = setting.recipe.order
                assert order
                fewest = waiting.fewest_rounds * each.local_steps / order.steps_in_round
                yield replace(waiting, choice=each, rounds_as=each, compiled=False, fewest_rounds=fewest, order=order)

    def _enter_with_compressors(self, last: Choice, local_steps: list[int]) -> None:
        if self._menu.compress is not None:
            for compress in self._menu.compress:
                self._enter(last._replace(compress=compress), local_steps)
        elif self._enter(last, local_steps):
            is_newton = last.method == "newton"
            for compress in NEWTONS_COMPRESSORS if is_newton else COMPRESSORS:
                if self._enter(last._replace(compress=compress), local_steps) and not is_newton:
                    break

    def _enter(self, last: Choice, local_steps: list[int]) -> bool:
        """Whether it can run. The moves of a method do not depend on T_o, so one look serves all its values."""
        try:
            with trials.prepared(self._menu.options(last), self._session) as setting:
                network, has_prox = setting.network, bool(setting.system.objective.proximal)
                mixing = network.gossip_depth, round(network.gossip_rate, 9)  # on a complete graph the schemes coincide
                for entrant in self._entrants(setting, last, local_steps):
                    key = identity(entrant.choice, has_prox), entrant.choice.local_steps, last.compress, mixing
                    self._seen.setdefault(key, entrant)
        except UnsuitedError as error:
            self._refusals.append(error)
            return False
        return True

    def _entrants(self, setting: Setting, last: Choice, local_steps: list[int]) -> Iterator[Entrant]:
        recipe, built_in = setting.recipe, last.method in METHODS
        if recipe.compression and recipe.compression.is_fine:
            searched = replace(setting, recipe=replace(recipe, compression=None))
        else:
            searched = setting
        if preconditioned := choice.wants_preconditioner(searched):
            setting, searched = setting.preconditioned(), searched.preconditioned()
        outlook, compiled = _outlook(setting)
        descends = built_in and not recipe.method.accelerated and not searched.recipe.compression
        if descends and preconditioned not in self._fewest_steps:
            self._fewest_steps[preconditioned] = fewest_steps(choice.task_of(searched, None), setting.study)
        for steps in local_steps:
            each = last._replace(local_steps=steps)
            if _has_floor(setting, steps):
                self._refusals.append(UnsuitedError(f"{last.method} stops short of the solution here, at any step"))
                continue
            yield Entrant(
                each,
                self._menu.offers(each),
                setting.searches_step or bool(setting.ranges),
                each if searched.recipe.compression else each.uncompressed,
                PLAIN.method if built_in and not recipe.method.second_order else last.method,
                preconditioned,
                compiled,
                self._fewest_steps[preconditioned] / steps if descends else 0.0,
                outlook._replace(schedule=replace(outlook.schedule, local_steps=steps)),
                setting.scenario,
            )


def _is_unequal(scenario: Scenario) -> bool:
    links, given = scenario.links, scenario.gradient_seconds
    figures = links.latency, links.bandwidth, scenario.slowdown * (1 if given is None else given)
    return bool(links.jitter) or any(len(np.unique(each)) > 1 for each in figures)


def _has_floor(setting: Setting, local_steps: int) -> bool:
    return replace(setting, recipe=replace(setting.recipe, local_steps=local_steps)).has_floor


def _outlook(setting: Setting) -> tuple[Outlook, bool]:
    """And whether the steps compile."""
    arrays = arrays_of(setting)
    profile, stepper = profile_of(arrays), SwitchingStepper(arrays, Jit("on"))
    if setting.config.jit != "off":
        with np.errstate(all="ignore"):
            stepper.begin()
            stepper.compile(0)
    arrays.wires.close()
    if setting.network.links is None:
        rows = trials.rows_between_ranks(setting)
        messages = [each._replace(size=each.size * rows[each.layer]) for each in profile.messages]
        profile = profile._replace(messages=messages)
    return Outlook(profile, setting.recipe.schedule(setting.system)), stepper.compiled_from is not None
