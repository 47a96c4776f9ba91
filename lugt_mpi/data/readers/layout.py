"""How a table of data is laid out: where its rows begin, what its columns are called, and how it marks decimals."""

import re
from collections import Counter
from itertools import islice, pairwise
from typing import NamedTuple

from lugt_mpi.base.cells import NUMBER_WITH, TRUTH, is_missing, is_number, plain_number
from lugt_mpi.base.contents import suffix_of
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.tables import BLANKS, HEAD_LINES, WORKBOOKS, Row, Table, cells_of, lines_of
from lugt_mpi.base.units import listed

COMMENT = re.compile(r"^[ \t]*[#%].*", re.MULTILINE)
QUOTED_OR_COMMENT = re.compile(rf'"[^"]*"|({COMMENT.pattern})', re.MULTILINE)
TOTAL = re.compile(r"((grand )?totals?|sum|average|mean|all(?=:?$)):?( |$)", re.IGNORECASE)
MOST_FRAMES = 3  # a row with more zeros is far more likely a sample of counts
MARKED_LINES = 1000  # with a point or comma in a number, are enough to tell which marks decimals


class Layout(NamedTuple):
    table: Table  # without its comments
    first_line: int
    width: int
    names: list[str]  # empty if there is no header
    title_lines: int


def find_layout(table: Table, header: str) -> Layout:
    uncommented = list(islice((row for row in table.rows() if not COMMENT.match(row.cells[0])), HEAD_LINES))
    widths = Counter(len(row.cells) for row in reversed(uncommented))
    width = max(widths, key=widths.__getitem__, default=0)
    if width < 2:
        raise InputError(f"{table.path} needs at least two columns: the features, then the label")
    table, comment_names = _without_comments(table, _Kinds(uncommented, width))
    head = list(islice(table.rows(), HEAD_LINES))
    kinds = _Kinds(head, width)

    start, is_header = _find_top(head, kinds)
    top, below = head[start], head[start + 1 :]
    names = _padded(top, below, width, table.path)
    for row in below:
        if any(row.cells[width:]):
            raise InputError(f"{table.path}, row {row.line}: {len(row.cells)} cells, but most rows have {width}")
    _require_no_total(table)
    if comment_names and not is_header:
        return Layout(table, top.line, width, comment_names, start)
    if header == "auto" and kinds.is_doubtful(names, below, is_header):
        raise InputError(
            f"{table.path}, row {top.line} could be a header or data ({listed(names, 8)}): "
            "say which with --header yes or --header no"
        )
    if header == "no" or (header == "auto" and not is_header):
        return Layout(table, top.line, width, [], start)
    if not below:
        raise InputError(f"{table.path} has no rows below its header")
    if start and head[start - 1].line == top.line - 1 and len(above := head[start - 1].cells) == width:
        names = max(above, names, key=lambda cells: len(set(cells) - {""}))  # the lower may be a row of units
    return Layout(table, below[0].line, width, names, start)


def _require_no_total(table: Table) -> None:
    last = cells_of(table.text.rstrip("\n \t,;|").rsplit("\n", 1)[-1], table.separator)
    at = next((at for at, cell in enumerate(last) if cell), None)
    if at is None or not (total := TOTAL.match(last[at])):
        return
    column = (row.cells[at] for row in table.rows() if at < len(row.cells))
    if sum(bool(re.match(rf"{total[1]}\b", cell)) for cell in column) == 1:  # else it is a category
        raise InputError(f"{table.path} ends in a row called {total[1]}, which is no sample: delete it")


def _without_comments(table: Table, kinds: _Kinds) -> tuple[Table, list[str]]:
    """And the header, if it is the last comment above the rows, as NumPy writes it."""
    if not (("#" in table.text or "%" in table.text) and COMMENT.search(table.text)):
        return table, []

    def is_comment(line: str) -> bool:  # rather than a row that begins with #N/A, or a header with #
        cells = cells_of(line, table.separator)
        if len(cells) != kinds.width:
            return True
        if not re.match(r"\s*[#%]+ ", line):
            return False
        if table.separator == BLANKS or not kinds.could_be_marked_sample(cells):
            return True
        if suffix_of(table.path) in WORKBOOKS:
            return False
        raise InputError(
            f"{table.path}: the line {line.strip()[:60]!r} could be a comment or a row. Put the first cell of such "
            "lines in double quotes if they are rows (in pandas, quoting=csv.QUOTE_NONNUMERIC), and else delete them"
        )

    names: list[str] = []
    for _, line in lines_of(table.text):
        if not (COMMENT.match(line) and is_comment(line)):
            break
        names = cells_of(line.lstrip("#% \t"), table.separator)
    text = QUOTED_OR_COMMENT.sub(lambda found: "" if found[1] and is_comment(found[1]) else found[0], table.text)
    return table._replace(text=text), names if len(names) == kinds.width and not all(map(is_number, names)) else []


class _Kinds:
    """What each column holds in the first rows, and so whether a row is like them."""

    def __init__(self, head: list[Row], width: int) -> None:
        self.width = width
        self.counts = [Counter(row.cells[at] for row in head if at < len(row.cells)) for at in range(width)]
        body = [row.cells for row in head[len(head) // 2 :]]
        self.numeric = [at for at in range(width) if any(_is_value(row[at]) for row in body if at < len(row))]

    def repeats(self, cells: list[str]) -> int:
        """How many of a row's words are found again in their column."""
        words = ((at, cell) for at, cell in enumerate(cells[: self.width]) if cell and at not in self.numeric)
        return sum(self.counts[at][cell] > 1 for at, cell in words)

    def is_a_sample(self, cells: list[str]) -> bool:
        """Though it has no numbers: a word of it repeats, or one word, longer than a unit, fills all its gaps."""
        gaps = [cells[at] for at in self.numeric if at < len(cells)]
        return bool(self.repeats(cells)) or (len(gaps) > 1 and len(set(gaps)) == 1 and len(gaps[0]) > 3)

    def could_be_marked_sample(self, cells: list[str]) -> bool:
        """Whether a row's leading # or % may be part of a word, rather than comment out a row or begin a note."""
        if 0 in self.numeric or self.counts[0][cells[0].lstrip("#% ")]:
            return False
        if not self.numeric:
            return bool(self.repeats(cells)) or any(map(_is_value, cells))
        like, unlike = self.tally(cells)
        return like > 0 and not unlike

    def tally(self, cells: list[str]) -> tuple[int, int]:
        """How many cells are like their column, and how many are not. If any column holds numbers, only those tell."""
        if not self.numeric:
            return self.repeats(cells), sum(map(bool, cells)) - self.repeats(cells)
        telling = [cells[at] for at in self.numeric if at < len(cells) and not is_missing(cells[at])]
        numbers = sum(map(_is_value, telling))
        return numbers, len(telling) - numbers

    def is_doubtful(self, top: list[str], below: list[Row], is_header: bool) -> bool:
        like, unlike = self.tally(top)
        if not self.numeric:
            return bool(below) and (bool(like) if is_header else like <= unlike)
        if is_header or unlike:
            return bool(like)
        # Numbers as the features' names, above labels that are words: the label's name is like none of them.
        labels = self.counts[-1]
        is_rare_word = labels[top[-1]] == 1 and self.width - 1 not in self.numeric and not is_missing(top[-1])
        if like and is_rare_word and 2 * (len(labels) - 1) <= len(below):
            return True
        return self._could_be_names(top, below)

    def _could_be_names(self, top: list[str], below: list[Row]) -> bool:
        """Whether a first row of numbers counts the columns, or is unlike them, as years and wavelengths are."""
        cells = [top[at] for at in self.numeric if is_number(top[at])]
        if _counts_again(cells):
            under_1 = (cell for row in below for name, cell in zip(top, row.cells, strict=False) if name == "1")
            if "2" in cells or ("1" in cells and below and not any(map(str.isdecimal, under_1))):
                return True
        if len(set(cells)) < max(2, len(cells)):
            return False
        if _counts_up(cells):
            from_0 = cells[0] == "0" and (len(cells) > 2 or not top[0])
            is_no_chance = len(cells) > 3 or int(cells[0]) > 999 or (cells == ["1", "2", "3"] and len(below) > 4)
            if from_0 or (is_no_chance and not any(_counts_up(row.cells) for row in below)):
                return True
        apart = 0
        for at in self.numeric:
            column = [row.cells[at] for row in below if at < len(row.cells) and is_number(row.cells[at])]
            if len(column) > 1 and is_number(top[at]):
                first, *values = map(_size, [top[at], *column])
                margin = (max(values) - min(values)) * max(3, 30 / len(values))  # few rows say little about a range
                is_outlier = margin > 0 and not min(values) - margin <= first <= max(values) + margin
                is_only_whole = len(cells) > 2 and top[at].isdecimal() and all(value % 1 for value in values)
                apart += is_outlier or (is_only_whole and (len(values) > 4 or _counts_up(cells)))
        return 2 * apart > len(cells)


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in TRUTH


def _size(cell: str) -> float:
    return float(plain_number(cell, ".") or plain_number(cell, ",") or "nan")


def _counts_up(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and all(int(b) == int(a) + 1 for a, b in pairwise(cells))


def _counts_again(cells: list[str]) -> bool:
    """As 0,1,2,0 does, the names of frames that pandas has put side by side."""
    if cells.count("0") < 2 or cells[0] != "0" or not all(map(str.isdecimal, cells)):
        return False
    return cells.count("0") <= MOST_FRAMES and all(int(b) in (0, int(a) + 1) for a, b in pairwise(cells))


def _find_top(head: list[Row], kinds: _Kinds) -> tuple[int, bool]:
    """The first row past any title, and whether it has words where the rows below have not."""
    header = None
    start = 0
    for index, (row, following) in enumerate(zip(head, [*head[1:], None], strict=True)):
        like, unlike = kinds.tally(row.cells)
        filled = [cell for cell in row.cells if cell]
        is_full = len(row.cells) == kinds.width or (len(row.cells) == kinds.width - 1 and len(filled) > 1)
        is_set_apart = following is not None and following.line > row.line + 1
        if header is not None and is_full and (kinds.is_a_sample(row.cells) or (like and not is_set_apart)):
            break
        if like > unlike and (len(row.cells) >= kinds.width or is_number(row.cells[0]) or not is_set_apart):
            break
        if unlike and (len(filled) > 1 or not row.cells[0]) and (len(row.cells) == kinds.width or not is_set_apart):
            if header is not None and not kinds.numeric and len(head[header].cells) == kinds.width:
                break  # among words alone, rare ones do not make a second header
            header = index
        elif header is None and following and (unlike or not is_full or is_set_apart) and not kinds.repeats(filled):
            start = index + 1
    return (start, False) if header is None else (header, True)


def _padded(top: Row, below: list[Row], width: int, path: str) -> list[str]:
    """The first row's cells, one for each column."""
    cells = top.cells if any(top.cells[width:]) else top.cells[:width]
    if len(cells) == width - 1 and below:
        if not any(row.cells[-1] for row in below):
            return [*cells, ""]  # the rows end in a separator, but the header does not
        if (
            below[0].cells[0] in ("0", "1")
            and _counts_up([row.cells[0] for row in below])
            and not any(map(is_number, cells))
        ):
            return ["", *cells]  # between blanks, R and pandas give their row numbers no name
    if len(cells) != width:
        raise InputError(
            f"{path}, row {top.line}: {len(cells)} cells, but the rows below have {width}. Give a header a name "
            "for each column, row numbers included, and put an empty line below a title"
        )
    return cells


def decimal_mark(layout: Layout, columns: list[int]) -> str:
    """From the first number in these columns that can be read in only one way. The other mark groups thousands."""
    table = layout.table
    # Between commas, a number can hold one only inside quotes.
    has_comma = re.compile(r'"[^",]+,\d' if table.separator == "," else r",\d").search
    if "." not in table.text and not has_comma(table.text):
        return "."
    has_point = re.compile(r"\.\d").search
    below = (line for number, line in lines_of(table.text) if number >= layout.first_line)
    lines = (line for line in below if has_point(line) or has_comma(line))
    either: dict[int, str] = {}
    for line in islice(lines, MARKED_LINES):
        cells = cells_of(line, table.separator)
        for at in columns:
            if at < len(cells) and ("." in cells[at] or "," in cells[at]):
                marks = [mark for mark, number in NUMBER_WITH.items() if number.fullmatch(cells[at])]
                if len(marks) == 1:
                    return marks[0]
                if marks:
                    either.setdefault(at, cells[at])
    for at, cell in either.items():
        if "," in cell or table.separator == ";" or _has_bare_hundreds(layout, at):
            small, large = ("comma", "point") if "," in cell else ("point", "comma")
            raise InputError(
                f"{table.path}, column {at + 1}: the {small} in {cell} could mark decimals or thousands. Give "
                f"--decimal {large} to read it as {re.sub('[.,]', '', cell)}, or --decimal {small} to read it as "
                f"{_size(cell.replace(',', '.')):g}"
            )
    return "."


def _has_bare_hundreds(layout: Layout, column: int) -> bool:
    """694 beside 1.550 suggests thousands. Without that, or semicolons, a point is taken to mark decimals."""
    rows = (row.cells for row in islice(layout.table.rows(), MARKED_LINES) if row.line >= layout.first_line)
    return any(re.fullmatch(r"-?\d{2,3}", cells[column]) for cells in rows if column < len(cells))
