"""What a method is: three functions from state to state, and what it needs of the network."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar, NoReturn, cast

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.values import Check
from lugt_mpi.methods.calls import Grad, Mix
from lugt_mpi.methods.constants import Constants
from lugt_mpi.methods.wrappers import Wrapper


class Needs(Enum):
    """What a method needs of W."""

    DOUBLY_STOCHASTIC = "a doubly stochastic W"
    SYMMETRIC = "a fixed symmetric W"
    SEMIDEFINITE = "a fixed symmetric positive semidefinite W"
    TIGHT_SEMIDEFINITE = "a fixed symmetric W, which it shifts to be just semidefinite"
    EDGES = "a fixed undirected graph"
    AVERAGE = "the exact average"
    ROW_AND_COLUMN = "a row-stochastic matrix for its first vector and a column-stochastic one for its second"


class Communicates(Enum):
    """Which iterations of a round are `communicate`; the others are `local`."""

    ALWAYS = "at every step"
    FIRST = "in the first step of a round"
    LAST = "in the last step of a round"
    ON_COIN = "when a shared coin with probability 1/T_o says so"


@dataclass(frozen=True)
class Method[State]:
    """A method's parameters. Its state is a named tuple of arrays and numbers, one of them the iterate `x`.

    The three functions must not change their arguments or keep anything outside the state.
    """

    step: float | Array  # in a search, a column with a number for each candidate, as is each parameter that it varies
    local_steps: int = 1

    needs: ClassVar[Needs] = Needs.DOUBLY_STOCHASTIC
    communicates: ClassVar[Communicates] = Communicates.ALWAYS
    biased: ClassVar[bool] = False  # with a constant step, it stops short of a stationary point
    accelerated: ClassVar[bool] = False  # it can outrun gradient descent at the same step
    primal_dual: ClassVar[bool] = False  # it sums up disagreement, and so would sum up the lag of coarse compression
    second_order: ClassVar[bool] = False  # it forms m × m matrices, from all its rows
    starts_silent: ClassVar[bool] = False  # the very first round only takes local steps
    limits: ClassVar[Mapping[str, Check]] = {}  # on what --param may give
    wrappers: ClassVar[tuple[Wrapper, ...]] = ()

    @classmethod
    def own_step(cls, parameters: Mapping[str, float]) -> float | None:
        """The step, if with these parameters there is none to search for."""
        return None

    @classmethod
    def likely_step(cls, known: Constants) -> float | None:
        """Where the search starts, for a step that 1/L does not bound."""
        return None

    def init(self, x: Array, grad: Grad, mix: Mix) -> State:
        raise NotImplementedError

    def communicate(self, state: State, grad: Grad, mix: Mix) -> State:
        raise NotImplementedError

    def local(self, state: State, grad: Grad) -> State:
        """Unless a method says otherwise, the communicating step with the identity for W."""
        return self.communicate(state, grad, ALONE)

    @property
    def tracker_scale(self) -> float | None:
        """α if the state has a tracker `y` and gradients `g` with mean(y) = α mean(g). It mixes y last."""
        return None


type AnyMethod = Method[Any]


class _Alone:
    """The `mix` of an agent that talks to no one."""

    def __call__(self, *vectors: Array) -> Array | tuple[Array, ...]:
        return vectors[0] if len(vectors) == 1 else vectors

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise InputError(f"a local step has no mix.{name}: give the method a local(state, grad) of its own")


ALONE = cast(Mix, _Alone())
