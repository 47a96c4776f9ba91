"""The codec `Quantize` for the kernel. Its messages have the same length, and decode to the same numbers."""

import math
from typing import NamedTuple

import numba
import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.compiled.native import OPTIONS
from lugt_mpi.network.codecs import BLOCK

SCALE_BITS = 32


class Quantizer(NamedTuple):
    bits: int = 0  # if there is no compression
    size: int = 0  # of one vector's message, in bytes
    messages: Array = np.empty(0, np.uint8)  # in the order of the vectors in the stack

    @classmethod
    def of(cls, bits: int, dim: int, vectors: int) -> Quantizer:
        size = math.ceil((SCALE_BITS * math.ceil(dim / BLOCK) + bits * dim) / 8)
        return cls(bits, size, np.zeros(vectors * size, np.uint8))


@numba.njit(**OPTIONS)
def encode(quantizer: Quantizer, stack: Array, vectors: int, dim: int) -> None:
    """Each block is its scale, and then its codes with no gaps between them."""
    bits, size, messages = quantizer
    top = (1 << bits - 1) - 1
    for vector in range(vectors):
        at = np.uint64(vector * size)
        for first in range(0, dim, BLOCK):
            block, largest, poison = stack[vector * dim + first : vector * dim + min(dim, first + BLOCK)], 0.0, 0.0
            for value in block:
                largest, poison = max(largest, abs(value)), poison + 0 * value  # `max` would drop a NaN
            scale = np.float32(largest + poison)
            factor = top / np.float64(scale) if scale > 0 else 0.0
            waiting, count = np.int64(np.float32(scale).view(np.uint32)), SCALE_BITS
            for value in block:
                level = value * factor + (top + 0.5)
                waiting, count = waiting | (int(min(level, 2 * top)) if level > 0 else 0) << count, count + bits
                while count >= 8:
                    messages[at] = waiting & 255
                    at, waiting, count = at + np.uint64(1), waiting >> 8, count - 8
            if count:  # only the last block can end within a byte
                messages[at] = waiting


@numba.njit(**OPTIONS)
def decode(quantizer: Quantizer, stack: Array, vectors: int, dim: int) -> None:
    bits, size, messages = quantizer
    top = (1 << bits - 1) - 1
    for vector in range(vectors):
        at = np.uint64(vector * size)
        for first in range(0, dim, BLOCK):
            block, waiting = stack[vector * dim + first : vector * dim + min(dim, first + BLOCK)], np.int64(0)
            for count in range(0, SCALE_BITS, 8):
                at, waiting = at + np.uint64(1), waiting | np.int64(messages[at]) << count
            level, waiting, count = np.float64(np.uint32(waiting).view(np.float32)) / top, np.int64(0), 0
            for j in range(len(block)):
                while count < bits:
                    at, waiting, count = at + np.uint64(1), waiting | np.int64(messages[at]) << count, count + 8
                block[j] = ((waiting & (1 << bits) - 1) - top) * level
                waiting, count = waiting >> bits, count - bits
