"""A group of MPI ranks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from mpi4py import MPI
from mpi4py.util import pkl5

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import RankError
from lugt_mpi.network.group import Errand, Group, Neighbours, Post, Team
from lugt_mpi.network.layout import Layout
from lugt_mpi.network.neighbours import MpiNeighbours
from lugt_mpi.network.post import MpiPost
from lugt_mpi.network.pulse import Pulse
from lugt_mpi.network.waiting import Waiter, give_up

STOP_SECONDS = 10.0
FAN_OUT = 16  # ranks that one rank talks to at a time


def library_name() -> str:
    vendor, version = MPI.get_vendor()
    return f"{vendor} {'.'.join(map(str, version))}"


class MpiGroup(Group):
    """Nothing here blocks inside MPI: every wait can yield the core, hear of a failure, and time out."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        super().__init__()
        self.rank, self.size, self.library = comm.rank, comm.size, library_name()
        self._waiter = Waiter(comm, lambda: self.timeout)
        self._comm = self._waiter.duplicate(comm)  # so that the monitor's messages meet no one else's
        self._objects = pkl5.Intracomm(self._comm)
        self.layout = self.combine(self.host, Layout.of)
        self._waiter.yields = self.layout.oversubscribed

    def broadcast(self, value: Any) -> Any:
        if not self.is_root:
            value = self._receive((self.rank - 1) // FAN_OUT)
        children = range(self.size)[self.rank * FAN_OUT + 1 :][:FAN_OUT]
        for request in [self._objects.isend(value, rank) for rank in children]:
            self._waiter.wait(_done(request), "the other ranks")
        return value

    def scatter[T](self, values: Iterable[T] | None) -> T:
        if values is None:
            received: T = self._receive(0)
            return received
        remaining = iter(values)
        own = next(remaining)
        for rank, value in enumerate(remaining, start=1):
            self._waiter.wait(_done(self._objects.isend(value, rank)), f"rank {rank}")
        return own

    def gather[T](self, value: T) -> Iterator[T]:
        if self.is_root:
            return (self._receive(rank) if rank else value for rank in range(self.size))
        self._waiter.wait(_done(self._objects.isend(value, 0)), "rank 0")
        return iter(())

    def stream[T](self, value: T) -> Iterator[T]:
        if self.is_root:
            return self._in_turn(value)
        if self.rank > FAN_OUT:
            self._receive(0)
        return self.gather(value)

    def sum(self, values: Array) -> None:
        self._reduce(self._comm.Iallreduce(MPI.IN_PLACE, values))

    def sum_to_root(self, values: Array) -> None:
        self._reduce(self._comm.Ireduce(MPI.IN_PLACE, values) if self.is_root else self._comm.Ireduce(values, None))

    def maximum(self, values: Array) -> None:
        self._reduce(self._comm.Iallreduce(MPI.IN_PLACE, values, MPI.MAX))

    def barrier(self) -> None:
        self._reduce(self._comm.Ibarrier())

    @contextmanager
    def neighbours(
        self, sources: dict[int, int], destinations: dict[int, int], one_agent_each: bool
    ) -> Iterator[Neighbours | None]:
        self.barrier()  # the next call does block, so enter it together
        graph = self._comm.Create_dist_graph_adjacent(list(sources), list(destinations), reorder=False)
        neighbours = MpiNeighbours(graph, sources, destinations, one_agent_each, self._waiter)
        try:
            yield neighbours
        finally:
            neighbours.release()
            if not self._waiter.abandoned:
                graph.Free()

    @contextmanager
    def post(self, sources: list[int], destinations: list[int], width: int, errand: Errand) -> Iterator[Post]:
        self.barrier()  # the next call cannot time out, so enter it together
        post = MpiPost(self._waiter.duplicate(self._comm), sources, destinations, width)
        self.barrier()
        self._waiter.errand = errand
        try:
            yield post
        except BaseException:
            give_up(post)
            raise
        finally:
            self._waiter.errand = None
        post.close(self._waiter)

    @contextmanager
    def teams(self, size: int) -> Iterator[Team]:
        self.barrier()  # the next calls do block, so enter them together
        pulse, number = Pulse(self._comm, self._waiter, self.timeout), self.rank // size
        group = self._split(number, pulse) if size > 1 else Group()
        # The other teams take their share of a machine's cores and memory.
        group.layout = group.layout._replace(
            most_ranks_on_a_machine=self.layout.most_ranks_on_a_machine, oversubscribed=self.layout.oversubscribed
        )
        group.timeout, group.runs_at_once = self.timeout, self.size // size
        try:
            try:
                yield Team(group, number, pulse.attend)
            except RankError as error:
                if self._waiter.abandoned:  # it came from outside the team
                    raise
                raise RankError(f"in the team whose rank 0 is rank {number * size} of the job, {error}") from None
            pulse.wait_for_all()
        except RankError as error:
            self.raise_alarm(str(error))
            raise
        group.close()

    def all_stopped(self) -> bool:
        return self._waiter.all_arrive(STOP_SECONDS)

    def raise_alarm(self, message: str) -> None:
        self._waiter.raise_alarm(message)

    def abort(self, code: int) -> None:
        MPI.COMM_WORLD.Abort(code)

    def close(self) -> None:
        if not self._waiter.abandoned:
            self._comm.Free()
            self._waiter.free()

    def _split(self, number: int, pulse: Pulse) -> MpiGroup:
        comm = MPI.Intracomm(self._comm.Split(number, self.rank))
        group = MpiGroup(comm)
        comm.Free()
        group._waiter.yields, group._waiter.meanwhile = self.layout.oversubscribed, pulse.attend
        return group

    def _in_turn[T](self, value: T) -> Iterator[T]:
        for rank, received in enumerate(self.gather(value)):
            if rank and rank + FAN_OUT < self.size:
                self._waiter.wait(_done(self._objects.isend(None, rank + FAN_OUT)), f"rank {rank + FAN_OUT}")
            yield received

    def _reduce(self, request: MPI.Request) -> None:
        self._waiter.wait(request.Test, "the other ranks")

    def _receive(self, rank: int) -> Any:
        self._waiter.wait(lambda: self._comm.Iprobe(rank), f"rank {rank}", asleep=True)
        return self._objects.recv(source=rank)


def _done(request: pkl5.Request) -> Callable[[], bool]:
    return lambda: request.test()[0]
