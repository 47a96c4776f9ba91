"""Work of different kinds in one unit: passes over an agent's data, of which a full gradient takes one."""

from typing import NamedTuple

from lugt_mpi.problems.facts import ProblemFacts


class Effort(NamedTuple):
    """In passes, by the number of multiplications, for an agent with the mean number of rows."""

    gradient: float  # the method's, which may be a minibatch's
    hessian: float
    solve: float  # of m linear equations


def effort_of(problem: ProblemFacts, agents: int, batch_rows: int | None, has_hessians: bool) -> Effort:
    """`batch_rows` are those in one minibatch of all the agents, if that is known."""
    gradient = batch_rows / problem.rows if batch_rows and problem.rows else 1.0
    entries, dim = problem.entries_per_gradient, problem.dim
    if entries and problem.rows:
        return Effort(gradient, entries / problem.rows / 2, dim**3 / 6 / (2 * entries / agents))
    # A gradient is one product with AᵀA. A user's is taken to cost as much, and 2m of them give its Hessian.
    return Effort(gradient, 1.0 if has_hessians else 2.0 * dim, dim / 6)
