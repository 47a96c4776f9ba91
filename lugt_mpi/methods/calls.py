"""All that a method can ask for: gradients of its own f_i, and messages to its neighbours.

An array's first axis runs over this rank's agents, or over their arcs; its second over the candidates of a search.
"""

from collections.abc import Sequence
from typing import Protocol, overload

from lugt_mpi.base.arrays import Array


class Grad(Protocol):
    def __call__(self, x: Array, /) -> Array:
        """Each agent's gradient at its own x; a minibatch's, if there are minibatches."""

    def prox(self, x: Array, step: float | Array, /) -> Array:
        """argmin r(y) + ‖y − x‖²/(2 step), for the l1 term or constraint r. Without one, x."""

    def again(self, x: Array, /) -> Array:
        """From the same minibatch as the last gradient. No wrapper sees this call, or the next."""

    def full(self, x: Array, /) -> Array:
        """From all the rows."""

    def hessian(self, x: Array, /) -> Array:
        """Each agent's, at its own x and from all its rows: (agents, candidates, m, m)."""

    def newton_step(self, x: Array, matrices: Array, vectors: Array, /) -> Array:
        """From x towards M⁻¹ v, for as far as the agent's own f_i keeps to its quadratic model at x."""

    @property
    def iteration(self) -> int:
        """k in the kth step, whether local or not, and 0 in `init`."""

    def random(self, shape: Sequence[int], *, shared: bool = False) -> Array:
        """Fresh seeded numbers, uniform on [0, 1). Each agent has its own, unless they are `shared`."""


class Mix(Protocol):
    """W applied to each argument. Arguments of one call travel in the same exchange.

    An agent has one arc for each of its neighbours, and can keep state on it.
    """

    @overload
    def __call__(self, vector: Array, /) -> Array: ...
    @overload
    def __call__(self, first: Array, second: Array, /, *more: Array) -> tuple[Array, ...]: ...

    def swap(self, on_arcs: Array, /, if_lost: Array | None = None) -> Array:
        """One exchange: each neighbour gets the row on its arc, and what it sent comes back on that arc.

        Where nothing arrives, the arc has its row of `if_lost`, or without that the last one that did.
        """

    def to_arcs(self, on_agents: Array, /) -> Array:
        """A copy of each agent's row on each of its arcs."""

    def sum_arcs(self, on_arcs: Array, /) -> Array:
        """The sum over each agent's arcs."""

    @property
    def degree(self) -> Array:
        """Each agent's number of neighbours, as (agents, 1, 1)."""

    @property
    def weights(self) -> Array:
        """W's entry on each arc, as (arcs, 1, 1)."""
