"""A table as every format hands it over: a header, and chunks of untyped columns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from samgep._arrays import Ints
from samgep.data.tables._header import LEADING_COLUMNS

Chunk = tuple[Ints, list[pa.Array]]  # the rows' numbers as the user sees them, and the chosen columns
SAMPLE_ROWS = 200
CHUNK_CELLS = 8_000_000
CHUNK_ROWS = 1_000_000


@dataclass(frozen=True)
class Sheet:
    """A table before its cells have types. `read` takes column positions, and those that hold numbers."""

    names: list[str]
    corner: list[list[str]]  # the top cells of each leading column
    read: Callable[[list[int], set[int]], Iterator[Chunk]]
    decimal: str | None = "."
    untyped: bool = False  # every cell arrives as text


def open_frame(frame: pd.DataFrame, first_row: int = 1) -> Sheet:
    if any(frame.index.names) or frame.index.inferred_type == "string":
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)

    def read(positions: list[int], numeric: set[int]) -> Iterator[Chunk]:
        step = chunk_rows(len(positions))
        for start in range(0, len(frame), step):
            part = frame.iloc[start : start + step]
            yield first_row + start + np.arange(len(part)), [to_arrow(part.iloc[:, i]) for i in positions]

    corner = [
        [str(cell) for cell in column] for _, column in frame.iloc[:SAMPLE_ROWS, :LEADING_COLUMNS].items()
    ]
    return Sheet([str(name) for name in frame.columns], corner, read)


def numbered(batches: Iterable[pa.RecordBatch]) -> Iterator[Chunk]:
    start = 1
    for batch in batches:
        yield np.arange(start, start + len(batch)), batch.columns
        start += len(batch)


def chunk_rows(columns: int) -> int:
    return max(SAMPLE_ROWS, min(CHUNK_ROWS, CHUNK_CELLS // max(columns, 1)))


def to_arrow(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
        column = column.map(str, na_action="ignore")
    try:
        cells = pa.array(column, from_pandas=True)
    except (OverflowError, pa.ArrowException):  # integers past 64 bits, or objects such as UUIDs
        cells = pa.array(column.map(str, na_action="ignore"), from_pandas=True)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
