"""CSV and its relatives. The first lines settle the layout; pandas reads the rest."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.io.common import get_handle

from samgep._columns import fold
from samgep._errors import InputError
from samgep.data.tables._cells import MISSING, decimal_mark
from samgep.data.tables._header import LEADING_COLUMNS, Name, filled, find_header
from samgep.data.tables._sheet import SAMPLE_ROWS, Chunk, Sheet, chunk_rows, to_arrow

# From pandas 3.1, floats are read exactly and the option is deprecated.
_EXACT_FLOATS = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}


@dataclass(frozen=True)
class _Layout:
    path: Path
    separator: str
    quoting: Any
    header_row: int  # from 1
    lines_above: int  # of the first row of data
    n_columns: int
    width: int  # with room for surplus cells, which pandas would otherwise drop unseen
    decimal: str | None

    def read(self, positions: list[int], numbers: set[int]) -> Iterator[Chunk]:
        # pandas reads plain numbers fastest, but takes 1.200 for 1.2 whatever the rest of the file shows.
        numbers = set() if self.separator == ";" or self.decimal == "," else numbers
        with _opened(self.path) as file:
            for _ in range(self.lines_above):
                file.handle.readline()
            for chunk in pd.read_csv(
                file.handle,
                sep=self.separator,
                header=None,
                names=range(self.width),
                dtype={i: object for i in range(self.width) if i not in numbers},
                keep_default_na=False,
                na_values={i: MISSING if i in numbers else [""] for i in range(self.width)},
                quoting=self.quoting,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
                chunksize=chunk_rows(self.width),
                **_EXACT_FLOATS,
            ):
                chunk.index += self.header_row + 1
                self._refuse_misplaced_cells(chunk)
                yield chunk.index.to_numpy(), [to_arrow(chunk[i]) for i in positions]

    def _refuse_misplaced_cells(self, chunk: pd.DataFrame) -> None:
        if (surplus := chunk.iloc[:, self.n_columns :].notna().any(axis=1)).any():
            raise InputError(
                f"{self.path}: row {surplus.idxmax()} has more cells than the header has names. "
                f"Name every column, and put quotes around cells that hold {self.separator!r}."
            )
        # A line break and then what looks like the start of a row; prose has a space after its commas.
        mark = re.escape(self.separator)
        swallowed = rf"[\r\n][^\s{mark}]+{mark}[^ ]" if self.n_columns > 1 else r"[\r\n]"
        for position, dtype in chunk.dtypes.items():
            if dtype.kind == "O" and (found := to_arrow(chunk[position])).type in (
                pa.string(),
                pa.large_string(),
            ):
                row = pc.index(pc.match_substring_regex(found, swallowed), True).as_py()
                if row >= 0:
                    raise InputError(
                        f"{self.path}: a cell in row {chunk.index[row]} runs on through the rows below. "
                        "Look for a stray quotation mark."
                    )


def open_delimited(path: Path, expected: Sequence[Name], verbatim: Sequence[str]) -> Sheet:
    with _opened(path) as file:
        lines = list(islice(file.handle, SAMPLE_ROWS))
    if not "".join(lines).strip():
        raise InputError(f"{path} is empty.")
    separator = max("\t;,|", key=lambda mark: _fit_of(mark, lines, expected))
    quoting: Any = csv.QUOTE_MINIMAL
    rows, ends = _split(lines, separator, quoting)
    header = find_header(rows, expected)[0]
    names, quoted = rows[header], '"' in lines[ends[header] - 1]
    # Athena writes its vocabulary with tabs and no quoting, and a name may start with a lone quote.
    if separator == "\t" and not quoted and {"concept_name", "concept_synonym_name"} & {*map(fold, names)}:
        quoting = csv.QUOTE_NONE
        rows, ends = _split(lines, separator, quoting)
    body = [row for row in rows[header + 1 :] if filled(row)]
    # R's write.table gives the row names no cell in the header.
    one_longer = {len(row) for row in body} == {len(names) + 1} and body[0][-1]
    if quoted and one_longer and len({row[0] for row in body}) == len(body):
        names = ["", *names]
    while len(names) > 1 and not names[-1].strip() and not any(filled(row[len(names) - 1 :]) for row in body):
        names = names[:-1]
    codes = {*map(fold, verbatim)}
    numeric = [i for i, name in enumerate(names) if fold(name) not in codes]
    decimal = decimal_mark({row[i].strip() for row in body for i in numeric if i < len(row)})
    width = max(len(row) for row in (names, *body)) + 1
    layout = _Layout(path, separator, quoting, header + 1, ends[header], len(names), width, decimal)
    corner = [[row[i].strip() for row in body if i < len(row)] for i in range(len(names))[:LEADING_COLUMNS]]
    return Sheet(names, corner, layout.read, decimal or ("." if separator == "," else None), untyped=True)


def _opened(path: Path) -> Any:
    return get_handle(path, "r", encoding="utf-8-sig", compression="infer")


def _split(lines: list[str], separator: str, quoting: Any) -> tuple[list[list[str]], list[int]]:
    """The rows, and the number of the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    return list(rows), list(ends)


def _fit_of(separator: str, lines: list[str], expected: Sequence[Name]) -> tuple[int, bool, int]:
    """How well a separator explains the first lines: names found, then rows as wide as the header."""
    try:
        rows = _split(lines, separator, csv.QUOTE_MINIMAL)[0]
    except csv.Error:  # a wide row taken for one cell
        return -1, False, 0
    header, hits = find_header(rows, expected)
    if len(rows[header]) < 2:
        return hits, False, separator == ","
    return hits, True, sum(len(row) - len(rows[header]) in (0, 1) for row in rows[header:])
