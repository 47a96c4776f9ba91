"""From a table's columns to features and labels."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.cells import TRUTH, folded, is_missing, is_number, plain_number
from lugt_mpi.base.errors import InputError, from_data_extra
from lugt_mpi.base.tables import Table
from lugt_mpi.base.units import counted, listed
from lugt_mpi.data.readers.layout import decimal_mark, find_layout
from lugt_mpi.data.rows import Rows
from lugt_mpi.data.words import WordColumn, word_column

if TYPE_CHECKING:
    from pandas import DataFrame, Series

SAVED_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?", re.IGNORECASE)  # what pandas calls a column with no name
# To drop such a cell or fill in a mean would lose a number that is there.
DRESSED_NUMBER = re.compile(r"\([\d.,]+\)|[\d.,]+-|[-+]?[$€£¥] ?-?[\d.,]+|[-+]?\d[\d.,]*( \d{3}[\d.,]*)* ?[%$€£¥]?")
OPEN_CLASS = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?\+|\d+[-–]\d+")  # such as 4+


class TableOptions(NamedTuple):
    label_column: str | None = None
    ignore_columns: str | None = None
    one_hot: str | None = None
    header: str = "auto"
    decimal: str = "auto"
    missing: str = "error"
    classifies: bool = False


class Heading(NamedTuple):
    """A table's columns, as options and messages name them."""

    path: str
    names: Sequence[str]  # empty if there is no header
    width: int

    def describe(self, column: int) -> str:
        return f"column {column + 1}" + (f" ({self.names[column]})" if self.names and self.names[column] else "")

    def find(self, wanted: str) -> int:
        if self.names.count(wanted) == 1:
            return self.names.index(wanted)
        if wanted.isdecimal() and 1 <= int(wanted) <= self.width:
            return int(wanted) - 1
        alike = [folded(name).lower().lstrip("# ") for name in self.names]
        if alike.count(key := folded(wanted).lower().lstrip("# ")) == 1:
            return alike.index(key)
        by_name = f" or one of {listed(self.names, 20)}" if self.names else ""
        raise InputError(f"{self.path} has no single column {wanted!r}: give a number from 1 to {self.width}{by_name}")

    def find_all(self, wanted: str | None) -> set[int]:
        return {self.find(each.strip()) for each in (wanted or "").split(",") if each.strip()}


class Cells(NamedTuple):
    """One column."""

    numbers: Array  # NaN where a cell is none
    texts: list[str]  # the distinct cells, unless pandas read them all as numbers
    codes: Array  # which of them each row has

    @classmethod
    def of(cls, column: Series, decimal: str) -> Cells:
        if column.dtype.kind in "iuf":
            return cls(column.to_numpy(float, na_value=np.nan), [""], np.zeros(len(column), np.int8))
        pandas = from_data_extra("pandas", "reading tables")
        codes, distinct = column.astype(str).where(column.notna(), "").factorize()
        texts = [text.strip() for text in distinct.tolist()]
        numbers = pandas.to_numeric([plain_number(text, decimal) for text in texts], errors="coerce")
        return cls(np.asarray(numbers, float)[codes], texts, codes)

    def words(self) -> Counter[str]:
        """The cells that are neither numbers nor missing, counted."""
        counts = np.bincount(self.codes[np.isnan(self.numbers)], minlength=len(self.texts))
        found: Counter[str] = Counter()
        for code in np.flatnonzero(counts):
            if not is_missing(self.texts[code]):
                found[self.texts[code]] += int(counts[code])
        return found

    def holds_words(self) -> bool:
        """No numbers, or fewer than words. One word alone among numbers may well stand for a gap."""
        words = self.words() if any(self.texts) else Counter()
        return bool(words) and np.isfinite(self.numbers).sum() < (words.total() if len(words) > 1 else 1)

    def has_text(self) -> Array:
        """A dash is no gap where it is the opposite of +."""
        is_sign = "+" in self.texts
        return np.array([not is_missing(text) or (is_sign and text == "-") for text in self.texts])[self.codes]


def table_rows(table: Table, options: TableOptions) -> Rows:
    layout = find_layout(table, options.header)
    heading = Heading(table.path, layout.names, layout.width)
    ignored = heading.find_all(options.ignore_columns)
    table.require_computed(ignored)
    used = sorted(set(range(layout.width)) - ignored)
    decimal = {"point": ".", "comma": ","}.get(options.decimal) or decimal_mark(layout, used)
    frame = layout.table.frame(layout.first_line, layout.width, decimal, heading.find_all(options.one_hot))
    rows = _rows(frame, heading, decimal, options)
    title = [f"left out {counted(layout.title_lines, 'line')} above the table"] * bool(layout.title_lines)
    return rows._replace(remarks=(*table.remarks, *title, *rows.remarks))


def frame_rows(frame: DataFrame, path: str, options: TableOptions) -> Rows:
    """For formats whose columns have types. Columns that are only numbered have no header."""
    width = frame.shape[1]
    heading = Heading(path, [] if list(frame.columns) == list(range(width)) else [*map(str, frame.columns)], width)
    frame = frame.set_axis(range(width), axis=1).set_axis(range(1, len(frame) + 1))
    for column in heading.find_all(options.one_hot):
        frame[column] = frame[column].astype(object)
    return _rows(frame, heading, "," if options.decimal == "comma" else ".", options)


def _rows(frame: DataFrame, heading: Heading, decimal: str, options: TableOptions) -> Rows:
    if frame.empty:
        raise InputError(f"{heading.path} has no rows")
    label, features, remarks = _choose_columns(frame, heading, options)
    forced, chosen = heading.find_all(options.one_hot), [*features, label]
    columns = [Cells.of(frame[column], decimal) for column in chosen]
    values = np.column_stack([cells.numbers for cells in columns])

    word_columns: list[WordColumn] = []
    for place, (column, cells) in enumerate(zip(features, columns, strict=False)):
        if column in forced or cells.holds_words():
            words, codes = word_column(place, column, heading.describe(column), cells.texts, column in forced)
            word_columns.append(words)
            values[:, place] = codes[cells.codes]
    bad = ~np.isfinite(values)
    labels = _word_labels(columns[-1], options.classifies, label in forced)
    if labels is not None:
        bad[:, -1] = ~columns[-1].has_text()

    worded = [words.place for words in word_columns]
    if bad.any():
        _require_usable(frame, heading, chosen, columns, bad, options)
    kept = ~bad.any(axis=1) if options.missing == "drop" else ~bad[:, -1]
    if not kept.any():
        raise InputError(f"{heading.path}: every row has a missing cell. Use --missing mean or --ignore-columns")
    table, bad = values[kept, :-1], bad[kept, :-1]
    if bad.any() or not kept.all():
        remarks.append(f"{(~kept).sum()} rows dropped, {bad.sum()} cells filled")
    bad[:, worded] = False  # their mean is known only once all the words are
    if bad.any():
        table = np.where(bad, np.where(bad, 0, table).sum(axis=0) / np.maximum(1, (~bad).sum(axis=0)), table)
    return Rows(
        table,
        values[kept, -1] if labels is None else labels[kept],
        heading.path,
        tuple(heading.names[column] for column in features) if heading.names else (),
        label=heading.describe(label),
        word_columns=tuple(word_columns),
        remarks=tuple(remarks),
    )


def _choose_columns(frame: DataFrame, heading: Heading, options: TableOptions) -> tuple[int, list[int], list[str]]:
    """The label, the features, and remarks on the rest."""
    label = heading.find(options.label_column) if options.label_column else None
    ignored = heading.find_all(options.ignore_columns)
    remarks = [f"left out {listed(map(heading.describe, sorted(ignored)))}, as asked"] * bool(ignored)
    used: list[int] = []
    for column in sorted(set(range(heading.width)) - ignored - {label}):
        name, cells = heading.names[column] if heading.names else "", frame[column]
        is_unnamed = not name or SAVED_INDEX.fullmatch(name)
        could_be_index = heading.names and is_unnamed and (name or not used)
        if is_unnamed and cells.isna().all():
            remarks.append(f"left out column {column + 1}, which is empty")
        elif could_be_index and _is_index(cells):
            remarks.append(f"left out {heading.describe(column)}, a saved row index")
        elif could_be_index and column == 0:
            raise InputError(
                f"{heading.path}: column 1 has no name, like a saved row index. Name it, or use "
                f"--ignore-columns {_with(options.ignore_columns, [0])}"
            )
        else:
            used.append(column)
    if label is None and used:
        label = used.pop()
    if label is None or not used:
        raise InputError(f"{heading.path} has no feature left beside the label")
    return label, used, remarks


def _is_index(cells: Series) -> bool:
    return bool(cells.is_unique and (cells.dtype.kind != "f" or (cells % 1 == 0).all()))


def _with(given: str | None, columns: Sequence[int]) -> str:
    return ",".join([*filter(None, [given]), *(str(column + 1) for column in columns)])


def _word_labels(cells: Cells, classifies: bool, forced: bool) -> Array | None:
    """The labels as words, unless they are numbers."""
    if not any(cells.texts):
        return None
    present = {text.lower() for text in cells.texts if not is_missing(text)}
    if present <= TRUTH.keys():
        return np.array([text.capitalize() for text in cells.texts])[cells.codes] if classifies else None
    mostly_words = 2 * np.isfinite(cells.numbers).sum() <= cells.has_text().sum()
    has_open_class = classifies and any(map(OPEN_CLASS.fullmatch, cells.words()))
    return np.array(cells.texts)[cells.codes] if forced or mostly_words or has_open_class else None


def _require_usable(
    frame: DataFrame, heading: Heading, chosen: list[int], columns: list[Cells], bad: Array, options: TableOptions
) -> None:
    """Refuse the cells that are not numbers, unless --missing says what to do and is the right cure."""

    def where(row: int, place: int) -> str:
        return f"{heading.path}, row {frame.index[row]}, {heading.describe(chosen[place])}"

    for place in np.flatnonzero(bad.any(axis=0)).tolist():
        cells = columns[place]
        for code in np.unique(cells.codes[bad[:, place]]):
            if is_number(text := cells.texts[code]) or DRESSED_NUMBER.fullmatch(text):
                raise InputError(
                    f"{where(int(np.argmax(cells.codes == code)), place)}: {text!r} is not written as a plain number. "
                    "Save the numbers with one decimal mark, a leading minus, and no units or thousands separators"
                )
    if bad[:, -1].all():
        raise InputError(
            f"{heading.path} has no values in {heading.describe(chosen[-1])}, the label. Fill it in, or name the "
            f"label with --label-column and use --ignore-columns {_with(options.ignore_columns, chosen[-1:])}"
        )
    if empty := [chosen[place] for place in np.flatnonzero(bad.all(axis=0))]:
        raise InputError(
            f"{heading.path} has no values in {listed(map(heading.describe, empty))}: "
            f"use --ignore-columns {_with(options.ignore_columns, empty)}"
        )
    if options.missing != "error":
        return
    row, place = np.argwhere(bad)[0]
    cell = frame.iloc[row, chosen[place]]
    is_empty = frame[chosen[place]].isna().iloc[row]
    is_label = place == len(chosen) - 1
    cure = "--missing drop to leave out their rows"
    if not is_label:
        cure += ", or --missing mean to fill in their column's mean"
    if columns[place].words() and (options.classifies or not is_label):
        one_hot, ignored = (_with(given, [chosen[place]]) for given in (options.one_hot, options.ignore_columns))
        other = f"--one-hot {one_hot} if this column holds categories, or --ignore-columns {ignored} if ids"
        cure = f"{other}. If such cells are gaps, use {cure}"
    raise InputError(
        f"{where(row, place)}: {'the cell is empty' if is_empty else f'{str(cell)!r} is not a number'} "
        f"({counted(int(bad.sum()), 'such cell')} in all). Use {cure}"
    )
