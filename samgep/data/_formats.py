"""Each file format, through its library, as a header and chunks of untyped columns."""

import csv
import lzma
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.io.common import get_handle

from samgep._arrays import Ints
from samgep._errors import InputError, import_extra, listed
from samgep.data._cells import MISSING, decimal_mark
from samgep.data._header import Name, filled, find_header, fold

Chunk = tuple[Ints, list[pa.Array]]  # the rows' numbers as the user sees them, and the chosen columns
SAMPLE_ROWS = 200
CHUNK_CELLS = 8_000_000
CHUNK_ROWS = 1_000_000
PARQUET = (".parquet", ".pq")
EXCEL = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd"}
R_FILES = (".rds", ".rda", ".rdata")
SAS_AND_STATA = {".sas7bdat": "read_sas7bdat", ".xpt": "read_xport", ".dta": "read_dta"}
# What the libraries raise for a damaged file, or one of another kind.
DAMAGE = (
    ValueError,
    OSError,
    EOFError,
    csv.Error,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
)


@dataclass(frozen=True)
class Sheet:
    """A table before its cells have types. `read` takes column positions, and those that hold numbers."""

    names: list[str]
    first_cells: list[str]
    read: Callable[[list[int], set[int]], Iterator[Chunk]]
    decimal: str | None = "."
    untyped: bool = False  # every cell arrives as text


def open_file(path: Path, expected: Sequence[Name], verbatim: Sequence[str]) -> Sheet:
    """Open a file by its ending. `verbatim` columns hold codes, which say nothing of the decimal mark."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if suffix in PARQUET or path.is_dir():
        return _open_parquet(path)
    if suffix in EXCEL or suffix in R_FILES or suffix in SAS_AND_STATA:
        return _open_foreign(path, expected)
    return _open_text(path, expected, verbatim)


def open_frame(frame: pd.DataFrame, first_row: int = 1) -> Sheet:
    if any(frame.index.names) or frame.index.inferred_type == "string":
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)

    def read(positions: list[int], numeric: set[int]) -> Iterator[Chunk]:
        step = _chunk_rows(len(positions))
        for start in range(0, len(frame), step):
            part = frame.iloc[start : start + step]
            yield first_row + start + np.arange(len(part)), [_to_arrow(part.iloc[:, i]) for i in positions]

    first_cells = [str(cell) for cell in frame.iloc[:SAMPLE_ROWS, :1].to_numpy().ravel()]
    return Sheet([str(name) for name in frame.columns], first_cells, read)


def numbered(batches: Iterable[pa.RecordBatch]) -> Iterator[Chunk]:
    start = 1
    for batch in batches:
        yield np.arange(start, start + len(batch)), batch.columns
        start += len(batch)


def _chunk_rows(columns: int) -> int:
    return max(SAMPLE_ROWS, min(CHUNK_ROWS, CHUNK_CELLS // max(columns, 1)))


def _to_arrow(column: pd.Series) -> pa.Array:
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


def _open_parquet(path: Path) -> Sheet:
    parts = sorted(path.glob("*.parquet")) if path.is_dir() else [path]
    if not parts:
        raise InputError(f"{path} is a folder without Parquet files. Name one table.")
    with pq.ParquetFile(parts[0]) as file:
        names = file.schema_arrow.names
        head = next(file.iter_batches(SAMPLE_ROWS, columns=names[:1]), None)

    def batches(columns: list[str]) -> Iterator[pa.RecordBatch]:
        for part in parts:
            with pq.ParquetFile(part, pre_buffer=False, buffer_size=1 << 16) as file:
                for batch in file.iter_batches(_chunk_rows(len(columns)), columns=columns):
                    yield batch.select(columns)

    first_cells = [] if head is None else [str(cell) for cell in head.column(0).to_pylist()]
    return Sheet(names, first_cells, lambda positions, _: numbered(batches([names[i] for i in positions])))


def _open_foreign(path: Path, expected: Sequence[Name]) -> Sheet:
    suffix = path.suffix.lower()
    library = import_extra(EXCEL.get(suffix) or ("rdata" if suffix in R_FILES else "pyreadstat"), "formats")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and R classes, which no table needs
            if suffix in EXCEL:
                return _open_excel(path, expected)
            if suffix in R_FILES:
                return _open_r(library, path, expected)
            return open_frame(getattr(library, SAS_AND_STATA[suffix])(str(path))[0])
    except InputError:
        raise
    except Exception as error:  # these libraries share no narrower class
        raise InputError(f"{path} cannot be read as a {suffix} file: {error}") from error


def _best_table(path: Path, hits: dict[str, int]) -> str:
    """The one sheet or object that has the most expected columns."""
    if not hits:
        raise InputError(f"{path} holds no table.")
    best = [name for name, count in hits.items() if count == max(hits.values())]
    if len(best) > 1:
        raise InputError(f"{path} holds several tables that could be meant: {listed(best)}. Save one alone.")
    return best[0]


def _open_excel(path: Path, expected: Sequence[Name]) -> Sheet:
    engine = EXCEL[path.suffix.lower()]
    grids = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine=engine)
    # pandas reads an error cell such as #DIV/0! as NaN, which must not pass for an empty one.
    grids = {name: grid.map(_excel_text) for name, grid in grids.items() if grid.size}
    headers = {
        name: find_header(grid[:SAMPLE_ROWS].to_numpy().tolist(), expected) for name, grid in grids.items()
    }
    name = _best_table(path, {name: hits for name, (_, hits) in headers.items()})
    row = headers[name][0]
    grid = grids[name].iloc[row:]
    grid = grid.loc[:, (grid != "").any()]
    sheet = open_frame(grid.iloc[1:].set_axis(list(grid.iloc[0]), axis=1), first_row=row + 2)
    return replace(sheet, untyped=True)


def _excel_text(cell: Any) -> str:
    if isinstance(cell, float) and np.isnan(cell):
        return "#ERROR"
    return f"{cell:.14E}" if isinstance(cell, int) and abs(cell) >= 1e15 else str(cell)


def _open_r(rdata: Any, path: Path, expected: Sequence[Name]) -> Sheet:
    def integer64(values: Any, attributes: Any) -> pd.api.extensions.ExtensionArray:
        bits = np.asarray(values, dtype=np.float64).view(np.int64)
        return pd.arrays.IntegerArray(bits, bits == np.iinfo(np.int64).min)

    def moments(values: Any, attributes: Any) -> pd.DatetimeIndex:
        zone = next(iter(attributes.get("tzone", ())), "") or "UTC"
        return pd.to_datetime(np.ma.filled(values * 1.0, np.nan), unit="s", utc=True).tz_convert(str(zone))

    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: pd.to_datetime(np.ma.filled(days * 1.0, np.nan), unit="D"),
        "POSIXct": moments,
        "integer64": integer64,
    }
    loaded = rdata.read_rds(path, constructor_dict=classes, default_encoding="utf8")
    objects = loaded if isinstance(loaded, dict) else {"": loaded}
    # A matrix with dimension names arrives as an xarray.
    frames = {
        name: item.to_pandas() if hasattr(item, "dims") and item.ndim == 2 else item
        for name, item in objects.items()
    }
    sheets = {
        name: open_frame(frame.rename_axis(None))
        for name, frame in frames.items()
        if isinstance(frame, pd.DataFrame)
    }
    return sheets[
        _best_table(path, {name: find_header([sheet.names], expected)[1] for name, sheet in sheets.items()})
    ]


def _open_text(path: Path, expected: Sequence[Name], verbatim: Sequence[str]) -> Sheet:
    def opened() -> Any:
        return get_handle(path, "r", encoding="utf-8-sig", compression="infer")

    with opened() as file:
        lines = list(islice(file.handle, SAMPLE_ROWS))
    if not "".join(lines).strip():
        raise InputError(f"{path} is empty.")
    separator = max(",|;\t", key=lambda mark: _fit_of(mark, lines, expected))
    rows, ends = _split(lines, separator, csv.QUOTE_MINIMAL)
    header = find_header(rows, expected)[0]
    names = rows[header]
    quoting = csv.QUOTE_MINIMAL
    # Athena writes its vocabulary with tabs and no quoting, and names may start with a lone quote.
    if separator == "\t" and {"valid_start_date", "concept_synonym_name"} & {*map(fold, names)}:
        quoting = csv.QUOTE_MINIMAL if '"' in lines[ends[header] - 1] else csv.QUOTE_NONE
        rows, ends = _split(lines, separator, quoting)
    body = [row for row in rows[header + 1 :] if filled(row)]
    first_cells = [row[0] for row in body]
    # R's write.table gives the row names no header cell.
    if (
        {len(row) for row in body} == {len(names) + 1}
        and body[0][-1]
        and len({*first_cells}) == len(body)
        and '"' in lines[ends[header] - 1]
    ):
        names = ["", *names]
    while len(names) > 1 and not names[-1].strip() and not any(filled(row[len(names) - 1 :]) for row in body):
        names = names[:-1]
    codes = {*map(fold, verbatim)}
    numeric = [i for i, name in enumerate(names) if fold(name) not in codes]
    decimal = decimal_mark({row[i].strip() for row in body for i in numeric if i < len(row)})
    width = max(len(names), *map(len, body), 0) + 1  # pandas drops surplus cells unless they have a column

    def read(positions: list[int], numbers: set[int]) -> Iterator[Chunk]:
        # pandas reads plain numbers fastest, but takes 1.200 for 1.2 whatever the rest of the file shows.
        numbers = set() if separator == ";" or decimal == "," else numbers
        with opened() as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            for _ in range(ends[header]):
                file.handle.readline()
            chunks = pd.read_csv(
                file.handle,
                sep=separator,
                header=None,
                names=range(width),
                dtype={i: object for i in range(width) if i not in numbers},
                keep_default_na=False,
                na_values={i: MISSING if i in numbers else [""] for i in range(width)},
                quoting=quoting,
                skipinitialspace=True,
                skip_blank_lines=False,
                float_precision="round_trip",
                chunksize=_chunk_rows(width),
            )
            for chunk in chunks:
                row_numbers = header + 2 + chunk.index.to_numpy()
                surplus = chunk.iloc[:, len(names) :].notna().any(axis=1).to_numpy()
                if surplus.any():
                    raise InputError(
                        f"{path}: row {row_numbers[surplus][0]} has more cells than the header has names. "
                        f"Name every column, and put quotes around cells that hold {separator!r}."
                    )
                yield row_numbers, [_to_arrow(chunk[i]) for i in positions]

    return Sheet(list(names), first_cells, read, decimal or ("." if separator == "," else None), untyped=True)


def _split(lines: list[str], separator: str, quoting: Any) -> tuple[list[list[str]], list[int]]:
    """The rows, and the number of the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    return list(rows), list(ends)


def _fit_of(separator: str, lines: list[str], expected: Sequence[Name]) -> tuple[int, bool, float]:
    """How well a separator explains the first lines: names found, then rows as wide as the header."""
    try:
        rows = _split(lines, separator, csv.QUOTE_MINIMAL)[0]
    except csv.Error:  # a wide row taken for one cell
        return -1, False, 0.0
    header, hits = find_header(rows, expected)
    if len(rows[header]) < 2:
        return hits, False, float(separator == ",")
    return hits, True, Counter(map(len, rows[header:]))[len(rows[header])]
