"""One exchange: fill a channel, send it, count it, and multiply by the layer's matrix."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
lazy from scipy import sparse

from lugt_mpi.base.arrays import Array, Matrix
from lugt_mpi.base.errors import InputError
from lugt_mpi.engine.figures import Tally
from lugt_mpi.graphs.shares import Share
from lugt_mpi.network import Group, Transfer
from lugt_mpi.network.wires import Wires

DENSE_ENTRIES = 4096  # up to here a dense product beats a sparse one


class Route(NamedTuple):
    """How arrays of given shapes cross one layer."""

    slots: list[Array]  # where each goes in the channel's stack
    send: Transfer | None
    stacks: list[Array]  # each one's columns of the stack
    matrices: list[Matrix]
    agent_bytes: int


class Mixer:
    def __init__(self, group: Group, wires: Wires, dtype: DTypeLike, tally: Tally) -> None:
        self._group, self._wires, self._dtype, self._tally = group, wires, dtype, tally
        self._routes: dict[tuple[object, ...], Route] = {}
        self._matrices: dict[int, list[Matrix]] = {}
        self._rows: dict[int, range] = {}

    def exchange(self, layer: int, vectors: Sequence[Array]) -> list[Array]:
        _, _, stacks, matrices, _ = self._send(layer, vectors, self._dtype)
        return [matrices[index].dot(stacks[index]).reshape(vector.shape) for index, vector in enumerate(vectors)]

    def carry(self, layer: int, arrays: Sequence[Array]) -> list[Array]:
        """Of each array, this rank's rows and then those that it hears. They hold until the next exchange."""
        stacks = self._send(layer, arrays, arrays[0].dtype).stacks
        return [stack.reshape(len(stack), *array.shape[1:]) for stack, array in zip(stacks, arrays, strict=True)]

    def weigh(self, layer: int, slot: int, stack: Array) -> Array:
        """The rest of an exchange, for what `carry` gave."""
        product: Array = self._matrix(layer, slot).dot(stack.reshape(len(stack), -1))
        return product.reshape(len(product), *stack.shape[1:])

    def rows_of(self, layer: int, arrays: Sequence[Array]) -> range:
        """The numbers of this rank's agents, or of their arcs."""
        own_rows = self._require_rows(layer, arrays)
        if layer not in self._rows:
            first = sum(self._group.combine(own_rows, list)[: self._group.rank])
            self._rows[layer] = range(first, first + own_rows)
        return self._rows[layer]

    def _send(self, layer: int, arrays: Sequence[Array], dtype: DTypeLike) -> Route:
        key = layer, dtype, *[array.shape for array in arrays]
        route = self._routes.get(key) or self._routes.setdefault(key, self._route(layer, arrays, dtype))
        slots, send, _, _, agent_bytes = route
        for index, array in enumerate(arrays):
            slots[index][...] = array
        if send:
            send()
        self._tally.exchanges += 1
        self._tally.bytes += agent_bytes
        return route

    def _route(self, layer: int, arrays: Sequence[Array], dtype: DTypeLike) -> Route:
        own_rows = self._require_rows(layer, arrays)
        edges = [0, *accumulate(math.prod(array.shape[1:]) for array in arrays)]
        channel = self._wires.open(layer, edges[-1], dtype)
        stacks = [channel.stack[:, first:end] for first, end in pairwise(edges)]
        slots = [stack[:own_rows].reshape(array.shape) for stack, array in zip(stacks, arrays, strict=True)]
        matrices = [self._matrix(layer, slot) for slot in range(len(arrays))]
        return Route(slots, channel.timed(), stacks, matrices, channel.agent_bytes)

    def _require_rows(self, layer: int, arrays: Sequence[Array]) -> int:
        own_rows = self._wires.layers.each[layer].share.own_rows
        for array in arrays:
            if array.shape[:1] != (own_rows,):
                raise InputError(
                    f"the method sends an array of the shape {array.shape}: "
                    "mix needs a row for each agent, and mix.swap one for each arc"
                )
        return own_rows

    def _matrix(self, layer: int, slot: int) -> Matrix:
        if layer not in self._matrices:
            share = self._wires.layers.each[layer].share
            self._matrices[layer] = [_matrix(share, weights.astype(self._dtype)) for weights in share.weights]
        return self._matrices[layer][slot % len(self._matrices[layer])]


def _matrix(share: Share, weights: Array) -> Matrix:
    shape = share.own_rows, share.stack_rows
    if shape[0] * shape[1] > max(DENSE_ENTRIES, 4 * len(weights)):
        return sparse.csr_array((weights, share.columns, share.starts), shape=shape)
    matrix = np.zeros(shape, weights.dtype)
    matrix[np.repeat(np.arange(share.own_rows), np.diff(share.starts)), share.columns] = weights
    return matrix
