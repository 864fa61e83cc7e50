"""Which row of a sheet is the header, and which of its columns are which."""

import re
from collections import Counter
from collections.abc import Sequence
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
# What pandas, readr and R call a column of row names that was saved, then read and saved again.
_ROW_NAMES = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.[123]|__index_level_\d__")
_MAYBE_ROW_NUMBERS = re.compile(r"X(\.\d)?|index")
LEADING_COLUMNS = 3


def spellings(name: Name) -> tuple[str, ...]:
    return name.spellings if isinstance(name, Renamed) else (name,) if isinstance(name, str) else name


def returned_name(name: Name) -> str:
    return name.name if isinstance(name, Renamed) else spellings(name)[0]


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_header(rows: Rows, expected: Sequence[Name]) -> tuple[int, int]:
    """The position of the header among the first rows, and how many expected names it holds."""
    widths = [filled(row) for row in rows]
    usual = max(Counter(filter(None, widths)).most_common(1), default=(0, 0))[0]
    hits = []
    for row in rows[:TITLE_ROWS]:
        cells = Header(set(row))
        hits.append(sum(bool(cells.find(*spellings(name))) for name in expected))
    if any(hits):
        best = max(range(len(hits)), key=lambda i: (hits[i], widths[i] >= usual - 1))
        return best, hits[best]
    for position, (row, width) in enumerate(zip(rows, widths, strict=True)):
        # A header lacks at most the name of the row names.
        if width and (width >= usual or (width == usual - 1 and (width > 1 or not row[0]))):
            return position, 0
    return 0, 0


def row_name_columns(names: Sequence[str], corner: Rows) -> list[int]:
    """The columns that only name the rows. `corner` has the top cells of each leading column."""
    found = [i for i, name in enumerate(names) if _ROW_NAMES.fullmatch(name) or (i == 0 and not name)]
    for i, cells in enumerate(corner):
        # Row numbers survive sorting and subsetting, and never repeat.
        distinct = len({*cells}) == len(cells) >= 20 and all(cell.isdigit() for cell in cells)
        if _MAYBE_ROW_NUMBERS.fullmatch(names[i]) and (distinct or counts_rows(cells)):
            found.append(i)
    return found


def counts_rows(cells: Sequence[str]) -> bool:
    return any(list(cells) == [str(start + i) for i in range(len(cells))] for start in (0, 1))
