"""Make all agents agree on the features and the classes, whatever each happens to hold."""

from collections import Counter
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from lugt_mpi.base.arrays import Array, is_sparse
from lugt_mpi.base.cells import folded
from lugt_mpi.base.errors import InputError
from lugt_mpi.data.classes import Classes, Labels, agree_on_classes, survey_labels
from lugt_mpi.data.options import ProblemOptions
from lugt_mpi.data.rows import Rows
from lugt_mpi.data.words import Encoding, WordColumn, count_words, describe_encoding, encodings


class Shape(NamedTuple):
    """What all tables must have in common."""

    width: int
    names: tuple[str, ...]
    word_places: tuple[int, ...]

    @classmethod
    def of(cls, rows: Rows) -> Shape:
        names = tuple(folded(name).lower() for name in rows.names)
        return cls(rows.width, names, tuple(column.place for column in rows.word_columns))


class Survey(NamedTuple):
    """What one rank tells the others about its rows."""

    shapes: dict[Shape, str]  # a file that has each
    widest_indexed: int
    uses_index_0: bool
    sparse: bool
    word_columns: list[WordColumn]
    word_counts: dict[int, Counter[str]]  # by place
    labels: Labels


class Columns(NamedTuple):
    width: int  # after one-hot encoding
    first_index: int  # of LIBSVM files
    sparse: bool
    encodings: list[Encoding]
    classes: Classes
    remarks: tuple[str, ...]

    def align(self, rows: Rows) -> Rows:
        features = rows.features
        if rows.word_columns:
            pieces = np.hsplit(features, rows.width)
            for column, encoding in zip(rows.word_columns, self.encodings, strict=True):
                pieces[column.place] = encoding.expand(column, features[:, column.place])
            features = np.hstack(pieces)
        if rows.indexed or self.sparse:
            features, shift = sparse.csr_array(features), self.first_index if rows.indexed else 0
            parts = features.data, features.indices - shift, features.indptr
            features = sparse.csr_array(parts, shape=(rows.size, self.width))
        return rows._replace(features=features, targets=self.classes.spell(rows.targets), word_columns=())

    def encode(self, targets: Array, problem: str) -> Array:
        """A column of numbers or of ±1, or a column of 0 and 1 for each class."""
        if problem == "least-squares":
            return targets.astype(float)[:, None]
        if problem == "logistic":
            return np.where(targets == self.classes.names[1], 1.0, -1.0)[:, None]
        one_hot: Array = (targets[:, None] == np.array(self.classes.names)).astype(float)
        return one_hot


def survey(train: list[Rows], test: list[Rows], problem: str) -> Survey:
    parts = train + test
    indexed = [part for part in parts if part.indexed]
    word_columns: dict[tuple[int, str], WordColumn] = {}
    word_counts: dict[int, Counter[str]] = {}
    for part in parts:
        for column in part.word_columns:
            word_columns.setdefault((column.place, column.fault), column)
            word_counts.setdefault(column.place, Counter()).update(count_words(column, part.features[:, column.place]))
    return Survey(
        {Shape.of(part): part.source for part in reversed(parts) if not part.indexed},
        max((part.width for part in indexed), default=0),
        any((part.features.indices == 0).any() for part in indexed),
        any(is_sparse(part.features) for part in parts),
        list(word_columns.values()),
        word_counts,
        survey_labels(train, test, problem),
    )


def agree(surveys: list[Survey], options: ProblemOptions) -> Columns:
    shapes = {shape: source for each in reversed(surveys) for shape, source in each.shapes.items()}
    first_index = 0 if any(each.uses_index_0 for each in surveys) else 1
    widest = max(each.widest_indexed for each in surveys) - first_index
    widths = {shape.width: source for shape, source in shapes.items()}
    if len(widths) > 1 or widest > max(widths, default=widest):
        found = [f"{source} has {width}" for width, source in widths.items()]
        found += [f"a LIBSVM file has {widest}"] * (widest > 0)
        raise InputError(f"the number of features differs: {', '.join(found[:3])}. Give all files the same columns")
    headers = list({shape.names: source for shape, source in shapes.items() if shape.names}.values())
    if len(headers) > 1:
        raise InputError(f"{headers[0]} and {headers[1]} name their columns differently: give them the same header")
    if not (width := max(widths, default=widest)) > 0:
        raise InputError("the data has no features")

    columns = _word_columns(surveys, shapes)
    counts = [sum((each.word_counts[column.place] for each in surveys), Counter[str]()) for column in columns]
    found_encodings = encodings(columns, counts, next(iter(shapes.values()), ""), options.ignore_columns)
    width += sum(len(encoding.words) - 1 for encoding in found_encodings)
    classes = agree_on_classes([each.labels for each in surveys], str(options.problem), options.test_data is not None)
    remarks = (*classes.remarks, *map(describe_encoding, columns, found_encodings, strict=True))
    return Columns(width, first_index, any(each.sparse for each in surveys), found_encodings, classes, remarks)


def _word_columns(surveys: list[Survey], shapes: dict[Shape, str]) -> list[WordColumn]:
    """One for each place, and the faulty one if a file has that. All files must have words in the same places."""
    every = (column for each in reversed(surveys) for column in each.word_columns)
    columns = {column.place: column for column in sorted(every, key=lambda column: (column.place, column.fault))}
    lacking = [(source, shape.word_places) for shape, source in shapes.items()]
    lacking += [("a LIBSVM file", ())] * any(each.widest_indexed for each in surveys)
    for source, places in lacking:
        for place in sorted(columns.keys() - set(places)):
            raise InputError(
                f"{columns[place].name} holds numbers in {source}, but words such as {columns[place].words[0]!r} in "
                f"another file. Correct them, or give --one-hot {columns[place].column + 1} if it holds categories"
            )
    return list(columns.values())
