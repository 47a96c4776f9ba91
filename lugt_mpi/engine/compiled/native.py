"""How the parts of the kernel are compiled, and what all of them use."""

import ctypes
import math
from collections.abc import Callable

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from lugt_mpi.base.arrays import Array

# Nothing here allocates, so array views need no reference counts. Sums may be reordered; NaN stays NaN.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inlined = numba.njit(forceinline=True, **OPTIONS)
pasted = numba.njit(inline="always")  # as source, so that what it calls is not optimized once more
summing = numba.njit(fastmath={"reassoc", "contract"}, **OPTIONS)
fused = numba.njit(fastmath={"contract"}, **OPTIONS)

LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # a whole multiple of the first is exact
ROUNDER = 1.5 * 2**52  # adding it leaves a whole number in the lowest bits
TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))

type Clock = tuple[int, int, Array]  # the address of `clock_gettime`, which clock, and room for its answer
Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int64, ctypes.c_int64)


class Callbacks:
    """Python functions for the kernel to `call`. An exception cannot pass through it, so it is kept, and gives 1."""

    def __init__(self) -> None:
        self._alive: list[object] = []
        self._failures: list[BaseException] = []

    def address_of(self, function: Callable[[int, int], None]) -> int:
        failures = self._failures

        def guarded(first: int, second: int) -> int:
            try:
                function(first, second)
            except BaseException as error:
                failures.append(error)
                return 1
            return 0

        self._alive.append(callback := Callback(guarded))
        return address(callback)

    def raise_failure(self) -> None:
        if self._failures:
            raise self._failures.pop()


def address(function: ctypes._CFunctionType | ctypes._NamedFuncPointer) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@intrinsic
def call(_typing: object, address: object, first: object, second: object, third: object) -> object:
    """Call `int f(long, long, long)` or one of fewer arguments. A plain address keeps the kernel cacheable."""

    def generate(_context: object, builder: ir.IRBuilder, _signature: object, arguments: list[ir.Value]) -> ir.Value:
        word = ir.IntType(64)
        function = ir.FunctionType(ir.IntType(32), [word, word, word])
        return builder.call(builder.inttoptr(arguments[0], function.as_pointer()), arguments[1:])

    return types.int32(*[types.int64] * 4), generate


@inlined
def copy(source: Array, target: Array, length: int) -> None:
    for j in range(length):
        target[j] = source[j]


@numba.njit(forceinline=True, fastmath={"contract"}, **OPTIONS)
def exp(x: float) -> float:
    """As 2ᵏ eʳ, for x up to 709. Unlike the C library's it can be vectorized, which is most of a loss's time."""
    x = -708.0 if x < -708.0 else x
    rounded = x * (1 / math.log(2)) + ROUNDER
    k = rounded - ROUNDER
    r, series = x - k * LN2_HIGH - k * LN2_LOW, 0.0
    for coefficient in TAYLOR:
        series = series * r + coefficient
    return series * float(np.int64(np.float64(rounded).view(np.int64) + 1023 << 52).view(np.float64))


@inlined
def seconds_now(clock: Clock) -> float:
    read, clock_id, now = clock
    call(read, clock_id, np.int64(now.ctypes.data), 0)
    seconds: float = now[0] + 1e-9 * now[1]
    return seconds
