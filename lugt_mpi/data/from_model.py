"""Build the objective that trains a PyTorch module on rows of data."""

import math
from typing import NamedTuple

import numpy as np
import torch

from lugt_mpi.base import plugins
from lugt_mpi.base.arrays import Array, Stream, is_sparse, random_stream
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.units import counted, listed
from lugt_mpi.data import sources
from lugt_mpi.data.datasets import Datasets, datasets_of
from lugt_mpi.data.modules import blamed, digest_of, ends_in_sigmoid, form_taken, make_alike, make_module, outputs_for
from lugt_mpi.data.options import ProblemOptions
from lugt_mpi.data.parts import Parts, require_memory_for, starting_point
from lugt_mpi.data.prepared import Prepared, prepare_rows
from lugt_mpi.data.rows import Rows
from lugt_mpi.network import Group
from lugt_mpi.problems.batches import Sampler
from lugt_mpi.problems.neural.examples import ArrayExamples, DatasetExamples, Examples
from lugt_mpi.problems.neural.flat import FlatModule, dtype_of, seeded
from lugt_mpi.problems.neural.losses import MODULE_LOSSES, ModuleLoss, likelier_is_right
from lugt_mpi.problems.neural.term import NeuralBatches, NeuralTerm, NeuralTestSet, Shard

STATE_COPIES = 8  # of the parameters, for each agent, in the middle of a step of gradient tracking


class Feed(NamedTuple):
    train: Examples
    test: Examples | None
    note: str


def from_model(options: ProblemOptions, group: Group, agents: int, own: range) -> Parts:
    assert options.batch_size
    module = group.on_each(lambda: make_module(options.model, options.seed))
    dtype, loss = group.on_each(lambda: (dtype_of(module), _loss(options)))
    datasets = group.on_each(lambda: _datasets(options))
    reading = group.on_each(lambda: _as_pairs(datasets, options)) if datasets else options
    rows = prepare_rows(sources.fetch(reading, group, agents, own), reading, group)
    if datasets:
        feed = group.on_each(lambda: _from_datasets(module, datasets, rows, options, dtype))
    else:
        feed = group.on_each(lambda: _from_arrays(module, rows, options, dtype))

    make_alike(module, group)
    origin = rows.origin
    origin.model_digest = group.from_root(lambda: digest_of(module, options.model, options.model_loss))
    origin.reduction = options.reduction or "mean"
    flat = FlatModule(module)
    require_memory_for(group, len(own) * STATE_COPIES * flat.vector.nbytes // 8)
    shards = _shards(rows, own, 1.0 if origin.reduction == "sum" else agents / rows.all_rows, options)
    term = NeuralTerm(flat, feed.train, loss.value, shards, options.batch_size, options.seed, group.sum)
    batches = NeuralBatches(term, Sampler(rows.counts, options.batch_size, own, options.seed, options.replaces))
    start = starting_point(flat.vector.copy(), options.x0)

    def try_out() -> Array:
        with blamed("the model or its loss fails on a batch"):
            batches.gradient(np.broadcast_to(start, (len(own), 1, len(start))), 0)
            return term.curvatures(start)

    smoothness = group.on_each(try_out)
    if options.problem == "logistic" and group.anyone(_gives_chances(flat, feed, rows, options.seed)):
        loss = loss._replace(accuracy=likelier_is_right)
    origin.users_code = origin.noisy = True
    origin.single_precision = dtype == torch.float32
    origin.monitored_rows = group.combine(sum(len(shard.sample) for shard in shards), sum)
    if datasets:
        origin.digest = f"{origin.digest}{group.from_root(datasets.digest)}"
        origin.notes[0] = f"a Dataset of {counted(rows.all_rows + origin.test_rows, 'item')}"
        origin.notes[0] += f", of which {origin.test_rows:,} are held out" * bool(origin.test_rows)
    origin.notes += _notes(flat, feed, options, origin.monitored_rows if origin.monitored_rows < rows.all_rows else 0)
    held_out = None
    if rows.test and feed.test:
        held_out = NeuralTestSet(term, feed.test, rows.test.size, origin.test_rows, loss)
    return Parts(term, start, origin, batches, held_out, smoothness)


def _gives_chances(flat: FlatModule, feed: Feed, rows: Prepared, seed: int) -> bool:
    with torch.enable_grad(), seeded(seed):
        return bool(rows.train.size) and ends_in_sigmoid(flat.forward(feed.train.take(np.zeros(2, int))[0]))


def _datasets(options: ProblemOptions) -> Datasets | None:
    with blamed("cannot read the Dataset"):
        return datasets_of(options)


def _as_pairs(datasets: Datasets, options: ProblemOptions) -> ProblemOptions:
    with blamed("cannot read the Dataset"):
        return datasets.as_pairs(options)


def _loss(options: ProblemOptions) -> ModuleLoss:
    loss = MODULE_LOSSES[str(options.problem)]
    if options.model_loss is None:
        return loss
    own = plugins.load(options.model_loss) if isinstance(options.model_loss, str) else options.model_loss
    if not callable(own) or isinstance(own, type):
        raise InputError("--model-loss must be a function of (outputs, targets), or a loss such as nn.L1Loss()")
    return loss._replace(value=own)


def _from_arrays(module: torch.nn.Module, rows: Prepared, options: ProblemOptions, dtype: torch.dtype) -> Feed:
    form = form_taken(module, rows.train.shape or (rows.train.width,), dtype, options.seed)
    outputs = outputs_for(module, torch.zeros((2, *form.shape), dtype=form.dtype), options.seed)
    width, names = _width(outputs, rows, options), rows.origin.classes
    # Labels such as 0, 1 and 7 keep their own outputs, if the model has them.
    as_they_are = options.problem == "softmax" and set(names) <= set(range(width or 0))

    def examples(some: Rows) -> ArrayExamples:
        values = some.features.data if is_sparse(some.features) else some.features
        if form.dtype == torch.int64 and (values % 1).any():
            raise InputError("the model takes only indices, but the data's features are not all whole numbers")
        targets = torch.from_numpy(np.searchsorted(names, some.targets) if names and not as_they_are else some.targets)
        targets = targets.to(torch.int64 if options.problem == "softmax" else dtype)
        return ArrayExamples(some.features, targets[:, None] if _is_column(outputs, options) else targets, form)

    note = f"takes each row as {'×'.join(map(str, form.shape))} {'indices' if form.dtype != dtype else 'numbers'}"
    return Feed(examples(rows.train), examples(rows.test) if rows.test else None, note)


def _is_column(outputs: object, options: ProblemOptions) -> bool:
    """Targets get the outputs' shape, or an own loss would broadcast one against the other."""
    return options.problem != "softmax" and getattr(outputs, "shape", None) == (2, 1)


def _from_datasets(
    module: torch.nn.Module, datasets: Datasets, rows: Prepared, options: ProblemOptions, dtype: torch.dtype
) -> Feed:
    with blamed("the model does not take the Dataset's items"), seeded(options.seed):
        inputs, _ = DatasetExamples(datasets.whole, np.zeros(2, int), dtype).take(np.arange(2))
        outputs = outputs_for(module, inputs, options.seed)
    if (names := rows.origin.classes) and options.model_loss is None:
        count = max(2, _width(outputs, rows, options) or 0)
        if not set(names) <= set(range(count)):
            raise InputError(f"the Dataset's targets must be from 0 to {count - 1} for this model, not {listed(names)}")

    def examples(some: Rows) -> DatasetExamples:
        return DatasetExamples(datasets.whole, some.features[:, 0].astype(int), dtype)

    return Feed(examples(rows.train), examples(rows.test) if rows.test else None, "takes the items as they are")


def _width(outputs: object, rows: Prepared, options: ProblemOptions) -> int | None:
    """The outputs for one row. Only a regression with an own loss may have outputs of any kind."""
    if options.model_loss is not None and options.problem == "least-squares":
        return None
    if not isinstance(outputs, torch.Tensor) or outputs.shape[:1] != (2,) or outputs.ndim > 2:
        found = f"the shape {tuple(outputs.shape)}" if isinstance(outputs, torch.Tensor) else type(outputs).__name__
        raise InputError(f"the model must return a tensor of rows × scores, but for 2 rows it returns {found}")
    width, classes = math.prod(outputs.shape[1:]), len(rows.origin.classes)
    if options.problem == "softmax" and width < classes:
        cure = "give it one for each" + ", or use --problem logistic or least-squares" * (width == 1)
        raise InputError(f"the model has {counted(width, 'output')}, but there are {classes} classes: {cure}")
    if options.problem != "softmax" and width > 1:
        raise InputError(f"--problem {options.problem} needs a model with one output, not {width}: use softmax")
    return int(width)


def _shards(rows: Prepared, own: range, scale: float, options: ProblemOptions) -> list[Shard]:
    """The monitor's rows are shared out as all the rows are, but an agent gets at least two, to normalize by."""
    shards = []
    for agent, count, end in zip(own, rows.counts.tolist(), np.cumsum(rows.counts), strict=True):
        places, share = np.arange(end - count, end), math.ceil(options.monitor_rows * count / rows.all_rows)
        sample = random_stream(options.seed, Stream.MONITOR, agent).permutation(places)[: max(2, share)]
        shards.append(Shard(agent, places, sample, scale * count))
    return shards


def _notes(flat: FlatModule, feed: Feed, options: ProblemOptions, sampled: int) -> list[str]:
    frozen = sum(each.numel() for each in flat.module.parameters() if not each.requires_grad)
    model = f"the model, a {flat.vector.dtype} {type(flat.module).__name__}, {feed.note}, in batches of "
    model += f"{options.batch_size:,}"
    notes = [model + f"; {frozen:,} more parameters are frozen" * bool(frozen)]
    if sampled:
        notes.append(f"f and its gradient are measured on {sampled:,} of the rows (--monitor-rows)")
    if flat.norms:
        notes.append("batch normalization's running statistics are not sent, but computed anew at x̄ for each test")
    return notes
