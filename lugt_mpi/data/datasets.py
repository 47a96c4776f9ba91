"""PyTorch Datasets as rows whose one feature is their place in a Dataset, so that they are split as any others are."""

import hashlib
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset, TensorDataset, default_collate

from lugt_mpi.base import plugins
from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError
from lugt_mpi.data.options import ProblemOptions
from lugt_mpi.data.sources import is_dataset, names_code
from lugt_mpi.problems.neural.flat import seeded

DIGESTED_ITEMS = 32  # reading them all could take as long as an epoch


class Datasets(NamedTuple):
    whole: Dataset  # the training sets, then the test set
    bounds: list[int]  # of each of those
    is_shared: bool
    has_test: bool

    def as_pairs(self, options: ProblemOptions) -> ProblemOptions:
        """The options with places and labels for the Datasets. Only classes and a skewed split need the labels."""
        places = np.arange(len(self.whole), dtype=float)[:, None]
        needs_labels = options.problem != "least-squares" or options.partition != "iid"
        with seeded(options.seed):
            labels = _labels(self.whole) if needs_labels else np.zeros(len(places))
        pairs = [(places[first:end], labels[first:end]) for first, end in pairwise(self.bounds)]
        test = pairs.pop() if self.has_test else None
        return options._replace(data=pairs[0] if self.is_shared else pairs, test_data=test)

    def digest(self) -> str:
        """Empty if the items differ from call to call, through random numbers other than PyTorch's."""
        return first if (first := self._digest()) == self._digest() else ""

    def _digest(self) -> str:
        digest, places = hashlib.sha256(), np.linspace(0, len(self.whole) - 1, DIGESTED_ITEMS).astype(int)
        with seeded(0):
            for place in places.tolist():
                for part in filter(torch.is_tensor, default_collate([self.whole[place]])):
                    digest.update(part.detach().double().numpy().tobytes())
        return digest.hexdigest()[:8]


def datasets_of(options: ProblemOptions) -> Datasets | None:
    """None if the data are files or arrays."""
    data, test = _made(options.data), _made(options.test_data)
    each = [*(data if isinstance(data, list | tuple) else [data]), *[test] * (test is not None)]
    if not any(map(is_dataset, each)):
        return None
    if not all(map(is_dataset, each)):
        raise InputError("if any of data and test_data is a torch Dataset, all must be")
    if options.standardize or options.intercept:
        raise InputError("--standardize and --intercept are for files and arrays: give the Dataset a transform")
    for dataset in each:
        _require_pairs(dataset)
    whole = ConcatDataset(each)
    return Datasets(whole, [0, *whole.cumulative_sizes], is_dataset(data), test is not None)


def _require_pairs(dataset: Dataset) -> None:
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__") or not len(dataset):
        raise InputError("a Dataset must have a length above 0 and be indexed by number, to be split and shuffled")
    with seeded(0):
        if not (isinstance(item := dataset[0], list | tuple) and len(item) == 2):
            raise InputError("each item of a Dataset must be a pair (input, target)")


def _made(data: object) -> object:
    if not (isinstance(data, str) and names_code(data)):
        return data
    with seeded(0):  # every rank makes it, perhaps with random_split
        make = plugins.load(data)
        dataset = make() if callable(make) else make
    if not is_dataset(dataset):
        raise InputError(f"{data} must be a function that returns a torch Dataset, not a {type(dataset).__name__}")
    return dataset


def _labels(dataset: Dataset) -> Array:
    """Without loading the inputs, where that can be done."""
    if type(dataset) is ConcatDataset:
        return np.concatenate([_labels(each) for each in dataset.datasets])
    if type(dataset) is Subset:
        return _labels(dataset.dataset).take(np.asarray(dataset.indices))
    if type(dataset) is TensorDataset:
        targets = dataset.tensors[1]
    elif len(getattr(dataset, "targets", ())) == len(dataset) and not getattr(dataset, "target_transform", None):
        targets = dataset.targets
    else:
        targets = [dataset[place][1] for place in range(len(dataset))]
    labels = np.asarray(targets)
    if labels.size != len(dataset) or labels.dtype.kind not in "biuf":
        raise InputError(
            "classes and --partition need one number as the target of each item of the Dataset. "
            "For other targets, give --problem least-squares, and --model-loss if it is not that"
        )
    return labels.reshape(-1).astype(float)
