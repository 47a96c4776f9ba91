"""Make a user's PyTorch module, the same on all ranks, and find how it takes its inputs."""

import copy
import hashlib
import math
import re
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from types import MethodType
from typing import cast

import torch

from lugt_mpi.base import plugins
from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.data.sources import names_code
from lugt_mpi.network import Group
from lugt_mpi.problems.neural.examples import Form
from lugt_mpi.problems.neural.flat import seeded

RESHAPES = ("View", "Reshape", "Squeeze", "Unsqueeze", "Select", "Slice", "Clone")


@contextmanager
def blamed(what: str) -> Iterator[None]:
    """Before the run, an exception in a user's code is bad input."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{what}: {type(error).__name__}: {error}") from error


def make_module(model: object, seed: int) -> torch.nn.Module:
    """A copy, so that a module which the caller holds is never changed."""
    make = plugins.load(model) if isinstance(model, str) else model
    with seeded(seed), blamed("cannot make the model"):
        module = make() if callable(make) and not isinstance(make, torch.nn.Module) else make
        if not isinstance(module, torch.nn.Module):
            raise InputError(
                f"--model must be a function that returns a torch.nn.Module, not a {type(module).__name__}"
            )
        module = copy.deepcopy(module)
    for layer in module.modules():
        if module.training and not layer.training:  # as a pretrained normalization is frozen
            layer.train = MethodType(_stay_in_eval, layer)
    return module


def _stay_in_eval(layer: torch.nn.Module, mode: bool = True) -> torch.nn.Module:
    return layer


def ends_in_sigmoid(outputs: object) -> bool:
    """Then its outputs are probabilities. They must have been computed with gradients."""
    step = getattr(outputs, "grad_fn", None)
    while step and step.name().startswith(RESHAPES):
        step = step.next_functions[0][0]
    return bool(step and step.name().startswith("Sigmoid"))


def form_taken(module: torch.nn.Module, shape: tuple[int, ...], dtype: torch.dtype, seed: int) -> Form:
    """The first that the module accepts: a row as it was stored, with an axis for one channel, flat, or as indices."""
    shapes = dict.fromkeys([shape, (1, *shape), (math.prod(shape),)] if len(shape) > 1 else [shape])
    failures, is_lazy = [], any(map(torch.nn.parameter.is_lazy, module.parameters()))
    for form in [*(Form(each, dtype) for each in shapes), Form(shape, torch.int64)]:
        try:
            trial = copy.deepcopy(module) if is_lazy else module  # which would keep the shapes of a wrong form
            outputs = outputs_for(trial, torch.zeros((2, *form.shape), dtype=form.dtype), seed)
            if torch.is_tensor(outputs) and len(cast(Sized, outputs)) != 2:
                raise ValueError("it does not return an output for each row")
        except Exception as error:
            failures.append(f"As {'×'.join(map(str, form.shape))}: {type(error).__name__}: {error}")
        else:
            return form
    raise InputError("\n".join(["the model does not take the data's rows.", *failures[:-1]]))


def outputs_for(module: torch.nn.Module, inputs: torch.Tensor, seed: int) -> object:
    """A lazy layer makes its parameters in the first such call."""
    with torch.no_grad(), seeded(seed):
        return module.eval()(inputs)


def make_alike(module: torch.nn.Module, group: Group) -> None:
    """Rank 0's weights serve for all, whichever generator made them."""
    tensors = [*module.parameters(), *module.buffers()]
    if len(group.combine(repr([(each.shape, each.dtype, each.requires_grad) for each in tensors]), set)) > 1:
        raise InputError("the ranks' models differ in their parameters: give all ranks the same model")
    for tensor in tensors:
        values = group.broadcast(_bytes_of(tensor))
        if not group.is_root and values.size:
            tensor.detach().copy_(torch.from_numpy(values.copy()).view(tensor.dtype).reshape(tensor.shape))


def digest_of(module: torch.nn.Module, *sources: object) -> str:
    """Of its layers, its weights, and those of the sources that name a file."""
    digest = hashlib.sha256(re.sub("0x[0-9a-f]+", "", repr(module)).encode())  # addresses differ between launches
    for tensor in (*module.parameters(), *module.buffers()):
        digest.update(_bytes_of(tensor).data)
    for source in sources:
        if isinstance(source, str) and names_code(source):
            digest.update(Path(source.rpartition(":")[0]).read_bytes())
    return digest.hexdigest()[:16]


def _bytes_of(tensor: torch.Tensor) -> Array:
    values: Array = tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy()
    return values
