"""Give an objective the proximal term that the options, or its own `prox`, ask for."""

from dataclasses import replace

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.base.errors import InputError
from lugt_mpi.network import Group
from lugt_mpi.problems.objective import Objective
from lugt_mpi.problems.own import OwnObjective
from lugt_mpi.problems.proximal import OwnProx, Proximal, Shrinkage

NO_STEP = 1e-30  # a prox with this only projects, and a user's may divide by it


def with_proximal_term(objective: Objective, l1: float, constraint: str | None, group: Group) -> Objective:
    """It then starts at a feasible point."""
    term = objective.term
    proximal: Proximal | None = None
    if isinstance(term, OwnObjective) and group.anyone(any(hasattr(each, "prox") for each in term.functions.values())):
        if l1 or constraint:
            raise InputError(
                "your objective has a prox of its own: put the term into it, and drop --l1 and --constraint"
            )
        proximal = _own(term, group)
    elif l1 or constraint:
        proximal = Shrinkage.of(l1, constraint)
    if proximal is None:
        return objective
    return replace(objective, proximal=proximal, start=proximal.prox(objective.start, NO_STEP))


def _own(term: OwnObjective, group: Group) -> Proximal:
    own = group.on_each(lambda: OwnProx(term))
    probes = random_stream(0, Stream.PROBE).standard_normal((3, term.dim)) * [[0.1], [1], [100]]

    def probe() -> Array:
        try:
            return own.prox(probes, 0.1)
        except TypeError as error:
            raise InputError(f"your objective's prox must take (x, step): {error}") from None

    first = group.broadcast(group.on_each(probe))

    def compare() -> None:
        for agent in term.functions:
            found = own.prox(probes, 0.1, agent)
            if fault := term.take_fault():
                raise InputError(fault.message)
            if not np.allclose(found, first, rtol=1e-5, atol=1e-7):
                raise InputError(f"the prox of agent {agent} differs from that of agent 0: all must have the same one")

    group.on_each(compare)
    return own
