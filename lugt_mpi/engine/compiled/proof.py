"""See that compiled steps are NumPy's before they are trusted."""

import numpy as np

from lugt_mpi.base.arrays import Array, Stream, random_stream
from lugt_mpi.base.errors import InputError
from lugt_mpi.engine.stepper import ArrayStepper, Stepper

NO_RECORDS = np.empty((0, 0, 0, 1, 1))
AGREEMENT = 1e-9  # of a field's largest entry: rounding stays far below this, and any other rule far above


def prove(compiled: Stepper, arrays: ArrayStepper, moves: Array) -> Array:
    """Play each move both ways from a random state, and return what NumPy's counted. `arrays` ends as it began."""
    tally, group = arrays.tally, arrays.system.group
    state = {name: np.zeros_like(array) for name, array in compiled.arrays().items()} | arrays.arrays()
    counts, scale = tally.counts(), np.maximum(np.abs(arrays.state.x).max(axis=0), 1e-3)
    costs, agrees = np.zeros((moves.max() + 1, len(counts)), dtype=np.int64), True
    try:
        arrays.restore(_drawn_like(compiled.arrays(), scale, random_stream(0, Stream.PROBE, arrays.system.own.start)))
        for move in moves:
            compiled.restore(arrays.arrays())
            for stepper in (compiled, arrays):
                tally.reset()
                stepper.play(np.array([[move, 1]]), NO_RECORDS, 0)
            costs[move], expected = tally.counts(), arrays.arrays()
            agrees &= all(_is_close(found, expected[name], scale) for name, found in compiled.arrays().items())
    finally:
        arrays.restore(state)
        tally.reset(counts)
        arrays.wires.forget()
    if not group.combine(agrees, all):
        raise InputError("the method's tape does not take the steps that it takes in NumPy")
    return costs


def _drawn_like(arrays: dict[str, Array], scale: Array, random: np.random.Generator) -> dict[str, Array]:
    """Flags and counts become 0 or 1."""
    return {
        name: scale * random.random(array.shape)
        if array.ndim > 1
        else random.integers(2, size=len(array), dtype=array.dtype)
        for name, array in arrays.items()
    }


def _is_close(found: Array, expected: Array, scale: Array) -> bool:
    """Where NumPy's is finite: a search's candidate may have diverged."""
    finite = np.isfinite(expected)
    size = max(np.abs(expected[finite]).max(initial=0), scale[np.isfinite(scale)].max(initial=0))
    return bool((np.abs(np.subtract(found, expected, dtype=float))[finite] <= AGREEMENT * size).all())
