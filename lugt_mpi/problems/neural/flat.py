"""A module as a function of one flat vector, and of nothing that an earlier call left in it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """PyTorch draws from this seed, and the caller's own stream is left as it was."""
    generator = torch.default_generator
    earlier = generator.get_state()
    generator.manual_seed(seed)
    try:
        yield
    finally:
        generator.set_state(earlier)


def dtype_of(module: torch.nn.Module) -> torch.dtype:
    trained = [each for each in module.parameters() if each.requires_grad]
    if not trained:
        raise InputError("the model has no parameter that requires a gradient, so there is nothing to train")
    if devices := {each.device.type for each in trained} - {"cpu"}:
        raise InputError(f"the model has parameters on {min(devices)}: put it on the CPU, with .cpu()")
    if (dtypes := {each.dtype for each in trained}) not in ({torch.float32}, {torch.float64}):
        found = " and ".join(sorted(map(str, dtypes)))
        raise InputError(f"the model's parameters must be all float32 or all float64, not {found}: call its .float()")
    return trained[0].dtype


class FlatModule:
    """The parameters that are trained are views of `vector`. All the agents of a rank take turns with one module."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module.train()
        self._trained = [each for each in module.parameters() if each.requires_grad]
        self._sizes = [each.numel() for each in self._trained]
        self.vector: Array = torch.cat([each.detach().reshape(-1) for each in self._trained]).numpy()
        for parameter, view in zip(self._trained, self._views(self.vector), strict=True):
            parameter.data = view

        # Running statistics play no part in training. Any other buffer might, if a forward pass changed it.
        self.norms = [
            each for each in module.modules() if each.training and getattr(each, "track_running_stats", False)
        ]
        self._buffers = [
            (owner, name, buffer.clone())
            for owner in module.modules()
            if owner not in self.norms
            for name, buffer in owner.named_buffers(recurse=False)
        ]
        for norm in self.norms:
            norm.momentum = 1.0  # so that its statistics are those of the latest batch
        self._mode = "train"

    def use(self, x: Array, mode: str) -> None:
        """The mode is `train`, `eval`, or `steady`: without dropout, but normalizing by each batch as in training."""
        np.copyto(self.vector, x, casting="same_kind")
        if mode != self._mode:
            self._mode = mode
            self.module.train(mode == "train")
            for norm in self.norms:
                norm.train(mode != "eval")

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        self.reset_buffers()
        return self.module(inputs)

    def reset_buffers(self) -> None:
        for owner, name, first in self._buffers:
            setattr(owner, name, first.clone())

    @contextmanager
    def adding_gradients_to(self, gradient: Array) -> Iterator[None]:
        for parameter, view in zip(self._trained, self._views(gradient), strict=True):
            parameter.grad = view
        try:
            with torch.enable_grad():
                yield
        finally:
            for parameter in self._trained:
                parameter.grad = None

    def statistics(self) -> list[Array]:
        """Views of the normalizing layers' means and variances."""
        return [each.numpy() for norm in self.norms for each in (norm.running_mean, norm.running_var)]

    def _views(self, vector: Array) -> list[torch.Tensor]:
        pieces = torch.from_numpy(vector).split(self._sizes)
        return [piece.view(parameter.shape) for piece, parameter in zip(pieces, self._trained, strict=True)]
