"""Which row of a sheet is the header, and which of its columns are which."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from samgep._columns import Header


@dataclass(frozen=True)
class Renamed:
    """A column that is found by one of `spellings`, and comes back as `name`."""

    name: str
    spellings: tuple[str, ...]


Rows = Sequence[Sequence[str]]
Name = str | tuple[str, ...] | Renamed  # a tuple has a column's name, and then others that it may go by
TITLE_ROWS = 50
LEADING_COLUMNS = 3
# What pandas, readr and R call a column of row names that was saved, then read and saved again.
_ROW_NAMES = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.[123]|__index_level_\d__|__null_dask_index__")
_MAYBE_ROW_NUMBERS = re.compile(r"X(\.\d)?|index")
_FEWEST_ROW_NUMBERS = 20
# No name, or the one that pandas or readr makes up.
UNNAMED = re.compile(r"|Unnamed: \d+|\.\.\.\d+")
_NUMBER = (True, False, False)


def spellings(name: Name) -> tuple[str, ...]:
    return name.spellings if isinstance(name, Renamed) else (name,) if isinstance(name, str) else name


def returned_name(name: Name) -> str:
    return name.name if isinstance(name, Renamed) else spellings(name)[0]


def filled(row: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def shape(cell: str) -> tuple[bool, bool, bool]:
    """Whether a cell has digits, letters and several words: this tells numbers and dates, codes and prose."""
    return any(map(str.isdigit, cell)), any(map(str.isalpha, cell)), len(cell.split()) > 1


def n_found(row: Sequence[str], expected: Sequence[Name]) -> int:
    cells = Header(set(row))
    return sum(bool(cells.find(*spellings(name))) for name in expected)


def find_header(rows: Rows, expected: Sequence[Name]) -> tuple[int, int]:
    """The position of the header among the first rows, and how many expected names it holds."""
    widths = [filled(row) for row in rows]
    usual = max(Counter(filter(None, widths)).most_common(1), default=(0, 0))[0]
    hits = [n_found(row, expected) for row in rows[:TITLE_ROWS]] if expected else []
    if any(hits):
        best = max(range(len(hits)), key=lambda i: (hits[i], widths[i] >= usual - 1))
        return best, hits[best]
    for position, (row, width) in enumerate(zip(rows, widths, strict=True)):
        # A full header lacks at most the name of the row names.
        if width and (width >= usual or (width == usual - 1 and (width > 1 or not row[0]))):
            while position and _is_partial_header(rows[position - 1], rows[position], rows[position + 1 :]):
                position -= 1
            return position, 0
    return 0, 0


def _is_partial_header(above: Sequence[str], row: Sequence[str], below: Rows) -> bool:
    """Whether the line `above` is a header that leaves columns unnamed, and not a title over `row`."""
    if not filled(above) or any(cell.rstrip().endswith(":") for cell in above):
        return False
    pairs = [
        (shape(cell), {shape(other[i]) for other in below if i < len(other) and other[i].strip()})
        for i, cell in enumerate(row)
        if cell.strip()
    ]
    alike = all(own in others for own, others in pairs if others)
    if alike and any(own == _NUMBER for own, _ in pairs):
        return filled(above) > 1 or len(above) >= len(row)
    names_numbers = any(own != _NUMBER and others == {_NUMBER} for own, others in pairs)
    return not names_numbers and filled(above) > 1 and len(above) >= len(row)


def row_name_columns(names: Sequence[str], top: Callable[[int], list[str]]) -> list[int]:
    """The columns that only name the rows. `top` gives a column's first cells."""
    found = [i for i, name in enumerate(names) if _ROW_NAMES.fullmatch(name) or (i == 0 and not name)]
    for i, name in enumerate(names[:LEADING_COLUMNS]):
        if _MAYBE_ROW_NUMBERS.fullmatch(name) and (cells := top(i)):
            # Row numbers survive sorting and subsetting, and never repeat.
            distinct = len({*cells}) == len(cells) >= _FEWEST_ROW_NUMBERS and all(map(str.isdigit, cells))
            found += [i] if distinct or counts_rows(cells) else []
    return found


def counts_rows(cells: Sequence[str]) -> bool:
    return any(list(cells) == [str(start + i) for i in range(len(cells))] for start in (0, 1))
