"""The one table reader, for data, edge lists and matrices: from text or a spreadsheet to rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import ZipFile

from lugt_mpi.base.cells import is_comment, is_number
from lugt_mpi.base.contents import DAMAGED, not_read, read_bytes, require_room_for, suffix_of, text_of
from lugt_mpi.base.errors import InputError, from_data_extra
from lugt_mpi.base.files import reading

if TYPE_CHECKING:
    from _csv import Reader

    from pandas import DataFrame

HEAD_LINES = 200  # the separator, a title and the header are looked for here
SEPARATORS = "\t;|,"  # of two that fit equally well the earlier wins, since a comma may also mark decimals
BLANKS = " "  # as a separator, any run of spaces and tabs
WORKBOOKS, PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
NO_VALUE = re.compile(rb"</f>(<v ?/>|<v></v>)?</c>")  # after a formula, as programs that do not compute write it
NOT_TABLES = {
    r"\s*(\{\s*\"|\[\s*[\[{])": "JSON",
    r"\s*<(\?xml|!doctype|html|table)": "HTML or XML",
    r"(\s*%.*\n)*\s*@relation\b": "ARFF",
    r"\s*(strict )?(di)?graph\b[^\n]*\{\s*\n": "Graphviz DOT",
}


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]


class Table(NamedTuple):
    path: str
    text: str
    separator: str
    remarks: tuple[str, ...] = ()
    has_header: bool = False  # for certain, and no title or comments
    uncomputed: tuple[tuple[int, str], ...] = ()  # the column and address of formulas that were saved with no value

    @classmethod
    def of(cls, text: str, path: str) -> Table:
        for start, kind in NOT_TABLES.items():
            if re.match(start, text[:10_000], re.IGNORECASE):
                raise not_read(path, kind)
        if "```" in text[:100]:  # pasted with its Markdown fence
            text = re.sub(r"(?m)^```.*", "", text)
        lines = (line for _, line in lines_of(text) if not is_comment(line))
        return cls(path, text, separator_of(islice(lines, HEAD_LINES)))

    def require_computed(self, ignored: Container[int] = ()) -> None:
        for column, address in self.uncomputed:
            if column not in ignored:
                raise InputError(
                    f"{self.path}, cell {address}: the formula was saved without its value. Open the workbook in "
                    "Excel or LibreOffice and save it again, or write numbers in place of the formulas"
                )

    def rows(self) -> Iterator[Row]:
        """Those that are not empty. A quoted cell may span lines."""
        lines = (match[0] for match in re.finditer(r".*\n|.+", self.text))
        reader, line = _reader(lines, self.separator), 1
        with reading(self.path, "a table", csv.Error):
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield Row(line, cells)
                line = reader.line_num + 1

    def frame(self, first_line: int, width: int, decimal: str, as_text: Iterable[int] = ()) -> DataFrame:
        """The rows from `first_line` on, parsed by pandas and indexed by their number in the file."""
        pandas = from_data_extra("pandas", "reading tables")
        above = "\n" * (first_line - 1)  # so that pandas' messages give the file's own line numbers
        body = self.text.split("\n", first_line - 1)[-1]
        with reading(self.path, "a table"):
            frame = pandas.read_csv(
                io.BytesIO((above + body).encode()),
                sep=r"\s+" if self.separator == BLANKS else self.separator,
                decimal=decimal,
                skiprows=len(above),
                header=None,
                names=range(width),
                dtype=dict.fromkeys(as_text, str),
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
            )
        frame.index += first_line
        return frame.dropna(how="all")


def read_table(path: str) -> Table:
    if suffix_of(path) in WORKBOOKS:
        return _read_workbook(path)
    if suffix_of(path) in PARQUET:
        return Table(path, read_parquet(path).to_csv(index=False, lineterminator="\n"), ",", has_header=True)
    return Table.of(text_of(read_bytes(path), path), path)


def read_parquet(path: str) -> DataFrame:
    parquet = from_data_extra("pyarrow.parquet", "reading Parquet")
    from_data_extra("pandas", "reading Parquet")
    with reading(path, "Parquet", NotImplementedError, KeyError, TypeError):
        file = parquet.ParquetFile(io.BytesIO(read_bytes(path)))
        require_room_for(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
        frame = file.read().to_pandas()
    return frame.reset_index(drop=not any(frame.index.names))  # an index with a name is a column, as in CSV


def _read_workbook(path: str) -> Table:
    pandas = from_data_extra("pandas", "reading workbooks")
    from_data_extra("openpyxl", "reading workbooks")
    content = read_bytes(path)
    with reading(path, "an Excel workbook", *DAMAGED, KeyError, ParseError):
        require_room_for(path, sum(part.file_size for part in ZipFile(io.BytesIO(content)).infolist()), len(content))
        sheets = pandas.read_excel(io.BytesIO(content), None, header=None, dtype=object, na_filter=False)
    names = [name for name, sheet in sheets.items() if not sheet.empty]
    if not names:
        raise InputError(f"{path} is empty")
    remark = f"read the sheet {names[0]}, and left out {', '.join(names[1:])}"
    text = sheets[names[0]].to_csv(index=False, header=False, lineterminator="\n")
    return Table(path, text, ",", (remark,) if names[1:] else (), uncomputed=_uncomputed(content, names[0]))


def _uncomputed(content: bytes, sheet: str) -> tuple[tuple[int, str], ...]:
    """The first formula with no value in each column. pandas reads these as empty cells."""
    archive = ZipFile(io.BytesIO(content))
    if not any(NO_VALUE.search(archive.read(name)) for name in archive.namelist() if "worksheets/" in name):
        return ()  # which saves reading the sheet twice more
    load = from_data_extra("openpyxl", "reading workbooks").load_workbook
    formulas, values = (load(io.BytesIO(content), data_only=only)[sheet] for only in (False, True))
    found: dict[int, str] = {}
    for cell in chain.from_iterable(formulas.iter_rows()):
        saved = values.cell(cell.row, cell.column)
        if cell.data_type == "f" and saved.value is None and saved.data_type == "n":  # else its value is empty text
            found.setdefault(cell.column - 1, cell.coordinate)
    return tuple(found.items())


def lines_of(text: str) -> Iterator[tuple[int, str]]:
    """Those that are not blank, each with its number. The text is not split ahead of need."""
    lines = enumerate((match[1] for match in re.finditer(r"(.*)\n?", text)), start=1)
    return ((number, line) for number, line in lines if line.strip())


def cells_of(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(_reader([line], separator), [])]


def _reader(lines: Iterable[str], separator: str) -> Reader:
    if separator == BLANKS:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def separator_of(lines: Iterable[str]) -> str:
    """The one that splits the most lines alike, or blanks if none splits most of them."""
    sample = [re.sub(r'"[^"]*"|\{.*\}|\([^()]*\)', "_", line) for line in lines]  # each of these is one cell
    sample = [re.sub(r"([,;])\t", r"\1", line) for line in sample]
    body = sample[len(sample) // 2 :]  # past any title

    def fit(mark: str) -> tuple[int, int]:
        if 2 * sum(mark in line.strip() for line in body) < len(body) or _splits_numbers_badly(body, mark):
            return 0, 0
        counts = Counter(line.count(mark) for line in sample if mark in line)
        return counts.total(), max(counts.values(), default=0)

    fits = {mark: found for mark in SEPARATORS if any(found := fit(mark))}
    for mark in fits:
        cells = (cell.strip() for line in body for cell in line.split(mark))
        if mark != "," and "," in fits and all(is_number(cell) for cell in cells if "," in cell):
            return mark  # the commas are all inside numbers
    return max(fits, key=fits.__getitem__, default=BLANKS)


def _splits_numbers_badly(lines: list[str], mark: str) -> bool:
    """As the comma does in `1,5 2,5`, and the tab where some numbers have only spaces between them."""
    numeric = (line for line in lines if re.fullmatch(r"[-+.,\deE \t]*", line))
    return mark in ",\t" and 2 * sum(bool(re.search(r"\d +[-+.\d]", line)) for line in numeric) >= len(lines)
