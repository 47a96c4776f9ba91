"""Give a method the mixing that it needs on a topology, or say why that cannot be done."""

from typing import NamedTuple

import numpy as np

from lugt_mpi.base.errors import InputError, UnsuitedError
from lugt_mpi.graphs import gossip as schemes
from lugt_mpi.graphs.arcs import Arcs, Weights
from lugt_mpi.graphs.gossip import Gossip, Stage
from lugt_mpi.graphs.spectrum import Spectrum, spectrum_of
from lugt_mpi.graphs.weights import SUM_TOLERANCE, row_and_column, weigh
from lugt_mpi.methods import Needs


class Mixing(NamedTuple):
    layers: list[tuple[Weights, ...]]  # each one matrix, or push-pull's two on the same arcs
    phases: list[Gossip]  # round r mixes by phase r modulo their number
    spectrum: Spectrum  # of W
    rate: float  # of a whole `mix`
    matrix: Weights | None = None  # W, if it is fixed


def plan_mixing(
    graphs: list[Arcs], product_columns: int | None, rule: object, scheme: str, method: str, needs: Needs
) -> Mixing:
    one_exchange_each = [Gossip((Stage(layer),)) for layer in range(len(graphs))]
    if needs is Needs.ROW_AND_COLUMN:
        if scheme != "single" or not (isinstance(rule, str) and rule == "metropolis"):
            raise UnsuitedError(f"{method} makes its two matrices from the degrees: drop --weights and --gossip")
        pairs = [row_and_column(arcs) for arcs in graphs]
        spectrum = spectrum_of([pull for pull, _ in pairs])
        return Mixing(list(pairs), one_exchange_each, spectrum, spectrum.rate)

    if needs is Needs.EDGES and scheme != "single":
        raise UnsuitedError(f"{method} sends each neighbour a message of its own, and takes no averages: drop --gossip")
    matrices = [weigh(arcs, rule) for arcs in graphs]
    if any(np.abs(matrix.column_sums - 1).max() > SUM_TOLERANCE * 100 for matrix in matrices):
        raise UnsuitedError(
            f"{method} needs {needs.value}, which this rule cannot give on this directed graph: "
            "use --method push-pull, or give a doubly stochastic matrix with --weights FILE"
        )
    spectrum, fixed = spectrum_of(matrices), matrices[0] if len(matrices) == 1 else None
    if spectrum.rate > 1 - 1e-14:
        raise InputError(f"these weights do not mix (λ = {spectrum.rate:.6g}): use --weights metropolis")
    if spectrum.lowest is None or spectrum.second is None:
        if scheme != "single":
            raise UnsuitedError(f"--gossip {scheme} needs a fixed undirected graph and a symmetric W")
        if needs is not Needs.DOUBLY_STOCHASTIC:
            raise UnsuitedError(
                f"{method} needs {needs.value}, but here W is directed or varies in time: "
                "use lu-gt, atc-gt, diging, next or push-pull"
            )
        return Mixing([(matrix,) for matrix in matrices], one_exchange_each, spectrum, spectrum.rate, fixed)

    if scheme == "exact":
        gossip, matrices = schemes.exact(graphs[0], product_columns)
        rate = 0.0
    elif scheme.startswith("chebyshev"):
        depth = int(scheme.partition(":")[2] or schemes.chebyshev_depth(spectrum.lowest, spectrum.second))
        gossip, rate = schemes.chebyshev(spectrum.lowest, spectrum.second, depth)
        if needs in (Needs.SEMIDEFINITE, Needs.TIGHT_SEMIDEFINITE):  # just enough of the input to lift −rate to 0
            gossip, rate = gossip._replace(kept=rate / (1 + rate)), 2 * rate / (1 + rate)
    else:
        gossip, rate = one_exchange_each[0], spectrum.rate
        if needs is Needs.SEMIDEFINITE:
            matrices, rate = [matrices[0].lazy()], (1 + spectrum.second) / 2
        elif needs is Needs.TIGHT_SEMIDEFINITE:
            lowest, second = spectrum.lowest, spectrum.second
            matrices, rate = [matrices[0].lazy(1 / (1 - lowest))], (second - lowest) / (1 - lowest)
    if needs is Needs.AVERAGE and rate > 1e-13:
        raise UnsuitedError(f"{method} needs {needs.value}: use --topology complete or --gossip exact")
    return Mixing([(matrix,) for matrix in matrices], [gossip], spectrum, rate, fixed)
