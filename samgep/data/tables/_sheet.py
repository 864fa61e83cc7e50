"""A table as every format hands it over: a header, and chunks of columns that are not yet checked."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from samgep._arrays import Ints
from samgep._errors import InputError, listed
from samgep.data.tables._cells import is_number
from samgep.data.tables._header import Name, n_found

Kind = Literal["text", "id", "integer", "number", "time", "auto"]
# "spare" is "auto" for a column that nobody asked for by name: nothing in it is refused.
Use = Kind | Literal["spare"]
Chunk = tuple[Ints, list[pa.Array]]  # the rows' numbers as the user sees them, and the chosen columns
Column = Callable[[Use], pa.Array]  # converted only when it is used, so that no other can fail
SAMPLE_ROWS = 200
CHUNK_CELLS = 8_000_000
CHUNK_ROWS = 1_000_000
_SPELLED = (pa.string(), pa.large_string(), pa.bool_())


class BadColumn(Exception):
    """A column that its format cannot hand over; whoever catches this knows the file and the name."""

    def __init__(self, position: int, problem: str, row: int | None = None) -> None:
        self.position, self.problem, self.row = position, problem, row


@dataclass(frozen=True)
class Sheet:
    """A table before its cells have types.

    Attributes:
        names: The header.
        read: Gives the columns at some positions, in rising order, each for its use.
        top: Gives a column's first cells as text.
        decimal: The decimal mark of numbers that are written as text, if it is known.
        untyped: Whether cells arrive as text whatever they hold.
    """

    names: list[str]
    read: Callable[[Mapping[int, Use]], Iterator[Chunk]]
    top: Callable[[int], list[str]] = lambda _: []
    decimal: str | None = "."
    untyped: bool = False


def open_columns(names: list[str], columns: Sequence[Column]) -> Sheet:
    """A table that its library has read whole."""

    def read(uses: Mapping[int, Use]) -> Iterator[Chunk]:
        whole = [columns[position](use) for position, use in uses.items()]
        step = chunk_rows(len(whole))
        starts = range(0, len(whole[0]) if whole else 0, step)
        return numbered([cells[start : start + step] for cells in whole] for start in starts)

    return Sheet(names, read, lambda position: as_text(columns[position]("spare")[:SAMPLE_ROWS]))


def open_frame(frame: pd.DataFrame) -> Sheet:
    if any(frame.index.names) or frame.index.inferred_type == "string":
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)

    def read(uses: Mapping[int, Use]) -> Iterator[Chunk]:
        step = chunk_rows(len(uses))
        parts = (frame.iloc[start : start + step] for start in range(0, len(frame), step))
        return numbered([to_arrow(part.iloc[:, position]) for position in uses] for part in parts if uses)

    return Sheet([*map(str, frame.columns)], read, lambda i: [*map(str, frame.iloc[:SAMPLE_ROWS, i])])


def best_table(title: str, headers: Mapping[str, Sequence[str]], expected: Sequence[Name]) -> str:
    """The one sheet or object that has the most expected columns."""
    if not headers:
        raise InputError(f"{title} holds no table.")
    hits = dict(zip(headers, map(partial(n_found, expected=expected), headers.values()), strict=True))
    best = [name for name, count in hits.items() if count == max(hits.values())]
    if len(best) > 1:
        raise InputError(f"{title} holds several tables that could be meant: {listed(best)}. Save one alone.")
    return best[0]


def numbered(parts: Iterable[list[pa.Array]], start: int = 1) -> Iterator[Chunk]:
    for columns in parts:
        n_rows = len(columns[0]) if columns else 0
        yield np.arange(start, start + n_rows), columns
        start += n_rows


def chunk_rows(columns: int) -> int:
    return max(SAMPLE_ROWS, min(CHUNK_ROWS, CHUNK_CELLS // max(columns, 1)))


def gathered(batches: Iterable[pa.RecordBatch], n_rows: int) -> Iterator[pa.RecordBatch]:
    """Small batches joined into ones of at least `n_rows`, since each costs a call for every column."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= n_rows:
            yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
            waiting = []
    if waiting:
        yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()


def as_text(cells: pa.Array) -> list[str]:
    """A column's cells as text, or none if they are not text, numbers or times of day."""
    if pa.types.is_duration(cells.type) or pa.types.is_time(cells.type):
        return [
            "" if cell is None else str(cell)
            for cell in cells.to_pandas().astype(object).replace(pd.NaT, None)
        ]
    plain = is_number(cells) or pa.types.is_decimal(cells.type) or cells.type in _SPELLED
    return cells.cast(pa.string()).fill_null("").to_pylist() if plain else []


def to_arrow(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.inferred_type.startswith(
        ("interval", "mixed", "period")
    ):
        column = column.cat.rename_categories(str)
    if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
        column = column.map(str, na_action="ignore")
    try:
        cells = pa.array(column, from_pandas=True)
    except (OverflowError, pa.ArrowException):  # integers past 64 bits, or objects that Arrow lacks
        cells = pa.array(column.map(str, na_action="ignore"), from_pandas=True)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
