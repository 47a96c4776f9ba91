"""What the product asks of a group of processes, and the group of one, which needs no MPI."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.network.layout import Host, Layout

Transfer = Callable[[], None]


class Direct(NamedTuple):
    """A planned exchange as compiled code can make it, without coming back to Python unless it has to wait long."""

    start: int  # the addresses of MPI_Start, MPI_Test, and the request
    test: int
    request: int
    give_way: int  # of a function that yields the core, or 0
    polls: int  # before it does
    turns: int  # of those, before it calls `wait`
    packing: Array  # the arguments of each `memcpy` that must come first
    wait: Transfer


class Neighbours(Protocol):
    def transfer(self, own: Array, received: Array, outgoing: Array) -> Transfer:
        """A planned exchange that sends the rows `outgoing` of `own` and fills `received`."""

    def allgather(self, own: Array, received: Array) -> Transfer:
        """A planned exchange that sends all of `own` to each neighbour."""

    def direct(self, transfer: Transfer) -> Direct | None:
        """If that transfer has a persistent request."""

    def release(self) -> None:
        """Free the planned exchanges."""


class Post(Protocol):
    """Neighbours go by their places in the lists that it was opened with."""

    def send(self, place: int, message: Array) -> bool:
        """False, with nothing sent, if that neighbour has too many messages yet to take in."""

    def received(self) -> Iterator[tuple[int, Array]]:
        """What has come since the last call, in the order in which each neighbour sent it."""


@dataclass
class Errand:
    """What a rank goes on with whenever it waits for the others."""

    attend: Callable[[], float]  # does a little, and returns the seconds until there is more to do
    seconds: float = 0.0  # of the waits in which it did


class Refusal(NamedTuple):
    kind: type[InputError]
    message: str


class Team(NamedTuple):
    """One of several groups that work side by side."""

    group: Group
    number: int
    attend: Callable[[], None]  # to call often: it tells the other teams that this rank is alive, and hears of failures


class Group:
    """All ranks call each method together. Rank 0 is the root.

    The methods that take a function raise its InputError on every rank, so that bad input never hangs a job.
    """

    rank, size = 0, 1
    library: str | None = None
    timeout = 600.0
    runs_at_once = 1  # the teams of the launch, if this is one

    def __init__(self) -> None:
        self.host = Host.here()
        self.layout = Layout.of([self.host])

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def from_root[T](self, make: Callable[[], T]) -> T:
        """The root computes, while the others sleep, and all get the value."""
        value: T = _accept(self.broadcast(_attempt(make) if self.is_root else None))
        return value

    def on_root[T](self, make: Callable[[], T]) -> T | None:
        """The root computes and keeps the value."""
        kept: list[T] = []
        self.from_root(lambda: kept.append(make()))
        return kept[0] if kept else None

    def on_each[T](self, make: Callable[[], T]) -> T:
        """Every rank computes and keeps its own value."""
        value = _attempt(make)
        refusal = value if isinstance(value, Refusal) else None
        self.combine(refusal, lambda refusals: next(filter(None, refusals), None))
        return _accept(value)

    def combine[T, V](self, value: V, merge: Callable[[list[V]], T]) -> T:
        """The root merges a small value from each rank, and all get the result."""
        values = list(self.gather(value))
        return self.from_root(lambda: merge(values))

    def anyone(self, holds: bool) -> bool:
        vote = np.array([float(holds)])
        self.maximum(vote)
        return bool(vote[0])

    def broadcast(self, value: Any) -> Any:
        return value

    def scatter[T](self, values: Iterable[T] | None) -> T:
        """The root hands out one value a rank. It holds one at a time, if `values` is a generator."""
        assert values is not None
        return next(iter(values))

    def gather[T](self, value: T) -> Iterator[T]:
        """Each rank's value in turn, on the root, which must read them all. Elsewhere, nothing."""
        return iter([value])

    def stream[T](self, value: T) -> Iterator[T]:
        """Like `gather`, but the ranks wait for their turn, so that large values cannot pile up on the root."""
        return iter([value])

    def sum(self, values: Array) -> None:
        """Add up over the ranks, in place."""

    def sum_to_root(self, values: Array) -> None:
        """Add up over the ranks, in place on the root."""

    def maximum(self, values: Array) -> None:
        """The largest over the ranks, in place."""

    def barrier(self) -> None:
        """Wait for all the ranks."""

    @contextmanager
    def neighbours(
        self, sources: dict[int, int], destinations: dict[int, int], one_agent_each: bool
    ) -> Iterator[Neighbours | None]:
        """The ranks that this one hears from and sends to, each with its number of rows."""
        yield None

    def post(
        self, sources: list[int], destinations: list[int], width: int, errand: Errand
    ) -> AbstractContextManager[Post]:
        """For messages of `width` numbers between these ranks. All ranks enter at about the same moment."""
        raise NotImplementedError("one process has no one to write to")

    @contextmanager
    def teams(self, size: int) -> Iterator[Team]:
        """Part the ranks into teams of this size. Leaving waits for all the teams, however long they work."""
        yield Team(self, 0, lambda: None)

    def all_stopped(self) -> bool:
        """After an InputError: did the other ranks stop as well?"""
        return True

    def raise_alarm(self, message: str) -> None:
        """Make the other ranks raise RankError instead of waiting for this one."""

    def abort(self, code: int) -> None:
        """End all the ranks now."""

    def close(self) -> None:
        """Free what MPI holds for this group."""


def _attempt[T](make: Callable[[], T]) -> T | Refusal:
    try:
        return make()
    except InputError as error:
        return Refusal(type(error), str(error))
    except MemoryError as error:
        return Refusal(InputError, f"out of memory ({error}): use a smaller problem, or spread it over more hosts")


def _accept[T](value: T | Refusal) -> T:
    if isinstance(value, Refusal):
        raise value.kind(value.message)
    return value
