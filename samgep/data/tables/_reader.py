"""The one reader of tables."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from samgep._arrays import Ints
from samgep._errors import InputError
from samgep._files import StrPath
from samgep._progress import track
from samgep.data.tables import _cells, _formats
from samgep.data.tables._choice import choose_columns
from samgep.data.tables._header import UNNAMED, Name, spellings
from samgep.data.tables._sheet import BadColumn, Kind, Sheet, Use, open_frame
from samgep.data.tables._stored import plain
from samgep.data.tables._times import Times, within_range

if TYPE_CHECKING:
    from scipy import sparse

Columns = Mapping[Any, Kind]  # keyed by a name, or by a tuple of a name and its other spellings
Source: TypeAlias = StrPath | pd.DataFrame
_NUMBERS = {pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.float32(), pa.float64()}


def read_table(
    source: Source,
    columns: Columns | None = None,
    *,
    optional: Columns | None = None,
    others: Kind | None = "auto",
    key: str | None = None,
) -> pd.DataFrame:
    """Read CSV or TSV (compressed too), Parquet, Excel, R, SAS or Stata, as people save them.

    A column is read as one of these kinds:

    - `"text"`: as written, so that `007`, `001.0` and `NA` stay codes. Only an empty cell is missing.
    - `"id"`: the same, but integers when every cell is a plain whole number.
    - `"number"`: floats. Yes and no, or TRUE and FALSE, are 1 and 0. `"integer"`: whole numbers only.
    - `"time"`: numbers, or dates in any usual spelling.
    - `"auto"`: numbers or booleans if every cell is one; otherwise text. A factor, a Categorical or a
      column with value labels is a Categorical, in its own order.

    Args:
        source: A file, or a DataFrame to be checked and converted in the same way.
        columns: The kind of each column that must be there. Names match whatever their case or
            padding, and come back as given here. A tuple gives a name and then its alternatives.
        optional: The same, for columns that may be absent.
        others: The kind of all other columns, or None to leave them out.
        key: A text column that names the rows: the column of this name, or else the first one.

    Returns:
        The table, with its columns in the file's order, and without empty rows.

    Raises:
        InputError: Naming the file, the column and the row, if a cell is not of its kind or is ambiguous.

    Example:
        >>> import pathlib, samgep
        >>> _ = pathlib.Path("visits.csv").write_text("Patient ID;Date;Dose\\n007;31.01.2020;2,5\\n")
        >>> samgep.read_table("visits.csv", {"patient_id": "id", "date": "time"})
          patient_id       date  Dose
        0        007 2020-01-31   2.5
    """
    return Reader(source, columns or {}, optional or {}, others, key).frame()


class Reader:
    """A table whose header has been matched to the columns wanted. `kinds` has those it will give."""

    def __init__(
        self,
        source: Source | tuple[str, Sheet],
        columns: Columns,
        optional: Columns,
        others: Kind | None = None,
        key: str | None = None,
    ) -> None:
        wanted: dict[Name, Kind] = {**({key: "text"} if key else {}), **columns, **optional}
        if isinstance(source, tuple):
            self.title, self._sheet = source
        elif isinstance(source, pd.DataFrame):
            self.title, self._sheet = "The table", open_frame(source)
        else:
            self.title = os.fspath(source)
            codes = [s for name, kind in wanted.items() if kind in ("text", "id") for s in spellings(name)]
            with self._explained():
                self._sheet = _formats.open_file(source, list(wanted), codes)
        self._times = Times(self._sheet.decimal)
        names = pa.array([name.encode(errors="replace") for name in self._sheet.names], pa.string())
        self.header = _cells.tidy(names).fill_null("").to_pylist()
        self._chosen = choose_columns(
            self.title, self.header, self._sheet, wanted, list(columns), others, key
        )
        self._uses: dict[str, Use] = dict(self._chosen.values())
        self.kinds: dict[str, Kind] = {
            name: "auto" if use == "spare" else use for name, use in self._uses.items()
        }
        self.advice: dict[str, str] = {}  # by column, to follow a message about one of its cells
        self.unused = [
            name
            for i, name in enumerate(self.header)
            if i not in self._chosen and not UNNAMED.fullmatch(name)
        ]

    def position(self, name: str) -> int:
        """Where in `header` a column that is read stands; after the last, if there is none."""
        return next((i for i, (chosen, _) in self._chosen.items() if chosen == name), len(self.header))

    def first_cells(self, name: str) -> list[str]:
        """The top of a column that is read, as text, without its empty cells."""
        with self._explained():
            return [cell for cell in self._sheet.top(self.position(name)) if cell not in _cells.MISSING]

    def text(self, position: int) -> pd.Series:
        """Any one column as text, indexed by row number. Its name need not be unique."""
        alone = replace(self._sheet, names=["cells" * (i == position) for i in range(len(self.header))])
        reader = Reader((self.title, alone), {"cells": "text"}, {})
        return reader.settle(list(reader.chunks()))["cells"]

    def chunks(self) -> Iterator[tuple[Ints, pa.Table]]:
        """Row numbers and typed rows. Kinds that depend on a whole column are finished by `settle`."""
        return ((rows, pa.table(columns)) for rows, columns in self._typed_chunks(frozenset()))

    def blocks(self, names: Sequence[str]) -> Iterator[tuple[Ints, pa.Table, "sparse.csr_array"]]:
        """The same, with the number columns `names` apart, as a sparse matrix. A missing cell is NaN."""
        for rows, columns in self._typed_chunks(frozenset(names)):
            matrix = _nonzero([columns.pop(name) for name in names], len(rows))
            yield rows, pa.table(columns), matrix

    def _typed_chunks(self, any_width: frozenset[str]) -> Iterator[tuple[Ints, dict[str, pa.Array]]]:
        """Numbers in the columns `any_width` are left as narrow as they were stored."""
        empty = True
        with self._explained():
            stored = self._sheet.read({position: use for position, (_, use) in self._chosen.items()})
            for rows, raw in track(stored, f"Reading {self.title}, part"):
                columns = dict(zip(self._uses, raw, strict=True))
                rest = [n for n, cells in columns.items() if n not in any_width or cells.type not in _NUMBERS]
                columns |= {name: plain(columns[name], self._uses[name]) for name in rest}
                for name in (name for name in rest if self._uses[name] == "time"):
                    self._times.observe(columns[name])
                columns |= {name: self._typed(name, columns[name], rows) for name in rest}
                if columns and all(cells.null_count for cells in columns.values()):
                    valid = [cells.is_valid().to_numpy(zero_copy_only=False) for cells in columns.values()]
                    used = np.logical_or.reduce(valid)
                    rows, columns = (
                        rows[used],
                        {name: cells.filter(pa.array(used)) for name, cells in columns.items()},
                    )
                if len(rows):
                    empty = False
                    yield rows, columns
        if empty:
            rows = np.empty(0, int)
            yield rows, {name: self._typed(name, pa.array([], pa.string()), rows) for name in self._uses}

    def frame(self) -> pd.DataFrame:
        return self.settle(list(self.chunks())).reset_index(drop=True)

    def settle(self, chunks: list[tuple[Ints, pa.Table]]) -> pd.DataFrame:
        """Join chunks into a frame indexed by row number."""
        rows = np.concatenate([rows for rows, _ in chunks])
        with self._explained():
            table = _joined([table for _, table in chunks])
        columns = {}
        for name, parts in zip(table.column_names, table.columns, strict=True):
            cells, use = parts.unify_dictionaries().combine_chunks(), self._uses[name]
            if use == "id":
                cells = _cells.settle_ids(cells)
            elif use == "time" and pa.types.is_floating(cells.type):
                cells = _cells.settle_numbers(cells)
            elif use in ("auto", "spare") and pa.types.is_string(cells.type) and self._sheet.untyped:
                with self._located(name, cells, rows), suppress(*[_cells.BadCell] * (use == "spare")):
                    cells = _cells.by_distinct(cells, partial(_cells.infer, decimal=self._sheet.decimal))
            columns[name] = _to_pandas(cells, exact=use not in ("auto", "spare"))
        return pd.DataFrame(columns, copy=False).set_axis(rows) if columns else pd.DataFrame(index=rows)

    def _typed(self, name: str, cells: pa.Array, rows: Ints) -> pa.Array:
        use = self._uses[name]
        if use in ("id", "integer") and pa.types.is_signed_integer(cells.type):
            return cells.cast(pa.int64())
        if use != "spare" and pa.types.is_nested(cells.type):
            raise InputError(f"{self._column(name)}, holds lists, not single values.")
        text = pa.types.is_string(cells.type)

        def convert(values: pa.Array) -> pa.Array:
            if text:
                values = _cells.tidy(values)
            match use:
                case "text":
                    return _cells.to_text(values)
                case "id":
                    return _cells.to_id_text(values)
                case "integer":
                    return _cells.to_integers(values)
                case "number":
                    return _cells.to_numbers(values, self._sheet.decimal)
                case "time":
                    return self._times.read(name, values)
            dated = pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)
            return within_range(values) if dated and getattr(values.type, "unit", "") != "ns" else values

        repeats = text or use in ("text", "id")
        with self._located(name, cells, rows):
            return _cells.by_distinct(cells, convert) if repeats else convert(cells)

    def _column(self, name: str) -> str:
        """A column in a message, as the file spells it."""
        return f"{self.title}, column {self.header[self.position(name)] or name!r}"

    @contextmanager
    def _located(self, name: str, cells: pa.Array, rows: Ints) -> Iterator[None]:
        try:
            yield
        except _cells.BadCell as bad:
            text = cells.cast(pa.string())
            shown = pa.scalar(bad.value, None if isinstance(bad.value, str) else cells.type).cast(pa.string())
            found = pc.or_kleene(pc.equal(text, shown), pc.equal(_cells.tidy(text), shown))
            position = pc.index(found, True).as_py()
            row = f", row {rows[position]}" if position >= 0 else ""
            problem = f"{str(bad.value)[:60]!r} {bad.problem}.{self.advice.get(name, '')}"
            raise InputError(f"{self._column(name)}{row}: {problem}") from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except BadColumn as bad:
            name, row = self._chosen[bad.position][0], f", row {bad.row}" if bad.row else ""
            raise InputError(f"{self._column(name)}{row}: {bad.problem}.") from None
        except _formats.DAMAGE as error:
            raise InputError(f"{self.title} cannot be read: {str(error).strip()}") from error


def _joined(tables: list[pa.Table]) -> pa.Table:
    """A column that is text in any chunk is text in all."""
    texts = {field.name for table in tables for field in table.schema if field.type == pa.string()}
    schemas = (
        pa.schema(field.with_type(pa.string()) if field.name in texts else field for field in table.schema)
        for table in tables
    )
    alike = [
        table if table.schema == to else table.cast(to) for table, to in zip(tables, schemas, strict=True)
    ]
    return pa.concat_tables(alike, promote_options="permissive")


def _nonzero(columns: list[pa.Array], n_rows: int) -> "sparse.csr_array":
    from scipy import sparse

    rows, values = [np.empty(0, np.intp)], [np.empty(0)]
    for cells in columns:
        dense = cells.to_numpy(zero_copy_only=False)
        rows.append((dense != 0).nonzero()[0])
        values.append(dense[rows[-1]])
    starts = np.cumsum([len(part) for part in rows], dtype=np.int32)
    parts = (np.concatenate(values, dtype=np.float64), np.concatenate(rows, dtype=np.int32), starts)
    return sparse.csc_array(parts, shape=(n_rows, len(columns))).tocsr()


def _to_pandas(cells: pa.Array, exact: bool) -> pd.Series:
    """NumPy types, unless missing cells would turn booleans into objects or round integers."""
    if cells.null_count and pa.types.is_boolean(cells.type):
        return cells.to_pandas().astype("boolean")
    if cells.null_count and pa.types.is_integer(cells.type):
        integers = cells.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        return integers if exact or (integers.abs() > 2**53).any() else integers.astype(float)
    if pa.types.is_null(cells.type):
        return pd.Series(np.nan, range(len(cells)))
    return cells.to_pandas(date_as_object=False)
