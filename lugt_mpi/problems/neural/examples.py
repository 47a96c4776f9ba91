"""A rank's rows, as the tensors that a module takes."""

from typing import NamedTuple, Protocol

import torch
from torch.utils.data import Dataset, default_collate

from lugt_mpi.base.arrays import Array, Matrix, is_sparse


class Examples(Protocol):
    def take(self, rows: Array) -> tuple[torch.Tensor, torch.Tensor]:
        """Inputs and targets, which the module may change."""


class Form(NamedTuple):
    """Of one input."""

    shape: tuple[int, ...]
    dtype: torch.dtype


class ArrayExamples(NamedTuple):
    """The features stay as they were stored, which for images is in bytes."""

    features: Matrix
    targets: torch.Tensor
    form: Form

    def take(self, rows: Array) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.features[rows].toarray() if is_sparse(self.features) else self.features[rows]
        inputs = torch.from_numpy(features).to(self.form.dtype).reshape(len(rows), *self.form.shape)
        return inputs, self.targets[rows]


class DatasetExamples(NamedTuple):
    dataset: Dataset
    places: Array  # of this rank's rows in it
    dtype: torch.dtype

    def take(self, rows: Array) -> tuple[torch.Tensor, torch.Tensor]:
        inputs, targets = default_collate([self.dataset[place] for place in self.places[rows].tolist()])
        return self._in_dtype(inputs), self._in_dtype(targets)

    def _in_dtype(self, batch: torch.Tensor) -> torch.Tensor:
        return batch.to(self.dtype) if torch.is_tensor(batch) and batch.is_floating_point() else batch
