"""This rank's rows, in the columns and classes that all the agents have agreed on."""

from typing import NamedTuple

from lugt_mpi.base.arrays import Array, Matrix
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.units import counted
from lugt_mpi.data import columns, scaling
from lugt_mpi.data.options import ProblemOptions
from lugt_mpi.data.parts import STATE_COPIES, require_memory_for
from lugt_mpi.data.rows import Rows, stack
from lugt_mpi.data.sources import Holdings
from lugt_mpi.network import Group
from lugt_mpi.problems.facts import Origin

MOST_REMARKS = 10  # on single files, of which there may be one for each agent


class Prepared(NamedTuple):
    train: Rows  # one agent's after another
    counts: Array
    test: Rows | None  # this rank's part, which may be empty
    all_rows: int  # that the agents train on
    layout: columns.Columns
    origin: Origin


def prepare_rows(held: Holdings, options: ProblemOptions, group: Group) -> Prepared:
    problem = str(options.problem)
    layout = group.combine(columns.survey(held.train, held.test, problem), lambda each: columns.agree(each, options))
    classes = layout.classes.names
    encoded = sum(part.size for part in held.train + held.test) * layout.width if layout.encodings else 0
    weights = layout.width * (len(classes) if problem == "softmax" else 1) if options.model is None else 0
    require_memory_for(group, encoded + len(held.counts) * STATE_COPIES * weights)
    train = stack([layout.align(part) for part in held.train])
    totals = [train.size, sum(part.size for part in held.test), int((held.counts == 0).sum()), held.digest]
    all_rows, test_rows, empty, digest = group.combine(totals, lambda each: [*map(sum, zip(*each, strict=True))])
    if not all_rows or ((options.test_fraction or options.test_data is not None) and not test_rows):
        raise InputError(
            f"there are no rows to {'test' if all_rows else 'train'} on: check the data and --test-fraction"
        )
    standard = scaling.standardization(train.features, all_rows, group) if options.standardize else None
    origin = Origin(
        name=problem,
        rows=all_rows,
        test_rows=test_rows,
        agents_without_rows=empty,
        sparse=layout.sparse,
        classes=list(classes),
        notes=[] if options.data is None else _notes(held, layout, all_rows, test_rows, group),
        digest=f"{digest % 2**64:016x}",
    )
    if standard:
        origin.feature_shift, origin.feature_scale = standard[0].tolist(), standard[1].tolist()
    elif options.built_in:
        origin.offset = scaling.largest_offset(train.features, all_rows, group)

    def scaled(rows: Rows) -> Rows:
        features: Matrix = scaling.transform(rows.features, standard, options.intercept)
        return rows._replace(features=features, shape=() if options.intercept else rows.shape)

    test = stack([layout.align(part) for part in held.test or [held.train[0].take(slice(0))]]) if test_rows else None
    return Prepared(scaled(train), held.counts, scaled(test) if test else None, all_rows, layout, origin)


def _notes(held: Holdings, layout: columns.Columns, rows: int, test_rows: int, group: Group) -> list[str]:
    """What was read, as sentences for the summary."""

    def merge(each: list[list[str]]) -> list[str]:
        distinct = list(dict.fromkeys(remark for some in each for remark in some))
        return distinct[:MOST_REMARKS] + ["and more of the kind in other files"] * (len(distinct) > MOST_REMARKS)

    read = f"read {counted(rows + test_rows, 'row')} with {counted(layout.width, 'feature')}"
    read += f", and held out {test_rows:,}" * bool(test_rows)
    if label := group.broadcast(held.train[0].label):
        read += f"; the label is {label}"
    own = [f"{part.source}: {remark}" for part in held.train + held.test for remark in part.remarks]
    return [read, *layout.remarks, *group.combine(list(dict.fromkeys(own))[: MOST_REMARKS + 1], merge)]
