"""The built-in problems' losses, with a module's outputs in place of the scores A x."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn import functional

type Measure = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # a batch's mean, from outputs and targets


class ModuleLoss(NamedTuple):
    value: Measure
    accuracy: Measure | None


def _cross_entropy(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(outputs, targets.long())


def _logistic(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return functional.binary_cross_entropy_with_logits(outputs.reshape(targets.shape), targets.to(outputs.dtype))


def _squares(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return (outputs.reshape(targets.shape) - targets).square().sum() / (2 * len(targets))


def _highest_is_right(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return (outputs.argmax(1) == targets).double().mean()


def _sign_is_right(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return ((outputs.reshape(targets.shape) > 0) == (targets > 0)).double().mean()


def likelier_is_right(chances: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return _sign_is_right(chances - 0.5, targets)


MODULE_LOSSES = {
    "softmax": ModuleLoss(_cross_entropy, _highest_is_right),
    "logistic": ModuleLoss(_logistic, _sign_is_right),
    "least-squares": ModuleLoss(_squares, None),
}
