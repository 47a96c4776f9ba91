"""Decide where to search for the step, and for the parameters that a method leaves open."""

from dataclasses import replace
from typing import TYPE_CHECKING

from lugt_mpi.engine.algorithm import STEP
from lugt_mpi.engine.compiled.switch import Jit
from lugt_mpi.engine.linearity import is_linear
from lugt_mpi.engine.loop import Engine, Requests
from lugt_mpi.engine.system import System
from lugt_mpi.methods.parameters import formulas
from lugt_mpi.network import Group
from lugt_mpi.network.layers import Layers
from lugt_mpi.results.record import Tuning
from lugt_mpi.tuning.forecast import Flow
from lugt_mpi.tuning.miniature import miniature_of, with_the_same_ends
from lugt_mpi.tuning.model import COARSE, FINE, VARIABLES, Model
from lugt_mpi.tuning.pooled import Pooled
from lugt_mpi.tuning.race import SearchHost, SearchInterrupted
from lugt_mpi.tuning.study import Study
from lugt_mpi.tuning.task import Found, Task
lazy from lugt_mpi.tuning.on_model import ModelSearch
lazy from lugt_mpi.tuning.on_problem import STAND_IN_BUDGET, search_problem

if TYPE_CHECKING:
    from lugt_mpi.graphs.mixing import Mixing

AGENTS_ON_ONE_RANK = 1000  # up to here rank 0 races the model alone, and sends nothing
OUT_OF_REACH = 1e6  # rounds, at the largest step
WHOLE_MODEL_WORK = 5e7  # multiplications for one candidate: a search then takes a few tenths of a second


def tune(task: Task, study: Study, jit: Jit, host: SearchHost) -> Found:
    """Raises SearchInterrupted on all ranks, once the host has saved what there is."""
    if task.recipe.compression and task.recipe.compression.is_fine:
        task = replace(task, recipe=replace(task.recipe, compression=None))
    model = _model_for(task, study)
    if model is None:
        return _search(task, None, study, jit, host)
    # No formula knows of the lag of coarse compression.
    recipe, by_formula = (
        task.recipe,
        task.ranges.keys() & ({} if task.recipe.compression else formulas(task.recipe.method)),
    )
    recipe = replace(
        recipe, constants=recipe.constants._replace(smoothness=model.smoothness, convexity=model.convexity)
    )
    ranges = {name: ends for name, ends in task.ranges.items() if name not in by_formula}
    task = replace(task, recipe=recipe, ranges=ranges)
    values, tuning = _search(task, model, study, jit, host) if task.names else Found({}, Tuning(0, 0, 0, 0.0))
    parameters = recipe.parameters(values)
    return Found(values | {name: parameters[name] for name in sorted(by_formula)}, tuning)


def fewest_steps(task: Task, study: Study) -> float:
    """Those of gradient descent on the model, at its largest stable step; 0 if there is no model."""
    model = _model_for(task, study)
    return Flow(task, model).fewest_rounds * task.recipe.local_steps if model else 0.0


def _search(task: Task, model: Model | None, study: Study, jit: Jit, host: SearchHost) -> Found:
    system = task.system
    if model is None or _is_out_of_reach(task, model):
        return _search_problem(task, model, jit, host)
    if not host.search.in_vain and (found := _search_miniature(task, model, study, jit, host)):
        return found
    if system.group.size == 1 or system.agents > AGENTS_ON_ONE_RANK:
        return _search_model(task, model, system, jit, host)
    return _search_on_root(task, model.on_root(system.group), system.layers.mixing, study, jit, host)


def _search_miniature(task: Task, model: Model, study: Study, jit: Jit, host: SearchHost) -> Found | None:
    system, notes = task.system, host.search
    if not (miniature := miniature_of(task, model)):
        return None
    mixing = system.layers.mixing and with_the_same_ends(system.layers.mixing)
    values, tuning = _search_on_root(task, miniature.model, mixing, study, jit, host)
    if trusted := system.group.from_root(lambda: miniature.for_all_agents(values, notes.largest_stable)):
        return Found(trusted, replace(tuning, on_miniature=True))
    notes.in_vain, notes.finished, notes.current = notes.finished, [], None  # a resume gave every rank that race
    return None


def _search_on_root(
    task: Task, model: Model | None, mixing: Mixing | None, study: Study, jit: Jit, host: SearchHost
) -> Found:
    """The model, with all its agents, and their mixing are rank 0's."""

    def alone(pooled: Pooled) -> tuple[Found | None, bool]:
        assert model
        group, agents = Group(), len(model.hessians)
        try:
            with Layers(group, agents, mixing) as layers:
                here = replace(task.system, group=group, agents=agents, layers=layers)
                return _search_model(task, model, here, jit, _KeepingAlive(host, pooled)), jit.used
        except SearchInterrupted:
            return None, jit.used

    found, jit.used = study.on_pooled(alone)
    if found is None:
        raise SearchInterrupted
    return found


def _search_problem(task: Task, model: Model | None, jit: Jit, host: SearchHost) -> Found:
    """A model that is out of reach still gives the forecast."""
    if model is None:
        return search_problem(task, jit, host)
    found = search_problem(task if (task.rounds or 0) <= STAND_IN_BUDGET else replace(task, rounds=None), jit, host)
    if task.tolerance.tol and not task.has_floor and not task.recipe.method.accelerated:
        flow = Flow(task, model)
        found.tuning.step_sum = flow.step_sum
        found.tuning.rounds_with_exact_average = flow.rounds_with_exact_average
        found.tuning.expected_rounds = flow.rounds_at({**task.recipe.known, **found.values}[STEP])
    return found


def _search_model(task: Task, model: Model, system: System, jit: Jit, host: SearchHost) -> Found:
    return ModelSearch(task, model, replace(system, objective=model.objective()), jit, host).find()


def _is_out_of_reach(task: Task, model: Model) -> bool:
    """Then only the way matters. Unless an l2 regularizer leaves one minimiser, it also decides where a run ends."""
    flow = Flow(task, model)
    reach = OUT_OF_REACH ** (2 if task.recipe.method.accelerated else 1)
    is_far = max(flow.fewest_rounds, flow.rounds_at(task.largest_step)) > reach
    return is_far and model.is_curved and task.system.objective.regularizer.name != "l2"


def _model_for(task: Task, study: Study) -> Model | None:
    """In the problem's own variables if that is cheap. Only a linear method can run in a reduced model's."""
    if task.noisy or task.recipe.reduces_variance or task.recipe.decay or not study.solution:
        return None
    system, preconditioned, dim = task.system, task.recipe.preconditioner is not None, task.system.objective.term.dim
    has_prox = bool(system.objective.proximal)  # a reduced model leaves out what that holds in place
    if dim <= VARIABLES and not has_prox:
        return study.model(system, preconditioned, reduced=None)
    if task.recipe.compression or not is_linear(system, task.recipe, task.ranges):
        return None
    method = task.recipe.method
    model = study.model(system, preconditioned, FINE if method.accelerated and not method.second_order else COARSE)
    rounds = min(Flow(task, model).hoped_for, task.rounds or float("inf"))
    work = dim * (rounds * task.recipe.local_steps * system.agents * dim + study.numbers)
    work *= dim if method.second_order else 1
    return study.model(system, preconditioned, reduced=None) if work <= WHOLE_MODEL_WORK and not has_prox else model


class _KeepingAlive:
    """The host of a search that rank 0 runs while the others wait."""

    def __init__(self, host: SearchHost, pooled: Pooled) -> None:
        self.search, self._host, self._pooled = host.search, host, pooled

    def requests_of_search(self, seconds_left: float) -> Requests:
        self._pooled.keep_alive()
        return self._host.requests_of_search(seconds_left)

    def save_race(self, system: System, engine: Engine) -> None:
        self._host.save_race(system, engine)

    def restore_race(self, system: System, engine: Engine) -> None:
        self._host.restore_race(system, engine)
