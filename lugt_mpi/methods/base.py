"""What a method is: three functions from state to state, and what it needs of the network."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar, Protocol, TypeAlias, overload

from lugt_mpi.base.arrays import Array

Grad: TypeAlias = Callable[[Array], Array]


class Mix(Protocol):
    """W applied to each argument. Arguments of one call travel in the same exchange."""

    @overload
    def __call__(self, vector: Array, /) -> Array: ...
    @overload
    def __call__(self, first: Array, second: Array, /, *more: Array) -> tuple[Array, ...]: ...


class Needs(Enum):
    """What a method needs of W."""

    DOUBLY_STOCHASTIC = "a doubly stochastic W"
    SYMMETRIC = "a fixed symmetric W"
    SEMIDEFINITE = "a fixed symmetric positive semidefinite W"
    AVERAGE = "the exact average"
    ROW_AND_COLUMN = "a row-stochastic matrix for its first vector and a column-stochastic one for its second"


class Communicates(Enum):
    """Which iterations of a round are `communicate`; the others are `local`."""

    ALWAYS = "at every step"
    FIRST = "in the first step of a round"
    LAST = "in the last step of a round"
    ON_COIN = "when a shared coin with probability 1/T_o says so"


@dataclass(frozen=True)
class Method:
    """A method's parameters. Its state is a named tuple of vectors, one of them called `x`.

    The three functions must not change their arguments or depend on anything else.
    """

    step: Any  # a number, or a column with one number for each candidate of the search
    local_steps: int = 1

    needs: ClassVar[Needs] = Needs.DOUBLY_STOCHASTIC
    communicates: ClassVar[Communicates] = Communicates.ALWAYS
    biased: ClassVar[bool] = False  # with a constant step, it stops short of a stationary point
    starts_silent: ClassVar[bool] = False  # the very first round only takes local steps

    def init(self, x: Array, grad: Grad, mix: Mix) -> Any:
        raise NotImplementedError

    def communicate(self, state: Any, grad: Grad, mix: Mix) -> Any:
        raise NotImplementedError

    def local(self, state: Any, grad: Grad) -> Any:
        """Unless a method says otherwise, the communicating step with the identity for W."""
        return self.communicate(state, grad, identity)

    @property
    def tracker_scale(self) -> float | None:
        """α if the state has a tracker `y` and gradients `g` with mean(y) = α mean(g)."""
        return None


def identity(*vectors: Array) -> Any:
    return vectors[0] if len(vectors) == 1 else vectors
