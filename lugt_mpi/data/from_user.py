"""Load and check a user's own objective, and hand it its rows."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

import numpy as np

from lugt_mpi.base import plugins
from lugt_mpi.base.arrays import Array, Matrix
from lugt_mpi.base.errors import InputError
from lugt_mpi.data.options import ProblemOptions
from lugt_mpi.data.parts import STATE_COPIES, Parts, require_memory_for, starting_point
from lugt_mpi.data.rows import Rows, stack
from lugt_mpi.network import Group
from lugt_mpi.problems.examination import Examination, Traits
from lugt_mpi.problems.facts import Origin
from lugt_mpi.problems.metrics import OwnMetrics, Weighted, metrics_of
from lugt_mpi.problems.own import AgentObjective, OwnBatches, OwnObjective
lazy from lugt_mpi.data.prepared import Prepared, prepare_rows
lazy from lugt_mpi.data.sources import fetch

OWN = "own objective"
Factory = Callable[..., AgentObjective]


def from_user(options: ProblemOptions, group: Group, agents: int, own: range) -> Parts:
    factory = group.on_each(lambda: _factory(options))
    rows = None if options.data is None else _rows(options, group, agents, own)

    def make() -> OwnObjective:
        if not rows:
            return OwnObjective({agent: factory(agent, agents) for agent in own})
        each = (rows.train.take(slice(*ends)) for ends in pairwise([0, *np.cumsum(rows.counts)]))
        pairs = (_pair(some, rows) for some in each)
        return OwnObjective({i: factory(i, agents, *pair) for i, pair in zip(own, pairs, strict=True)}, rows.counts)

    term = group.on_each(make)
    dims = group.combine(term.dims, lambda each: sorted(set().union(*each)))
    if len(dims) > 1:
        raise InputError(f"the agents' objectives differ in dimension ({dims[0]} and {dims[-1]}): make them equal")
    require_memory_for(group, len(own) * STATE_COPIES * term.dim)
    usual = group.broadcast(term.start)
    start = starting_point(usual, options.x0)
    examination = Examination(term, start, options.seed)
    traits = group.combine(group.on_each(examination.traits), Traits.of_all)
    if not traits.noisy:
        group.on_each(examination.check_gradients)
    smoothness = group.on_each(lambda: examination.smoothness(traits))
    if traits.wants_float32:
        term.dtype = np.float32
    start, size = start.astype(term.dtype), options.batch_size
    batches = group.on_each(lambda: OwnBatches(term, size, options.seed) if size else None)

    origin = rows.origin if rows else Origin(name=OWN)
    origin.name = options.problem if isinstance(options.problem, str) else getattr(options.problem, "__name__", OWN)
    origin.users_code, origin.noisy, origin.single_precision = True, traits.noisy, traits.single_precision
    if traits.noisy:
        origin.notes.append(
            "its gradient differs from call to call, so it is not checked and there is no reference solution"
        )
    metrics = _metrics(term, factory, rows, start, group, agents)
    return Parts(term, usual.astype(term.dtype), origin, batches, metrics, smoothness)


def _factory(options: ProblemOptions) -> Factory:
    factory = plugins.load(options.problem) if isinstance(options.problem, str) else options.problem
    arguments = ("agent", "agents") if options.data is None else ("agent", "agents", "A", "b")
    try:
        with suppress(ValueError):  # a compiled function may have no signature
            inspect.signature(factory, annotation_format=Format.STRING).bind(*arguments)  # type: ignore[arg-type]
    except TypeError:
        raise InputError(
            f"--problem must name a function or class that takes ({', '.join(arguments)}), "
            f"since --data is {'not ' * (options.data is None)}given"
        ) from None
    assert callable(factory)
    return factory


def _rows(options: ProblemOptions, group: Group, agents: int, own: range) -> Prepared:
    """Only labels that are words are taken for classes."""
    held = fetch(options._replace(problem="least-squares"), group, agents, own)
    words = group.anyone(any(part.targets.dtype.kind == "U" for part in held.train))
    return prepare_rows(held, options._replace(problem="softmax" if words else "least-squares"), group)


def _pair(some: Rows, rows: Prepared) -> tuple[Matrix, Array]:
    """Copies, which the user's code may change. A word becomes the number of its class."""
    classes = rows.origin.classes
    return some.features.copy(), np.searchsorted(classes, some.targets) if classes else some.targets.copy()


def _metrics(
    term: OwnObjective, factory: Factory, rows: Prepared | None, start: Array, group: Group, agents: int
) -> OwnMetrics | None:
    shares = rows.counts / rows.all_rows if rows else np.full(term.agents, 1 / agents)
    measured = [Weighted(*pair) for pair in zip(term.functions.values(), shares.tolist(), strict=True) if pair[1]]
    own = group.on_each(lambda: {tuple(sorted(metrics_of(function, start))) for function, _ in measured})
    names, *others = group.combine(own, lambda each: sorted(set().union(*each)))
    if others:
        raise InputError(f"the agents' metrics differ in their names, {names} and {others[0]}: make them equal")
    tests: list[Weighted] | None = None
    if rows and rows.test:  # whole, since nothing says how the values of its parts would add up
        parts = list(group.stream(rows.test))
        tests = group.on_root(lambda: [Weighted(factory(0, 1, *_pair(stack(parts), rows)), 1.0)]) or []
    return OwnMetrics(names, measured, tests, start) if names or tests is not None else None
