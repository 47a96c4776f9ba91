"""A module's loss on the agents' rows: its gradients for the method, and its measures for the monitor."""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, Self

import numpy as np
import torch

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.problems.batches import Sampler
from lugt_mpi.problems.neural.examples import Examples
from lugt_mpi.problems.neural.flat import FlatModule, seeded
from lugt_mpi.problems.neural.losses import Measure, ModuleLoss

FEWEST_AT_ONCE = 16  # rows, where more than a batch is wanted. More than a batch at once would take more memory
POWER_STEPS = 6  # L only says how far down the search for the step goes
NUDGE = 1e-2  # of a finite difference; rounding in float32 and the kinks of ReLU drown a smaller one


class Shard(NamedTuple):
    """One agent's rows, by their places among the rank's."""

    agent: int
    rows: Array
    sample: Array  # those that the monitor reads
    weight: float  # f_i is this times the mean loss


class NeuralTerm:
    """Is a `ModuleTerm`."""

    def __init__(
        self,
        flat: FlatModule,
        examples: Examples,
        loss: Measure,
        shards: list[Shard],
        batch_size: int,
        seed: int,
        add_up: Callable[[Array], None],
    ) -> None:
        """`add_up` sums over the ranks, in place."""
        self.flat, self.shards = flat, shards
        self.agents, self.dim = len(shards), len(flat.vector)
        self.counts = np.array([len(shard.rows) for shard in shards])
        self.first_row = 0  # of these agents', among the rank's
        self._batch_size, self.at_once = batch_size, max(batch_size, FEWEST_AT_ONCE)
        self._examples, self._loss, self._seed, self._add_up = examples, loss, seed, add_up
        self._mode = "train"  # of a full gradient, which stands for the mean of the batches'

    def gradient(self, x: Array) -> Array:
        gradients = np.zeros(x.shape, self.flat.vector.dtype)
        for index, place in np.ndindex(x.shape[:2]):
            self.flat.use(x[index, place], self._mode)
            self._add_rows(self.shards[index], self.shards[index].rows, gradients[index, place])
        return gradients

    def batch_gradient(self, x: Array, batches: list[Array], draw: int) -> Array:
        gradients = np.zeros(x.shape, self.flat.vector.dtype)
        for index, place in np.ndindex(x.shape[:2]):
            if len(rows := batches[index]):
                self.flat.use(x[index, place], "train")
                with self.flat.adding_gradients_to(gradients[index, place]), self._seeded(self.shards[index], draw):
                    self._backward(self.shards[index], rows, 1.0)
        return gradients

    def total(self, points: Array) -> tuple[Array, Array]:
        dtype = self.flat.vector.dtype
        values, gradients = np.zeros(len(points), dtype), np.zeros(points.shape, dtype)
        for place, point in enumerate(points):
            self.flat.use(point, "steady")
            values[place] = sum(self._add_rows(shard, shard.sample, gradients[place]) for shard in self.shards)
        return values, gradients

    def on_sample(self) -> Self:
        sampled = copy.copy(self)
        sampled.shards = [shard._replace(rows=shard.sample) for shard in self.shards]
        sampled._mode = "steady"
        return sampled

    def alone(self, index: int) -> tuple[Self, NeuralBatches]:
        one, shard = copy.copy(self), self.shards[index]
        one.first_row = int(self.counts[:index].sum())
        one.agents, one.shards, one.counts = 1, [shard], self.counts[index : index + 1]
        return one, NeuralBatches(one, Sampler(one.counts, self._batch_size, range(1), 0))

    def curvatures(self, start: Array) -> Array:
        """Each agent's near the start, on one batch, by power iteration on differences of gradients."""
        return np.array([self._curvature(shard, start) for shard in self.shards])

    def prepare_for_testing(self, x: Array) -> None:
        """Normalizing layers get the mean statistics of all the agents' batches at x. All ranks call this together."""
        if statistics := self.flat.statistics():
            self.flat.use(x, "steady")
            sums = np.zeros(1 + sum(map(len, statistics)))
            for shard in self.shards:
                with torch.no_grad(), self._seeded(shard):
                    for rows in pieces(shard.sample, self.at_once):
                        self.flat.forward(self._take(shard, rows)[0])
                        sums += shard.weight * len(rows) / len(shard.sample) * np.concatenate([[1], *statistics])
            self._add_up(sums)
            means = np.split(sums[1:] / sums[0], np.cumsum([*map(len, statistics)])[:-1])
            for held, mean in zip(statistics, means, strict=True):
                held[:] = mean
        self.flat.use(x, "eval")

    def state_dict(self, x: Array) -> dict[str, object]:
        self.prepare_for_testing(x)
        self.flat.reset_buffers()
        for norm in self.flat.norms:
            norm.num_batches_tracked.zero_()  # it has counted this rank's calls
        state: dict[str, object] = copy.deepcopy(self.flat.module.state_dict())
        return state

    def _add_rows(self, shard: Shard, rows: Array, gradient: Array) -> float:
        """Add the gradient of f_i, as these rows give it, and return its value."""
        with self.flat.adding_gradients_to(gradient), self._seeded(shard):
            return sum(self._backward(shard, some, len(some) / len(rows)) for some in pieces(rows, self.at_once))

    def _backward(self, shard: Shard, rows: Array, share: float) -> float:
        inputs, targets = self._take(shard, rows)
        loss = self._loss(self.flat.forward(inputs), targets) * (shard.weight * share)
        loss.backward()
        return float(loss.detach())

    def _take(self, shard: Shard, rows: Array) -> tuple[torch.Tensor, torch.Tensor]:
        """Batch normalization refuses one row, so an agent with no other takes it twice."""
        return self._examples.take(np.tile(rows, 2) if len(shard.rows) == 1 and self.flat.norms else rows)

    def _seeded(self, shard: Shard, *draw: int) -> AbstractContextManager[None]:
        key = np.random.SeedSequence(self._seed, spawn_key=(int(Stream.MODULE), shard.agent, *draw))
        return seeded(int(key.generate_state(1)[0]))

    def _curvature(self, shard: Shard, start: Array) -> float:
        def gradient_at(x: Array) -> Array:
            self.flat.use(x, "steady")
            self._add_rows(shard, shard.sample[: self.at_once], gradient := np.zeros_like(start))
            return gradient

        direction = random_stream(self._seed, Stream.PROBE, shard.agent).standard_normal(self.dim, start.dtype)
        first = gradient_at(start)
        for _ in range(POWER_STEPS):
            if not (length := float(np.linalg.norm(direction))) > 0:
                break
            direction = gradient_at(start + NUDGE / length * direction) - first
        return float(np.linalg.norm(direction)) / NUDGE


class NeuralBatches(NamedTuple):
    term: NeuralTerm
    sampler: Sampler

    def gradient(self, x: Array, draw: int) -> Array:
        rows = self.term.first_row + self.sampler.rows(draw)
        return self.term.batch_gradient(x, np.split(rows, np.cumsum(self.sampler.sizes)[:-1]), draw)


class NeuralTestSet:
    """Mean loss and, for a classifier, accuracy, over rows that no agent trains on."""

    def __init__(self, term: NeuralTerm, examples: Examples, rows: int, all_rows: int, loss: ModuleLoss) -> None:
        self._term, self._examples, self._rows, self._all_rows = term, examples, np.arange(rows), all_rows
        self._measures = [measure for measure in loss if measure]
        self.columns: tuple[str, ...] = ("test_loss", "test_accuracy")[: len(self._measures)]

    def total(self, points: Array) -> Array:
        sums = np.zeros((len(points), len(self.columns)))
        for place, point in enumerate(points):
            self._term.prepare_for_testing(point)
            with torch.no_grad(), seeded(0):
                for rows in pieces(self._rows, self._term.at_once):
                    inputs, targets = self._examples.take(rows)
                    outputs = self._term.flat.forward(inputs)
                    sums[place] += [len(rows) * float(measure(outputs, targets)) for measure in self._measures]
        return sums / self._all_rows


def pieces(rows: Array, at_once: int) -> Iterator[Array]:
    """Of nearly equal sizes, so that the last is no single row."""
    return iter(np.array_split(rows, -(-len(rows) // at_once)) if len(rows) else ())
