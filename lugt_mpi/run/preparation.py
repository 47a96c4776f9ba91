"""From the options to a setting: load the problem, connect the network and find the method."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np

from lugt_mpi.base.errors import InputError, UnsuitedError
from lugt_mpi.base.heap import keep_freed_memory
from lugt_mpi.config import Config
from lugt_mpi.data.problem import Problem, load_problem
from lugt_mpi.engine.algorithm import STEP, Recipe
from lugt_mpi.engine.compression import Compression
from lugt_mpi.engine.decay import Decay
from lugt_mpi.engine.effort import Effort, effort_of
from lugt_mpi.engine.system import System, own_agents
from lugt_mpi.graphs.facts import NetworkFacts
from lugt_mpi.methods import LUGT, AnyMethod, Communicates, Constants, find_method
from lugt_mpi.methods.parameters import settle
from lugt_mpi.network import Group
from lugt_mpi.network.layers import Layers
from lugt_mpi.problems.facts import ProblemFacts
from lugt_mpi.problems.objective import BuiltInTerm
from lugt_mpi.run.asynchronous import without_waiting
from lugt_mpi.run.budget import settle_budget
from lugt_mpi.run.problem_options import problem_options
from lugt_mpi.run.session import Shared
from lugt_mpi.run.setting import Setting, method_name
from lugt_mpi.run.suitability import require_suited
from lugt_mpi.tuning.study import Study, budget_for, study_of
from lugt_mpi.tuning.theory import theorem_steps
lazy from lugt_mpi.run.graph import Plan, plan_network
lazy from lugt_mpi.tuning.compressors import compression_for

AGENTS_IN_ONE_PROCESS = 25  # as in the paper
DEFAULT_LOCAL_STEPS = 5


def default_agents(ranks: int) -> int:
    return ranks if ranks > 1 else AGENTS_IN_ONE_PROCESS


@contextmanager
def prepare(
    config: Config, group: Group, shared: Shared | None = None, step_seconds: list[float] | None = None
) -> Iterator[Setting]:
    """`shared` keeps the latest problem and its study, for callers that run many settings on the same data.

    An asynchronous run that resumes brings the `step_seconds` that it began with.
    """
    group.timeout = config.timeout
    method = group.on_each(lambda: find_method(cast("str | type[AnyMethod]", config.method)))
    known, ranges = settle(method, method_name(config.method), config.param or {})
    local_steps = _local_steps(config, method)

    def plan() -> Plan:
        return plan_network(config, group.size, default_agents(group.size), method_name(config.method), method.needs)

    planned = group.on_root(plan)
    network: NetworkFacts
    network, scenario, faults, laplacian = group.broadcast(
        planned and (planned.facts, planned.scenario, planned.faults, planned.topology.phases[0].laplacian_bound)
    )
    shared = shared or Shared()
    problem = _problem(config, group, network.agents, shared)
    keep_freed_memory()
    known |= _given_step(config, method, local_steps, network, problem.facts)
    with Layers(group, network.agents, planned.mixing if planned else None) as layers:
        effort = _effort(problem, group, network.agents, config.batch_size)
        system = System(group, network.agents, problem.objective, layers, config.seed, effort)
        compression = group.from_root(lambda: _compression(config, method, planned, problem.facts))
        layers.gap *= compression.consensus_step if compression else faults.usable if faults else 1
        config, budget_notes = settle_budget(config, system, problem.facts, local_steps)
        study = _study(config, system, problem, local_steps, shared)
        recipe = Recipe(
            method,
            local_steps,
            Constants(layers.gap, laplacian),
            known,
            compression=compression,
            reduces_variance=bool(config.variance_reduction),
            faults=faults,
            decay=Decay.of(config.schedule, config.most_rounds),
        )
        topology = planned.topology if planned else None
        setting = Setting(
            config, system, problem.facts, network, topology, study, recipe, ranges, scenario, budget_notes
        )
        if config.asynchronous:
            setting = without_waiting(setting, np.array(step_seconds) if step_seconds else None)
        require_suited(setting)
        yield setting


def _problem(config: Config, group: Group, agents: int, shared: Shared) -> Problem:
    options = problem_options(config, group)
    key = options.key(agents)
    if shared.problem is None or shared.problem_key != key:
        shared.problem = shared.study = None  # two problems may not fit
        shared.problem, shared.problem_key = load_problem(options, group, agents, own_agents(group, agents)), key
    return shared.problem


def _study(config: Config, system: System, problem: Problem, local_steps: int, shared: Shared) -> Study:
    """Its budget follows the run's full gradients. Without minibatches, runs that differ in T_o get the same."""
    batch = system.effort.gradient
    budget = budget_for(
        *problem, system.agents, config.most_rounds * (local_steps * batch if batch < 1 else DEFAULT_LOCAL_STEPS)
    )
    if shared.study is None or shared.study_key != (config.reference, budget):
        shared.study = study_of(system.group, *problem, system.agents, budget, config.reference == "auto")
        shared.study_key = config.reference, budget
    return shared.study


def _effort(problem: Problem, group: Group, agents: int, batch_size: int | None) -> Effort:
    term, batch_rows = problem.objective.term, None
    if batch_size and problem.facts.rows:
        counts = getattr(term, "counts", np.full(term.agents, batch_size))
        batch_rows = min(problem.facts.rows, group.combine(int(np.minimum(counts, batch_size).sum()), sum))
    return effort_of(problem.facts, agents, batch_rows, isinstance(term, BuiltInTerm))


def _compression(
    config: Config, method: type[AnyMethod], plan: Plan | None, problem: ProblemFacts
) -> Compression | None:
    if not (config.compress and plan):
        return None
    return compression_for(
        config.compress, config.consensus_step, method_name(config.method), method, plan.mixing, problem
    )


def _local_steps(config: Config, method: type[AnyMethod]) -> int:
    if method.communicates is not Communicates.ALWAYS:
        return config.local_steps or DEFAULT_LOCAL_STEPS
    if config.local_steps not in (None, 1):
        raise UnsuitedError(
            f"{method_name(config.method)} has no local steps: drop --local-steps, or use lu-gt, k-gt or led"
        )
    return 1


def _given_step(
    config: Config, method: type[AnyMethod], local_steps: int, network: NetworkFacts, problem: ProblemFacts
) -> dict[str, float]:
    """The product ηα unless it has to be searched for, and LU-GT's α if that was chosen."""
    eta, alpha = config.eta, config.alpha
    if config.step_size == "theory":
        if not issubclass(method, LUGT) or network.lowest_eigenvalue is None or config.precondition == "diagonal":
            raise UnsuitedError("Theorem 1 is about plain lu-gt on a fixed symmetric W: use --step-size auto")
        try:
            eta, alpha = theorem_steps(network.gossip_rate, problem.smoothness, local_steps)
        except InputError as error:
            raise UnsuitedError(f"{error}: use --step-size auto") from None
    if eta and alpha:
        return {STEP: eta * alpha} | ({"alpha": alpha} if issubclass(method, LUGT) else {})
    step = method.own_step(config.param or {}) if config.step_size == "auto" else float(config.step_size)
    return {} if step is None else {STEP: step}
