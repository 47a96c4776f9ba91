"""Change from NumPy to compiled steps once that pays, on all ranks or on none."""

from dataclasses import dataclass
from importlib.util import find_spec

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.engine.stepper import ArrayStepper, Stepper
from lugt_mpi.engine.system import System
lazy from lugt_mpi.engine.compiled.stepper import CompiledStepper
lazy from lugt_mpi.engine.compiled.tape import trace
lazy from lugt_mpi.engine.compiled.terms import require_compilable

# Fixed figures rather than timings, so that the same run always decides the same way.
IMPORT_SECONDS = 0.7
SAVED_PER_CALL = 6e-6  # of a step or an exchange
SAVED_PER_NUMBER = 4e-9
SAVED_PER_FEATURE = 3e-5  # of a step on a minibatch, or of an exchange that is compressed or may be lost
MANY_RUNS = 8  # all of these are compiled, so that their times can be compared


@dataclass
class Jit:
    """Whether to compile. The search and the run share one, as they share the cost of importing Numba."""

    mode: str
    runs: int = 1  # similar runs that share that cost too
    used: bool = False

    def pays(self, system: System, local_steps: int, points: int, rounds: float, is_wrapped: bool) -> bool:
        """`is_wrapped` if the exchanges are, for compression or faults."""
        if self.mode == "off":
            return False
        exchanges = 2 * len(system.layers.phases[0].stages)
        plain = (local_steps + exchanges) * (SAVED_PER_CALL + SAVED_PER_NUMBER * system.numbers_per_rank * points)
        features = local_steps * bool(system.objective.batches) + exchanges * is_wrapped
        saved = rounds * (plain + features * SAVED_PER_FEATURE)
        always = self.mode == "on" or self.used or self.runs >= MANY_RUNS
        return always or saved * self.runs > IMPORT_SECONDS


class SwitchingStepper:
    def __init__(self, arrays: ArrayStepper, jit: Jit) -> None:
        self.wires, self.tally, self.rehearsed_shapes = arrays.wires, arrays.tally, arrays.rehearsed_shapes
        self.compiled_from: int | None = None
        self.obstacle: str | None = None  # why steps that were worth compiling were not
        self._arrays, self._jit = arrays, jit
        self._current: Stepper = arrays

    def begin(self) -> None:
        self._arrays.begin()

    def look_ahead(self, done: int, rounds_left: float) -> None:
        system, algorithm = self._arrays.system, self._arrays.algorithm
        undecided = self.compiled_from is None and self.obstacle is None
        is_wrapped = bool(algorithm.compression or algorithm.faults)
        if undecided and self._jit.pays(
            system, algorithm.method.local_steps, algorithm.points, rounds_left, is_wrapped
        ):
            self.compile(done)

    def compile(self, done: int) -> None:
        """Or note the obstacle, and stay in NumPy."""
        group = self._arrays.system.group
        try:
            self._current = compiled(self._arrays)
        except InputError as error:
            self.obstacle = str(error)
            return
        self.compiled_from, self._jit.used, self._arrays.state = done, True, None
        group.barrier()  # a rank that loads the compiler late must not count as slow messages

    def play(self, moves: Array, block: Array, row: int) -> Array:
        return self._current.play(moves, block, row)

    def arrays(self) -> dict[str, Array]:
        return self._current.arrays()

    def restore(self, arrays: dict[str, Array]) -> None:
        self._current.restore(arrays)


def compiled(arrays: ArrayStepper) -> Stepper:
    """A stepper that goes on from `arrays` and was seen to take the same steps; or InputError, with the reason."""
    system, group = arrays.system, arrays.system.group
    if arrays.algorithm.decay:
        raise InputError("a step that follows a --schedule runs in NumPy")
    if not group.combine(bool(find_spec("numba")), all):
        raise InputError("Numba is not installed: install lugt-mpi with its 'jit' extra")
    group.on_each(lambda: require_compilable(system.objective, arrays.algorithm.points))
    tape = group.on_each(lambda: trace(system, arrays.algorithm, arrays.state))
    group.on_root(_load_kernel)  # alone first, so that the others find it in the cache
    group.on_each(_load_kernel)
    return CompiledStepper(tape, arrays)


def _load_kernel() -> None:
    try:
        import lugt_mpi.engine.compiled.kernel  # noqa: F401
    except ImportError as error:
        raise InputError(f"Numba does not load ({error})") from None
