"""How the rest of the product knows a PyTorch module's data term, without importing PyTorch."""

from typing import Protocol, runtime_checkable

from lugt_mpi.base.arrays import Array
from lugt_mpi.problems.objective import Batches, DataTerm


@runtime_checkable
class ModuleTerm(DataTerm, Protocol):
    """x is long and a gradient is dear, so nothing may widen x, or keep more copies of it than it must."""

    def on_sample(self) -> DataTerm:
        """The same with `gradient`, like `total`, from the monitor's rows alone."""

    def alone(self, index: int) -> tuple[DataTerm, Batches]:
        """Of this rank's agent with that index, to be timed."""

    def state_dict(self, x: Array) -> dict[str, object]:
        """Of the module with these parameters. All ranks ask together."""
