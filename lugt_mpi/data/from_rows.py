"""Build a built-in objective from rows of data."""

from itertools import pairwise

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.data import sources
from lugt_mpi.data.options import ProblemOptions
from lugt_mpi.data.parts import STATE_COPIES, Parts, require_memory_for
from lugt_mpi.data.prepared import prepare_rows
from lugt_mpi.data.rows import Rows
from lugt_mpi.network import Group
from lugt_mpi.problems.batches import Minibatches
from lugt_mpi.problems.formulas import LOSSES
from lugt_mpi.problems.linear import LinearModel, TestSet
from lugt_mpi.problems.quadratic import Quadratic, gram_is_cheaper


def from_rows(options: ProblemOptions, group: Group, agents: int, own: range) -> Parts:
    problem, generated, size = str(options.problem), options.data is None, options.batch_size
    if generated:
        require_memory_for(group, len(own) * options.dim * (2 * options.samples + STATE_COPIES))
    held = sources.fetch(options, group, agents, own)
    train, counts, test, all_rows, layout, origin = prepare_rows(held, options, group)
    origin.reduction = options.reduction or ("sum" if generated else "mean")

    def model_of(rows: Rows, counts: Array, scale: float) -> LinearModel:
        return LinearModel(LOSSES[problem], rows.features, layout.encode(rows.targets, problem), counts, scale)

    scale = 1.0 if origin.reduction == "sum" else agents / all_rows
    model = model_of(train, counts, scale)
    held_out = TestSet(model_of(test, np.array([test.size]), 1.0), origin.test_rows) if test else None
    entries = group.combine(int(model.features.size), sum)
    if problem == "least-squares" and not size and gram_is_cheaper(model.dim, entries / agents):
        each = ((model.features[a:b], model.targets[a:b, 0]) for a, b in pairwise(model.starts))
        quadratic = Quadratic.of_rows(each, len(own), model.dim, scale)
        quadratic.anchor(lambda x: float(model.total(x[None])[0][0]))
        return Parts(quadratic, np.zeros(model.dim), origin, None, held_out)
    origin.entries_per_gradient = entries * model.classes
    batches = Minibatches(model, size, own, options.seed, options.replaces) if size else None
    return Parts(model, np.zeros(model.dim), origin, batches, held_out)
