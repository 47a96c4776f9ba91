"""On rank 0: the losses and absences that the options describe, or the reason why they cannot work here."""

import numpy as np

from lugt_mpi.base.errors import UnsuitedError
from lugt_mpi.config import Config
from lugt_mpi.graphs.links import Scenario
from lugt_mpi.graphs.mixing import Mixing
from lugt_mpi.methods import Needs
from lugt_mpi.network.faults import Faults


def faults_of(config: Config, mixing: Mixing, scenario: Scenario | None, method: str, needs: Needs) -> Faults | None:
    matrix, by_link = mixing.matrix, None
    if scenario and scenario.links.loss is not None:
        by_link = scenario.links.loss[scenario.layers[0]]
    loses = bool(config.loss if by_link is None else by_link.any())
    if not (loses or config.absent) or not len(mixing.layers[0][0].on_arcs):
        return None
    loss = np.full(len(mixing.layers[0][0].on_arcs), config.loss) if by_link is None else by_link
    if config.asynchronous:  # which has refusals of its own, and needs no symmetry
        return Faults(mixing.layers[0][0].arcs, loss, config.absent, config.on_loss)
    with_them = "with lost messages" if loses else "with absent agents"
    if config.gossip != "single":
        raise UnsuitedError(
            f"{config.gossip.partition(':')[0]} gossip cannot work {with_them}: its exchanges cancel each other's "
            "errors only if all are whole. Use --gossip single"
        )
    if config.compress:
        raise UnsuitedError(
            f"compression cannot work {with_them}: a missed difference leaves the two copies apart for good. "
            "Drop --compress"
        )
    if needs is Needs.AVERAGE:
        raise UnsuitedError(f"{method} needs {needs.value}, which there is not {with_them}: use k-gt or led")
    if matrix is None or not matrix.symmetric:
        raise UnsuitedError(
            f"a run {with_them} needs a fixed undirected graph and a symmetric W, since both ends of an edge "
            "must be able to leave it out" + ": use lu-gt" * (needs is Needs.ROW_AND_COLUMN)
        )
    return Faults(matrix.arcs, loss, config.absent, config.on_loss)
