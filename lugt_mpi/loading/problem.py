"""Build this rank's objective from the options, and measure the problem's constants."""

import math
from dataclasses import fields
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lugt_mpi.base import plugins
from lugt_mpi.base.arrays import Array, squared_norms
from lugt_mpi.base.errors import InputError, unknown
from lugt_mpi.base.memory import require_memory
from lugt_mpi.config import PROBLEM, TABLES, Config, flag_of
from lugt_mpi.data.generated import generate
from lugt_mpi.data.rows import Rows, stack
from lugt_mpi.loading import columns, sources
from lugt_mpi.network import Group
from lugt_mpi.problems.batches import Minibatches
from lugt_mpi.problems.formulas import LOSSES, REGULARIZERS
from lugt_mpi.problems.linear import LinearModel, TestSet
from lugt_mpi.problems.objective import Batches, DataTerm, HeldOut, Objective
from lugt_mpi.problems.own import OwnObjective
from lugt_mpi.problems.quadratic import Quadratic, gram_is_cheaper

STATE_COPIES = 20  # vectors of m numbers that an agent needs, with the buffers and the monitor
OPTIONS = [each.name for each in fields(Config) if each.metadata["group"] in (PROBLEM, TABLES)]


class Problem(NamedTuple):
    objective: Objective
    facts: dict[str, Any]  # the same on all ranks, and saved with the result


class Parts(NamedTuple):
    term: DataTerm
    start: Array
    facts: dict[str, Any]
    batches: Batches | None = None
    held_out: HeldOut | None = None


def agents_in_data(config: Config) -> int | None:
    return sources.agents_with_data(config.data)


def problem_key(config: Config, agents: int) -> str:
    """Runs with the same key can share one loaded problem."""
    return repr([agents, *(getattr(config, name) for name in (*OPTIONS, "seed", "batch_size"))])


def load_problem(config: Config, group: Group, agents: int, own: range) -> Problem:
    built_in = isinstance(config.problem, str) and ":" not in config.problem
    if built_in and config.problem not in LOSSES:
        raise unknown("problem", config.problem, LOSSES, ", or give your own as file.py:name")
    with np.errstate(all="ignore"):
        parts = (_from_rows if built_in else _from_user)(config, group, agents, own)
        regularizer = REGULARIZERS[config.regularizer or ("nonconvex" if built_in else "none")]
        rho = config.rho if regularizer.curvature else 0.0
        objective = Objective(parts.term, regularizer, rho, parts.start, parts.batches, parts.held_out)
        constants = _constants(objective, group, agents)
    facts = {"dim": parts.term.dim, "regularizer": regularizer.name, "rho": rho, **parts.facts, **constants}
    return Problem(objective, facts)


def _from_user(config: Config, group: Group, agents: int, own: range) -> Parts:
    for name in OPTIONS:
        if name not in ("problem", "regularizer", "rho") and config.is_set(name):
            raise InputError(f"{flag_of(name)} is for the built-in problems: your objective brings its own data")
    if config.is_set("rho") and config.regularizer is None:
        raise InputError("--rho has no effect on your own objective without --regularizer")

    def make() -> OwnObjective:
        factory = plugins.load(config.problem) if isinstance(config.problem, str) else config.problem
        return OwnObjective(factory, own, agents, config.seed)

    term = group.on_each(make)
    dims = group.combine(term.dims, lambda each: sorted(set().union(*each)))
    if len(dims) > 1:
        raise InputError(f"the agents' objectives differ in dimension ({dims[0]} and {dims[-1]}): make them equal")
    _require_room(group, len(own) * STATE_COPIES * term.dim)
    start = group.broadcast(term.start)
    group.on_each(lambda: term.check_gradients(start))
    batches = group.on_each(lambda: term.batches(config.batch_size) if config.batch_size else None)
    name = config.problem if isinstance(config.problem, str) else getattr(config.problem, "__name__", "own objective")
    return Parts(term, start, {"name": name}, batches)


def _from_rows(config: Config, group: Group, agents: int, own: range) -> Parts:
    problem, generated = config.problem, config.data is None
    reduction = config.reduction or ("sum" if generated else "mean")
    facts: dict[str, Any] = {"name": problem, "reduction": reduction}
    may_keep_gram = problem == "least-squares" and not config.batch_size
    if generated:
        samples, dim = config.samples, config.dim
        as_generated = not any(
            map(config.is_set, ("intercept", "standardize", "test_fraction", "test_data", "partition"))
        )
        if may_keep_gram and as_generated and gram_is_cheaper(dim, samples * dim):
            # One agent's rows at a time, so that many agents fit.
            _require_room(group, samples * dim + len(own) * dim * (dim + STATE_COPIES))
            rows = generate(own, samples, dim, config.seed, problem)
            term = Quadratic(rows, len(own), dim, 1.0 if reduction == "sum" else 1 / samples)
            return Parts(term, np.zeros(dim), {**facts, "rows": agents * samples})
        _require_room(group, len(own) * dim * (2 * samples + STATE_COPIES))

    held = sources.fetch(config, group, agents, own)
    layout = group.combine(columns.survey(held.train + held.test, problem), lambda each: columns.agree(each, problem))
    _require_room(group, len(own) * STATE_COPIES * layout.width * (len(layout.classes) if problem == "softmax" else 1))
    train = stack([layout.align(part) for part in held.train])
    notes = [f"{part.source}: {part.note}" for part in held.train if part.note]
    counted = [train.size, sum(part.size for part in held.test), int((held.counts == 0).sum()), held.digest]
    all_rows, test_rows, empty, digest = group.combine(counted, lambda each: [*map(sum, zip(*each, strict=True))])
    if not all_rows or (held.test and not test_rows):
        raise InputError(
            f"there are no rows to {'test' if all_rows else 'train'} on: check the data and --test-fraction"
        )
    standard = columns.standardization(train.features, all_rows, group) if config.standardize else None
    facts |= {
        "rows": all_rows,
        "test_rows": test_rows,
        "agents_without_rows": empty,
        "sparse": layout.sparse,
        "classes": layout.classes,
        "notes": group.combine(notes[:5], lambda each: [note for some in each for note in some][:5]),
        "digest": f"{digest % 2**64:016x}",
    }
    if standard:
        facts |= {"feature_shift": standard[0], "feature_scale": standard[1]}

    def model_of(rows: Rows, counts: Array, scale: float) -> LinearModel:
        features = columns.transform(rows.features, standard, config.intercept)
        return LinearModel(LOSSES[problem], features, layout.encode(rows.targets, problem), counts, scale)

    scale = 1.0 if reduction == "sum" else agents / all_rows
    model = model_of(train, held.counts, scale)
    held_out = None
    if test_rows:
        test = stack([layout.align(part) for part in held.test])
        held_out = TestSet(model_of(test, np.array([test.size]), 1.0), test_rows)
    if may_keep_gram and gram_is_cheaper(model.dim, model.features.size / len(own)):
        each = (Rows(model.features[a:b], model.targets[a:b, 0]) for a, b in pairwise(model.starts))
        return Parts(Quadratic(each, len(own), model.dim, scale), np.zeros(model.dim), facts, None, held_out)
    batches = Minibatches(model, config.batch_size, own, config.seed) if config.batch_size else None
    return Parts(model, np.zeros(model.dim), facts, batches, held_out)


def _require_room(group: Group, numbers: int) -> None:
    needed = 8 * numbers * group.layout.most_ranks_on_a_machine
    group.on_each(lambda: require_memory(needed, "this problem", "make it smaller, or spread it over more hosts"))


def _constants(objective: Objective, group: Group, agents: int) -> dict[str, float]:
    """L, ζ₀, and the objective and its gradients at the starting point."""

    def measure() -> tuple[Array, float, Array]:
        gradients = objective.gradient(objective.starting_points(1))[:, 0]
        value = float(objective.total(objective.start[None])[0][0])
        try:
            smoothness = objective.smoothness()
        except (np.linalg.LinAlgError, RuntimeError):
            smoothness = np.array([np.inf])
        if not math.isfinite(value + squared_norms(gradients).sum() + smoothness.sum()):
            raise InputError(
                "the objective or its gradient is not finite at the starting point: "
                "look for huge values in the data, or check your own objective's x0"
            )
        return gradients, value, smoothness

    gradients, value, smoothness = group.on_each(measure)
    mean_gradient = gradients.sum(axis=0) / agents
    group.sum(mean_gradient)
    zeta = squared_norms(gradients - mean_gradient).sum()
    stationarity = float(mean_gradient @ mean_gradient)

    def merge(each: list[Any]) -> dict[str, float]:
        values, zetas, totals, largest = np.array(each).T
        return {
            "smoothness": float(largest.max()) or 1.0,  # any step suits a constant gradient
            "mean_smoothness": float(totals.sum() / agents) or 1.0,
            "zeta_0": float(zetas.sum()),
            "initial_objective": float(values.sum() / agents),
            "initial_stationarity": stationarity,
        }

    return group.combine((value, zeta, smoothness.sum(), smoothness.max()), merge)
