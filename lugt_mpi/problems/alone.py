"""One agent's objective, as it would be on a machine of its own."""

import copy
from dataclasses import replace

import numpy as np

from lugt_mpi.base.arrays import Array, is_sparse
from lugt_mpi.problems.batches import Minibatches
from lugt_mpi.problems.linear import LinearModel
from lugt_mpi.problems.module_term import ModuleTerm
from lugt_mpi.problems.objective import Objective
from lugt_mpi.problems.own import OwnBatches, OwnObjective
from lugt_mpi.problems.quadratic import Quadratic


def alone(objective: Objective, index: int) -> Objective:
    """Of this rank's agent with that index."""
    term, batches, one = objective.term, objective.batches, slice(index, index + 1)
    if isinstance(term, Quadratic):
        term = Quadratic(term.hessians[one], term.linear[one], 0.0)
    elif isinstance(term, LinearModel):
        term = _rows_of(term, index)
    elif isinstance(term, ModuleTerm):
        term, batches = term.alone(index)
    else:
        assert isinstance(term, OwnObjective)
        term, agent = copy.copy(term), term.values[index].agent
        term.agents, term.functions = 1, {agent: term.functions[agent]}
        term.values, term.gradients = term.values[one], term.gradients[one]
    if isinstance(batches, Minibatches):
        rows = _rows_of(batches.model, index)
        batches = Minibatches(rows, batches.size, batches.agents[one], batches.seed, batches.replaces)
    elif isinstance(batches, OwnBatches) and isinstance(term, OwnObjective):
        batches = OwnBatches(term, batches.size, 0)
    return replace(objective, term=term, batches=batches, held_out=None)


def entries_read(objective: Objective) -> Array | None:
    """By a gradient of each agent. None for a user's objective, whose work cannot be seen."""
    term, batches = objective.term, objective.batches
    model = batches.model if isinstance(batches, Minibatches) else term
    if not isinstance(model, LinearModel):
        return np.full(term.agents, float(term.dim**2)) if isinstance(term, Quadratic) else None
    entries = np.diff(model.features.indptr[model.starts]) if is_sparse(model.features) else model.counts * model.width
    share = np.minimum(1, batches.size / np.maximum(model.counts, 1)) if isinstance(batches, Minibatches) else 1.0
    read: Array = entries * share
    return read


def _rows_of(model: LinearModel, index: int) -> LinearModel:
    rows = slice(*model.starts[index : index + 2])
    return LinearModel(
        model.loss, model.features[rows], model.targets[rows], model.counts[index : index + 1], model.scale
    )
