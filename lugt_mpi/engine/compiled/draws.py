"""Random draws for the kernel. Python makes them, many at a time, so both steppers get the same ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.engine.compiled.native import Callbacks, call, inlined

NEXT, FIRST = range(2)


class Draws(NamedTuple):
    """A window on an endless table."""

    window: Array
    numbers: Array  # of the NEXT draw, and of the window's FIRST
    refill: int  # the address of a function; 0 if every draw is the same


def always(draw: Array) -> Draws:
    return Draws(draw.astype(np.int64)[None], np.zeros(2, np.int64), 0)


def drawn_by(group_of: Callable[[int], Array], callbacks: Callbacks) -> Draws:
    """`group_of(k)` is the kth of consecutive groups of draws, which all have one length."""
    window, numbers = group_of(0).astype(np.int64, order="C"), np.zeros(2, np.int64)

    def refill(number: int, _: int) -> None:
        numbers[FIRST] = number - number % len(window)
        window[...] = group_of(number // len(window))

    return Draws(window, numbers, callbacks.address_of(refill))


@inlined
def next_draw(draws: Draws) -> int:
    """Its place in the window."""
    window, numbers, refill = draws
    number = numbers[NEXT] if refill else 0
    if not 0 <= number - numbers[FIRST] < len(window):
        call(refill, number, 0, 0)
    numbers[NEXT] += 1
    return int(number % len(window))
