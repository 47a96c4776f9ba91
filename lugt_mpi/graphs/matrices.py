"""Square matrices in files: adjacency matrices and weights."""

import io
from typing import NamedTuple

import numpy as np
lazy from scipy.io import mminfo, mmread

from lugt_mpi.base.arrays import Array, Matrix
from lugt_mpi.base.cells import is_number, plain_number
from lugt_mpi.base.contents import MARKET_BANNER, open_arrays
from lugt_mpi.base.errors import InputError
from lugt_mpi.base.files import reading
from lugt_mpi.base.tables import Row
from lugt_mpi.base.units import listed
from lugt_mpi.graphs import families

WIDEST_EDGE = 4  # columns: two nodes, a weight and a time
USUAL_NAMES = ("A", "W", "adj", "adjacency", "network")


class Square(NamedTuple):
    entries: Array
    names: list[str]  # of the rows or columns, if the table has any
    names_both: bool = False


def stored_matrix(path: str) -> Matrix:
    """The matrix of an .npy, .npz or .mat file, dense or sparse."""
    with open_arrays(path) as arrays:
        found = {name: array for name, array in arrays.items() if np.ndim(array) == 2}
    square = {name: array for name, array in found.items() if array.shape[0] == array.shape[1]} or found
    names = list(square) if len(square) == 1 else [name for name in square if name in USUAL_NAMES]
    if len(names) != 1:
        raise InputError(f"{path} must hold one matrix, but holds {listed(found) or 'none'}: save the right one alone")
    if square[names[0]].dtype.kind not in "biuf":
        raise InputError(f"{path} must hold real numbers, not {square[names[0]].dtype}")
    return square[names[0]]


def market_matrix(text: str, path: str) -> Matrix:
    text = MARKET_BANNER.sub(lambda banner: "%%MatrixMarket" + banner[1].lower(), text, count=1)
    content = "".join(line.strip() + "\n" for line in text.split("\n") if line.strip()).encode()
    with reading(path, "Matrix Market", OverflowError, RuntimeError):
        rows, columns, entries, *_ = mminfo(io.BytesIO(content))
        families.require_room(max(rows, columns, entries))
        return mmread(io.BytesIO(content), spmatrix=False)


def square_of(rows: list[Row]) -> Square | None:
    """The rows as a square of numbers, which may have names above it, beside it or both, as pandas writes them."""
    cells = [row.cells for row in rows]
    square = _square(_with_zeros(cells)) if _has_blank_entries(cells) else None
    return square or _square([list(filter(None, row)) for row in cells])


def _has_blank_entries(cells: list[list[str]]) -> bool:
    """Rather than margins, tabs that align cells, or edges of which some have no weight."""
    if len({len(row) for row in cells}) != 1:
        return False
    columns = list(zip(*cells, strict=True))
    names = cells[0] if len(cells) > len(columns) else columns[0]
    if not all(map(any, columns)) or (len(cells) != len(columns) and not all(names)):
        return False
    telling = columns if len(columns) > WIDEST_EDGE else columns[:2]
    return not all([cell for column in telling for cell in column][1:])  # the corner may be above names


def _with_zeros(cells: list[list[str]]) -> list[list[str]]:
    filled = [[cell or "0" for cell in row] for row in cells]
    corner, *top = cells[0]
    are_names = all(top) and len(set(top)) == len(top) and all(name.isdecimal() or not is_number(name) for name in top)
    if not corner and are_names and sorted(top) == sorted(row[0] for row in cells[1:]):
        filled[0] = top
    return filled


def _square(cells: list[list[str]]) -> Square | None:
    if not cells or len({len(row) for row in cells[1:]}) > 1:
        return None
    top, size, width = cells[0], len(cells), len(cells[-1])
    side = [row[0] for row in cells]
    has_corner = len(top) == width and not (is_number(top[0]) and all(map(is_number, top)))
    if size == width > 1 and (has_corner or len(top) == width - 1) and sorted(top[1 - width :]) == sorted(side[1:]):
        order = [top[1 - width :].index(name) + 1 for name in side[1:]]
        entries, names = [[row[at] for at in order] for row in cells[1:]], side[1:]
    elif len(top) != width or abs(size - width) > 1:
        return None
    elif size == width:
        entries, names = cells, []
    else:
        entries, names = (cells[1:], top) if size > width else ([row[1:] for row in cells], side)
    # An entry has no thousands, so a comma in one marks decimals.
    distinct = {cell for row in entries for cell in row}
    numbers = {cell: plain_number(cell, "," if "," in cell else ".") for cell in distinct}
    if None in numbers.values() or len(set(names)) < len(names):
        return None
    return Square(
        np.array([[numbers[cell] for cell in row] for row in entries], float), names, bool(names) and size == width
    )
