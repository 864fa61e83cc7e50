"""Each file format, through its library, as a Sheet."""

import csv
import lzma
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from samgep._errors import InputError, import_extra, listed
from samgep.data.tables._cells import decimal_mark
from samgep.data.tables._delimited import open_delimited
from samgep.data.tables._header import LEADING_COLUMNS, Name, find_header
from samgep.data.tables._sheet import SAMPLE_ROWS, Sheet, chunk_rows, numbered, open_frame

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


def open_file(path: Path, expected: Sequence[Name], verbatim: Sequence[str]) -> Sheet:
    """Open a file by its ending. `verbatim` columns hold codes, which say nothing of the decimal mark."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if suffix in PARQUET or path.is_dir():
        return _open_parquet(path)
    if suffix in EXCEL or suffix in R_FILES or suffix in SAS_AND_STATA:
        return _open_foreign(path, expected)
    return open_delimited(path, expected, verbatim)


def _open_parquet(path: Path) -> Sheet:
    parts = sorted(path.glob("*.parquet")) if path.is_dir() else [path]
    if not parts:
        raise InputError(f"{path} is a folder without Parquet files. Name one table.")
    with pq.ParquetFile(parts[0]) as file:
        names = file.schema_arrow.names
        head = next(file.iter_batches(SAMPLE_ROWS, columns=names[:LEADING_COLUMNS]), None)

    def batches(columns: list[str]) -> Iterator[pa.RecordBatch]:
        for part in parts:
            with pq.ParquetFile(part, pre_buffer=False, buffer_size=1 << 16) as file:
                for batch in file.iter_batches(chunk_rows(len(columns)), columns=columns):
                    yield batch.select(columns)

    corner = [] if head is None else [[str(cell) for cell in cells.to_pylist()] for cells in head.columns]
    return Sheet(names, corner, lambda positions, _: numbered(batches([names[i] for i in positions])))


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
    typed = {
        cell.strip()
        for grid in grids.values()
        for cell in grid[:SAMPLE_ROWS].to_numpy().flat
        if isinstance(cell, str)
    }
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
    # Beside numbers typed as text with a decimal comma, 1.200 could be either.
    return replace(sheet, untyped=True, decimal=None if decimal_mark(typed) == "," else ".")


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
