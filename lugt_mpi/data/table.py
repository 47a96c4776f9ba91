"""CSV and TSV tables. CleverCSV finds the dialect and pandas parses; this decides what the cells mean."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from lugt_mpi.base.arrays import Array
from lugt_mpi.base.errors import InputError, from_data_extra
from lugt_mpi.data.rows import Rows

MISSING = {"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "inf", "-inf"}
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
HEAD_LINES = 60  # the title, the header and the dialect are looked for here


class TableOptions(NamedTuple):
    label_column: str | None = None
    ignore_columns: str | None = None
    header: str = "auto"
    decimal: str = "auto"
    missing: str = "error"


def parse_table(text: str, path: str, options: TableOptions) -> Rows:
    pandas = from_data_extra("pandas", "reading tables")
    lines = text.split("\n")
    delimiter = _delimiter(lines)
    if delimiter == " ":
        lines = [line.strip() for line in lines]
    first, names, width = _find_top(lines, delimiter, path, options.header)

    body = "\n".join(lines[first:])
    decimal = _decimal_mark(body, delimiter, path, options.decimal)
    frame = pandas.read_csv(
        io.StringIO("\n" * first + body),  # so that pandas' messages give the file's own line numbers
        sep=delimiter,
        decimal=decimal,
        skiprows=first,
        header=None,
        names=range(width),
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    ).dropna(how="all")
    if frame.empty:
        raise InputError(f"{path} has no rows below its header")
    while width > 2 and frame[width - 1].isna().all() and names and not names[width - 1]:
        width -= 1  # each line ends in a delimiter
    label, features = _choose_columns(names[:width], width, path, options)

    values = np.column_stack([_numbers(pandas, frame[column], decimal) for column in [*features, label]])
    words = frame[label].astype(object).fillna("").astype(str).str.strip()
    has_word = ~words.str.lower().isin(MISSING - {"-"} if (words == "+").any() else MISSING).to_numpy()
    by_word = 2 * np.isfinite(values[:, -1]).sum() <= has_word.sum()
    bad = ~np.isfinite(values)
    if by_word:
        bad[:, -1] = ~has_word

    def name_of(place: int) -> str:
        column = [*features, label][place]
        return f"column {column + 1}" + (f" ({names[column]})" if names else "")

    for place in np.flatnonzero(bad.all(axis=0))[-1:]:
        raise InputError(
            f"{path}: {name_of(place)} holds no numbers, starting at row {frame.index[0] + first + 1}. Leave it "
            f"out with --ignore-columns {[*features, label][place] + 1}, or name it with --label-column"
        )
    if bad.any() and options.missing == "error":
        row, place = np.argwhere(bad)[0]
        cell = frame.iloc[row, [*features, label][place]]
        raise InputError(
            f"{path}, row {frame.index[row] + first + 1}, {name_of(place)}: "
            f"{'the cell is empty' if pandas.isna(cell) else f'{str(cell)!r} is not a number'} "
            f"({bad.sum()} such cells in all). Use --missing drop to leave out their rows, "
            "or --missing mean to fill in their column's mean"
        )
    kept = ~bad.any(axis=1) if options.missing == "drop" else ~bad[:, -1]
    if not kept.any():
        raise InputError(f"{path}: every row has a missing cell. Use --missing mean or --ignore-columns")
    table, bad = values[kept, :-1], bad[kept, :-1]
    if bad.any():
        table = np.where(bad, np.where(bad, 0, table).sum(axis=0) / np.maximum(1, (~bad).sum(axis=0)), table)
    targets = words.to_numpy(str)[kept] if by_word else values[kept, -1]
    notes = f"{(~kept).sum()} rows dropped, {bad.sum()} cells filled" if bad.any() or not kept.all() else ""
    return Rows(table, targets, path, tuple(names[column] for column in features) if names else (), note=notes)


def _delimiter(lines: list[str]) -> str:
    sample = list(islice((line.strip(" ") for line in lines if line.strip() and line[0] != "#"), HEAD_LINES))
    # The end of the sample is past any title.
    text = re.sub(" +", " ", "\n".join(sample[len(sample) // 2 :][-10:]))
    sniff = from_data_extra("clevercsv", "reading tables").Sniffer().sniff
    dialect = sniff(text + "\n", delimiters=[mark for mark in ",;\t|" if mark in text] or " ")
    return str(dialect.delimiter) if dialect and dialect.delimiter else ","


def _find_top(lines: list[str], delimiter: str, path: str, header: str) -> tuple[int, list[str], int]:
    """The line where the numbers start, the header if there is one, and the number of columns."""
    head = []
    for number, line in islice(((n, line) for n, line in enumerate(lines) if line.strip()), HEAD_LINES):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        if any(cells):
            head.append((number, cells))
    width = Counter(len(cells) for _, cells in reversed(head)).most_common(1)[0][0] if head else 0
    while head and _is_title(*head[0], width, head[1:]):
        del head[0]
    if width < 2 or not head:
        raise InputError(f"{path} needs at least two columns: the features, then the label")

    (number, top), below = head[0], [cells for _, cells in head[1:]]
    if len(top) == width - 1 and not any(cells[-1] for cells in below):
        top = [*top, ""]  # the rows end in a delimiter, but the header does not
    if len(top) != width:
        raise InputError(
            f"{path}, row {number + 1}: {len(top)} cells, but the rows below have {width}. Give a header a name "
            "for each column, row numbers included, and put an empty line below a title"
        )
    for row, cells in head:
        if len(cells) > width:
            raise InputError(f"{path}, row {row + 1}: {len(cells)} cells, but most rows have {width}")
    if header == "auto":
        # Only columns that hold numbers further down can tell a header from a row.
        telling = [
            cell
            for column, cell in enumerate(top)
            if not below or any(NUMBER.fullmatch(row[column]) for row in below if len(row) > column)
        ]
        has_words = any(not NUMBER.fullmatch(cell) and cell.lower() not in MISSING for cell in telling)
        has_numbers = any(NUMBER.fullmatch(cell) for cell in telling)
        counts_up = len(telling) > 2 and telling == [str(column) for column in range(len(telling))]
        # Numbers as the features' names, above labels that are words: the label's name is like none of them.
        labels = {cells[-1] for cells in below}
        unlike = 2 * len(labels) <= len(below) and not NUMBER.fullmatch(top[-1]) and top[-1].lower() not in MISSING
        names_the_label = unlike and has_numbers and sum(top[-1] in line for line in lines) == 1
        if has_words == has_numbers or counts_up or names_the_label:
            raise InputError(
                f"{path}, row {number + 1} could be a header or data ({', '.join(top[:8])}): "
                "say which with --header yes or --header no"
            )
        header = "yes" if has_words else "no"
    return (number + 1, top, width) if header == "yes" else (number, [], width)


def _is_title(number: int, cells: list[str], width: int, below: list[tuple[int, list[str]]]) -> bool:
    """A line of words above the table, which a spreadsheet may have padded with empty cells."""
    if not below or NUMBER.fullmatch(cells[0]):
        return False
    following = below[0][1]
    above_a_header = not any(NUMBER.fullmatch(cell) or cell.lower() in MISSING - {""} for cell in following)
    filled = [cell for cell in cells if cell]
    if sum(bool(NUMBER.fullmatch(cell)) for cell in filled) * 2 >= max(width, len(filled)) and not above_a_header:
        return False
    set_apart = len(cells) != width and below[0][0] > number + 1
    return set_apart or (len(filled) == 1 and bool(cells[0])) or above_a_header


def _choose_columns(names: list[str], width: int, path: str, options: TableOptions) -> tuple[int, list[int]]:
    def find(wanted: str) -> int:
        if names.count(wanted) == 1:
            return names.index(wanted)
        if wanted.isdecimal() and 1 <= int(wanted) <= width:
            return int(wanted) - 1
        by_name = f" or one of {', '.join(names[:20])}" if names else ""
        raise InputError(f"{path} has no single column {wanted!r}: give a number from 1 to {width}{by_name}")

    ignored = {find(each.strip()) for each in (options.ignore_columns or "").split(",") if each.strip()}
    used = [column for column in range(width) if column not in ignored]
    if names and not names[0] and 0 in used and options.label_column != "1":
        raise InputError(f"{path}: column 1 has no name, like a saved row index. Name it, or use --ignore-columns 1")
    label = find(options.label_column) if options.label_column else max(used, default=0)
    features = [column for column in used if column != label]
    if not features:
        raise InputError(f"{path} has no feature left beside the label")
    return label, features


def _decimal_mark(body: str, delimiter: str, path: str, chosen: str) -> str:
    if chosen != "auto":
        return "," if chosen == "comma" else "."
    if ('"' if delimiter == "," else ",") not in body:
        return "."
    with_comma = re.findall(r'"[-+]?(\d+,\d+)(?:[eE][-+]?\d+)?"' if delimiter == "," else r"\d+,\d+", body)
    if not with_comma:
        return "."
    if re.search(r"\d\.\d", body) or all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", each) for each in with_comma):
        raise InputError(
            f"{path}: the comma in {with_comma[0]} could mark decimals or thousands. Save the numbers without "
            "thousands separators, or give --decimal comma"
        )
    return ","


def _numbers(pandas: Any, column: Any, decimal: str) -> Array:
    """A column as numbers, with NaN for whatever is not one."""
    if column.dtype.kind not in "iuf":
        text = column.astype(str).str.strip().str.replace("−", "-")
        text = text.str.replace(".", "?").str.replace(",", ".") if decimal == "," else text
        column = pandas.to_numeric(text, errors="coerce")
    return np.asarray(column, dtype=float)
