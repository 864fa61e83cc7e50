"""Which row of a sheet is the header, and which of its columns are which."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]
Name = str | tuple[str, ...]  # a column's name, or its name and then other names it may go by
TITLE_ROWS = 50
# What R, pandas and readr call a column of row names that was saved, then read and saved again.
_ROW_NAMES = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_0__")


def spellings(name: Name) -> tuple[str, ...]:
    return (name,) if isinstance(name, str) else name


def fold(name: str) -> str:
    """Names that fold alike are the same name."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_header(rows: Rows, expected: Sequence[Name]) -> tuple[int, int]:
    """The position of the header among the first rows, and how many expected names it holds."""
    wanted = [{fold(spelling) for spelling in spellings(name)} for name in expected]
    widths = [filled(row) for row in rows]
    usual = max(Counter(filter(None, widths)).most_common(1), default=(0, 0))[0]
    hits = []
    for row in rows[:TITLE_ROWS]:
        cells = set(map(fold, row))
        hits.append(sum(not names.isdisjoint(cells) for names in wanted))
    if any(hits):
        best = max(range(len(hits)), key=lambda i: (hits[i], widths[i] >= usual - 1))
        return best, hits[best]
    for position, (row, width) in enumerate(zip(rows, widths, strict=True)):
        # A header lacks at most the name of the row names.
        if width and (width >= usual or (width == usual - 1 and (width > 1 or not row[0]))):
            return position, 0
    return 0, 0


def is_row_names(name: str, first_cells: Sequence[str]) -> bool:
    """Whether a table's first column only names its rows."""
    if name == "X":  # read.csv's name for it; row numbers survive a subset, and never repeat
        return all(cell.isdigit() and cell != "0" for cell in first_cells) and len({*first_cells}) == len(
            first_cells
        )
    return bool(_ROW_NAMES.fullmatch(name))
