"""Array types, and the random streams.

Vectors of the state have the shape (agents on this rank, points, m). `points` is 1 in a run; the
step-size search puts one candidate on each, so that all of them share every message.
"""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Matrix = Any  # a NumPy array or a SciPy CSR array; most ranks never import SciPy
LONG_ROW = 1000


class Stream(IntEnum):
    """What a random stream is for. Checkpoints rely on these numbers."""

    TRUTH = 0
    DATA = 1
    PARTITION = 2
    HOLD_OUT = 3
    BATCH = 4
    COIN = 5
    PROBE = 6
    METHOD = 7
    JITTER = 15
    CODEC = 20
    LOSS = 21
    ABSENCE = 22
    MODULE = 30
    MONITOR = 31


def random_stream(seed: int, purpose: Stream, *key: int) -> np.random.Generator:
    """A stream keyed by agent or round, never by rank, so no result depends on the layout."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(int(purpose), *key))))


def uniform_rows(seed: int, purpose: Stream, key: tuple[int, ...], rows: range, width: int) -> Array:
    """Some rows of an endless table of uniform numbers. A rank skips to its own agents' rows, at no cost."""
    bits = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(int(purpose), *key)))
    return np.random.Generator(bits.advance(rows.start * width)).random((len(rows), width))


def block_bounds(items: int, blocks: int) -> Array:
    """Where each of `blocks` consecutive, nearly equal blocks starts, and where the last ends."""
    return np.arange(blocks + 1) * items // blocks


def squared_norms(vectors: Array) -> Array:
    norms: Array = np.einsum("...j,...j->...", vectors, vectors)
    return norms


def inner(first: Array, second: Array) -> Array:
    """Of each pair of vectors, in a shape that multiplies vectors."""
    products: Array = np.einsum("...j,...j->...", first, second)[..., None]
    return products


def times(matrices: Array, vectors: Array) -> Array:
    products: Array = (matrices @ vectors[..., None])[..., 0]
    return products


def sums_from(rows: Array, firsts: Array) -> Array:
    """Of the rows from each of `firsts` up to the next. NumPy's own way is slow for long rows."""
    if len(firsts) == len(rows):
        return rows
    if rows[0].size < LONG_ROW:
        return np.asarray(np.add.reduceat(rows, firsts, axis=0))
    return np.stack([some.sum(axis=0) for some in np.split(rows, firsts[1:])])


def is_sparse(matrix: Matrix) -> bool:
    return hasattr(matrix, "tocsr")
