"""Gradient descent with averaging and no correction, which is biased when the agents' data differ."""

from typing import NamedTuple

from lugt_mpi.base.arrays import Array
from lugt_mpi.methods.base import Communicates, Method, Needs
from lugt_mpi.methods.calls import Grad, Mix


class Iterate(NamedTuple):
    x: Array


class DGD(Method[Iterate]):
    """Decentralized gradient descent (Nedić and Ozdaglar, 2009).

    x⁺ = prox(W x − a ∇f(x))
    """

    biased = True

    def init(self, x: Array, grad: Grad, mix: Mix) -> Iterate:
        return Iterate(x)

    def communicate(self, state: Iterate, grad: Grad, mix: Mix) -> Iterate:
        return Iterate(grad.prox(mix(state.x) - self.step * grad(state.x), self.step))


class LocalDGD(DGD):
    """Local DGD (Koloskova et al., 2020), with W in the last step of a round and I in the others.

    x⁺ = W prox(x − a ∇f(x))
    """

    communicates = Communicates.LAST

    def communicate(self, state: Iterate, grad: Grad, mix: Mix) -> Iterate:
        return Iterate(mix(grad.prox(state.x - self.step * grad(state.x), self.step)))


class LocalGD(LocalDGD):
    """LocalGD or FedAvg (McMahan et al., 2017): local DGD with the exact average."""

    needs = Needs.AVERAGE
