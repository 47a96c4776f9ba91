"""Deal the rows of one data set to the agents."""

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, block_bounds, random_stream
from lugt_mpi.base.errors import InputError
from lugt_mpi.data.rows import Rows

MOST_DISCRETE_TARGETS = 100  # targets with more distinct values count as real numbers, and are cut into deciles


def partition(targets: Array, agents: int, rule: str, seed: int, least_rows: int = 0) -> tuple[Array, Array]:
    """The rows in the agents' order, and how many each agent gets. There must be `least_rows` for each."""
    random = random_stream(seed, Stream.PARTITION)
    order, (name, _, parameter) = random.permutation(len(targets)), rule.partition(":")
    if name != "iid":
        order = order[np.argsort(targets[order], kind="stable")]
    if name in ("iid", "sorted"):
        return order, np.diff(block_bounds(len(targets), agents))

    _, sizes = np.unique(targets, return_counts=True)
    if len(sizes) > MOST_DISCRETE_TARGETS and targets.dtype.kind == "f" and (name == "dirichlet" or any(targets % 1)):
        sizes = np.diff(block_bounds(len(targets), 10))
    if name == "classes":
        owners = _by_classes(sizes, agents, int(parameter), least_rows, random)
    else:
        shares = np.full(agents, float(parameter))
        owners = np.concatenate([random.choice(agents, size, p=random.dirichlet(shares)) for size in sizes])
        _top_up(owners, agents, least_rows)
    return order[np.argsort(owners, kind="stable")], np.bincount(owners, minlength=agents)


def _by_classes(sizes: Array, agents: int, each: int, least_rows: int, random: np.random.Generator) -> Array:
    """An agent takes classes that have the fewest holders so far. A class is split equally among its holders."""
    if not len(sizes) / agents <= each <= len(sizes):
        raise InputError(
            f"--partition classes:{each} cannot deal {len(sizes)} classes to {agents} agents: "
            f"give each from {-(-len(sizes) // agents)} to {len(sizes)}"
        )
    holders: list[list[int]] = [[] for _ in sizes]
    for agent in range(agents):
        for chosen in np.argsort(np.add([*map(len, holders)], random.random(len(sizes))))[:each]:
            holders[chosen].append(agent)
    shares = [np.diff(block_bounds(size, len(some))) for size, some in zip(sizes, holders, strict=True)]
    owners = np.repeat(np.concatenate(holders), np.concatenate(shares))
    if (fewest := np.bincount(owners, minlength=agents).min()) < least_rows:
        raise InputError(
            f"--partition classes:{each} leaves an agent {fewest} rows, and --least-rows is {least_rows}: "
            "lower that, or use fewer agents or more classes"
        )
    return owners


def _top_up(owners: Array, agents: int, least_rows: int) -> None:
    """In place. The largest agents give their last rows, which are of one class or few, so the skew stays."""
    counts = np.bincount(owners, minlength=agents)
    takers = np.repeat(np.arange(agents), np.maximum(least_rows - counts, 0))
    by_owner = np.argsort(owners, kind="stable")
    places = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
    owners[np.sort(by_owner[np.argsort(-places, kind="stable")[: len(takers)]])] = takers


def hold_out(rows: Rows, fraction: float, seed: int, *key: int) -> tuple[Rows, Rows]:
    """The rows to train on, and a random `fraction` to test on."""
    held = random_stream(seed, Stream.HOLD_OUT, *key).permutation(rows.size) < round(fraction * rows.size)
    return rows.take(np.flatnonzero(~held)), rows.take(np.flatnonzero(held))
