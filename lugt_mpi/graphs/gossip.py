"""Gossip: one `mix` as a short recurrence of exchanges with the neighbours."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.base.errors import UnsuitedError
from lugt_mpi.graphs.arcs import Arcs, Weights

CHEBYSHEV_RATE = 0.1  # the depth is the least that mixes this well
DEEPEST = 100_000
LARGEST_EXACT = 2000  # exact gossip needs every eigenvalue
EXACT_TOLERANCE = 1e-12

Exchange = Callable[[int, Sequence[Array]], Sequence[Array]]


class Stage(NamedTuple):
    """z⁺ = of_mixed · M z + of_current · z + of_previous · z⁻, where M is matrix number `layer`."""

    layer: int
    of_mixed: float = 1.0
    of_current: float = 0.0
    of_previous: float = 0.0


class Gossip(NamedTuple):
    stages: tuple[Stage, ...]
    kept: float = 0.0  # the share of the input that bypasses the stages

    def apply(self, exchange: Exchange, vectors: Sequence[Array]) -> Sequence[Array]:
        previous = current = vectors
        for layer, of_mixed, of_current, of_previous in self.stages:
            result = exchange(layer, current)
            if of_mixed != 1 or of_current:
                result = [of_mixed * new + of_current * old for new, old in zip(result, current, strict=True)]
            if of_previous:
                result = [new + of_previous * old for new, old in zip(result, previous, strict=True)]
            previous, current = current, result
        if self.kept:
            return [self.kept * old + (1 - self.kept) * new for new, old in zip(current, vectors, strict=True)]
        return current


def chebyshev_depth(lowest: float, second: float) -> int:
    if second - lowest < 1e-12:
        return 1
    return math.ceil(math.acosh(1 / CHEBYSHEV_RATE) / math.acosh((2 - second - lowest) / (second - lowest)))


def chebyshev(lowest: float, second: float, depth: int) -> tuple[Gossip, float]:
    """T_K(B)/T_K(s) and its mixing rate, where B maps W's other eigenvalues onto [−1, 1] and 1 onto s."""
    if depth > DEEPEST:
        raise UnsuitedError(f"Chebyshev gossip of depth {depth:,} is past the limit of {DEEPEST:,}")
    spread, centre = second - lowest, second + lowest
    if spread < 1e-12:
        return Gossip((Stage(0, 1 / (1 - lowest), -lowest / (1 - lowest)),)), 0.0
    s = (2 - centre) / spread
    ratio = 1 / s  # T_{k−1}(s)/T_k(s), which cannot overflow
    stages, rate = [Stage(0, 2 * ratio / spread, -centre * ratio / spread)], ratio
    for _ in range(depth - 1):
        earlier, ratio = ratio, 1 / (2 * s - ratio)
        stages.append(Stage(0, 4 * ratio / spread, -2 * centre * ratio / spread, -ratio * earlier))
        rate *= ratio
    return Gossip(tuple(stages)), rate


def exact(arcs: Arcs, product_columns: int | None) -> tuple[Gossip, list[Weights]]:
    """The product of I − Lap/e over the distinct nonzero eigenvalues e, which is the exact average.

    A grid or torus can be averaged along its rows and then its columns, often in fewer exchanges.
    """
    plans = []
    if product_columns:
        across = arcs.receivers // product_columns == arcs.senders // product_columns
        first_row, first_column = np.arange(product_columns), np.arange(0, arcs.agents, product_columns)
        if max(len(first_row), len(first_column)) <= LARGEST_EXACT:
            plans.append(_factors([(arcs.where(across), first_row), (arcs.where(~across), first_column)]))
    if arcs.agents <= LARGEST_EXACT:
        plans.append(_factors([(arcs, np.arange(arcs.agents))]))
    if not plans:
        raise UnsuitedError(f"exact gossip is limited to {LARGEST_EXACT:,} agents here: use --gossip chebyshev")
    plans.sort(key=lambda plan: len(plan[0].stages))
    errors = []
    for plan in plans:
        errors.append(_rounding_error(*plan))
        if errors[-1] <= EXACT_TOLERANCE:
            return plan
    raise UnsuitedError(
        f"exact gossip is unstable on this graph: its {len(plans[0][0].stages)} exchanges miss the average "
        f"by {errors[0]:.1g} through rounding. Use --gossip chebyshev"
    )


def _factors(factors: list[tuple[Arcs, Array]]) -> tuple[Gossip, list[Weights]]:
    """Each factor is a set of arcs that forms copies of one graph, and the agents of one copy."""
    stages = []
    for layer, (arcs, members) in enumerate(factors):
        inside = arcs.where(np.isin(arcs.receivers, members))
        copy = Arcs(len(members), *(np.searchsorted(members, ends) for ends in inside[1:]))
        values = np.linalg.eigvalsh(Weights.laplacian(copy).dense())
        distinct = values[1:][np.diff(values) > 1e-9]
        stages += [Stage(layer, -1 / value, 1.0) for value in _leja_order(distinct)]
    return Gossip(tuple(stages)), [Weights.laplacian(arcs) for arcs, _ in factors]


def _leja_order(values: Array) -> list[float]:
    """The largest first, then always the farthest from those taken: this keeps rounding errors small."""
    order: list[float] = []
    distance = np.zeros(len(values))
    with np.errstate(divide="ignore"):
        for _ in values:
            order.append(float(values[distance.argmax() if order else -1]))
            distance += np.log(np.abs(values - order[-1]))
    return order


def _rounding_error(gossip: Gossip, layers: list[Weights]) -> float:
    matrices = [layer.matrix() for layer in layers]
    vectors = 1 + random_stream(0, Stream.PROBE).standard_normal((layers[0].arcs.agents, 4))
    with np.errstate(all="ignore"):
        (mixed,) = gossip.apply(lambda layer, given: [matrices[layer] @ given[0]], [vectors])
    return float(np.nan_to_num(np.abs(mixed - vectors.mean(axis=0)).max(), nan=np.inf))
