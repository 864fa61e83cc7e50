"""The one reader of tables."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from samgep._arrays import Ints
from samgep._columns import Header
from samgep._errors import InputError, listed
from samgep._files import StrPath
from samgep._progress import track
from samgep.data.tables import _cells, _formats
from samgep.data.tables._header import Name, counts_rows, returned_name, row_name_columns, spellings
from samgep.data.tables._sheet import Sheet, open_frame
from samgep.data.tables._times import Times

Kind = Literal["text", "id", "integer", "number", "time", "auto"]
Columns = Mapping[Any, Kind]  # keyed by a name, or by a tuple of a name and its other spellings
Source: TypeAlias = StrPath | pd.DataFrame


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
    - `"auto"`: numbers or booleans if every cell is one; otherwise text.

    Args:
        source: A file, or a DataFrame to be checked and converted in the same way.
        columns: The kind of each column that must be there. Names match whatever their case or
            padding, and come back as given here. A tuple gives a name and then its alternatives.
        optional: The same, for columns that may be absent.
        others: The kind of all other columns, or None to leave them out.
        key: A text column that names the rows: the column of this name, or else the first one.

    Raises:
        InputError: Naming the file, the column and the row, if a cell is not of its kind or is ambiguous.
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
            self.title = str(source)
            codes = [s for name, kind in wanted.items() if kind in ("text", "id") for s in spellings(name)]
            with self._explained():
                self._sheet = _formats.open_file(Path(source), list(wanted), codes)
        self._times = Times(self._sheet.decimal)
        self._header = _cells.tidy(pa.array(self._sheet.names, pa.string())).fill_null("").to_pylist()
        chosen = self._choose(wanted, list(columns), others, key)
        self._positions = sorted(chosen)
        self.kinds: dict[str, Kind] = dict(chosen[position] for position in self._positions)
        self.advice: dict[str, str] = {}  # by column, to follow a message about one of its cells
        self.unused = [name for i, name in enumerate(self._header) if name and i not in chosen]
        if len(self.kinds) < len(chosen):
            twice = [name for name, n in Counter(name for name, _ in chosen.values()).items() if n > 1]
            raise InputError(f"{self.title} has more than one column named {listed(twice)}.")

    def _choose(
        self, wanted: dict[Name, Kind], required: list[Name], others: Kind | None, key: str | None
    ) -> dict[int, tuple[str, Kind]]:
        header = Header(self._header)
        chosen: dict[int, tuple[str, Kind]] = {}
        absent = []
        for wish, kind in wanted.items():
            names = spellings(wish)
            found = header.find(*names)
            if len(found) > 1:
                raise InputError(f"{self.title} has more than one column named {names[0]!r}.")
            if found and found[0] in chosen and wish not in required and wish != key:
                continue
            if found and found[0] in chosen:
                raise InputError(
                    f"{self.title}: column {self._header[found[0]]!r} is given for two purposes."
                )
            if found:
                chosen[found[0]] = (returned_name(wish), kind)
            elif wish in required:
                absent.append(" or ".join(map(repr, names)))
        if absent:
            raise InputError(
                f"{self.title} has no column {', and no '.join(absent[:5])}. "
                f"Its columns are {listed(filter(None, self._header), 12)}."
            )
        row_names = row_name_columns(self._header, self._sheet.corner)
        if key and (key, "text") not in chosen.values():
            chosen[self._key_position(key, chosen.keys(), row_names)] = (key, "text")
        for i, name in enumerate(self._header):
            if others and i not in chosen and i not in row_names:
                chosen[i] = (name or f"column {i + 1}", others)
        return chosen

    def _key_position(self, key: str, taken: Container[int], row_names: list[int]) -> int:
        """The first column that does more than number the rows; pandas stores its index last."""
        corner = self._sheet.corner
        named = [i for i in row_names if i >= len(corner) or not counts_rows(corner[i])]
        free = [
            i
            for i in (*named, *range(len(self._header)))
            if i not in taken and (i in named or i not in row_names)
        ]
        if not free or re.fullmatch(r"-?\d+[.,]\d+.*", self._header[-1]):
            raise InputError(
                f"{self.title} needs a header row, and a first column or one called {key!r} with names."
            )
        return free[0]

    def chunks(self) -> Iterator[tuple[Ints, pa.Table]]:
        """Row numbers and typed rows. Kinds that depend on a whole column are finished by `settle`."""
        numbers = {
            i for i, kind in zip(self._positions, self.kinds.values(), strict=True) if kind == "number"
        }
        empty = True
        with self._explained():
            for rows, raw in track(self._sheet.read(self._positions, numbers), f"Reading {self.title}, part"):
                cells = dict(zip(self.kinds, map(_plain, raw), strict=True))
                for name in (name for name, kind in self.kinds.items() if kind == "time"):
                    self._times.observe(cells[name])
                table = pa.table({name: self._typed(name, column, rows) for name, column in cells.items()})
                if all(column.null_count for column in table.columns):
                    used = np.logical_or.reduce([column.is_valid().to_numpy() for column in table.columns])
                    rows, table = rows[used], table.filter(used)
                if len(table):
                    empty = False
                    yield rows, table
        if empty:
            yield (
                np.empty(0, int),
                pa.table(
                    {
                        name: self._typed(name, pa.array([], pa.string()), np.empty(0, int))
                        for name in self.kinds
                    }
                ),
            )

    def frame(self) -> pd.DataFrame:
        return self.settle(list(self.chunks())).reset_index(drop=True)

    def settle(self, chunks: list[tuple[Ints, pa.Table]]) -> pd.DataFrame:
        """Join chunks into a frame indexed by row number."""
        rows = np.concatenate([rows for rows, _ in chunks])
        with self._explained():
            table = pa.concat_tables([table for _, table in chunks], promote_options="permissive")
        columns = {}
        for name in table.column_names:
            cells, kind = table[name].combine_chunks(), self.kinds[name]
            if kind == "id":
                cells = _cells.settle_ids(cells)
            elif kind == "time" and pa.types.is_floating(cells.type):
                cells = _cells.settle_numbers(cells)
            elif kind == "auto" and pa.types.is_string(cells.type) and self._sheet.untyped:
                with self._located(name, cells, rows):
                    cells = _cells.by_distinct(cells, partial(_cells.infer, decimal=self._sheet.decimal))
            columns[name] = _to_pandas(cells, exact=kind != "auto")
        return pd.DataFrame(columns).set_axis(rows)

    def _typed(self, name: str, cells: pa.Array, rows: Ints) -> pa.Array:
        kind = self.kinds[name]
        if kind in ("id", "integer") and pa.types.is_signed_integer(cells.type):
            return cells.cast(pa.int64())
        text = pa.types.is_string(cells.type)

        def convert(values: pa.Array) -> pa.Array:
            if text:
                values = _cells.tidy(values)
            match kind:
                case "text":
                    return _cells.to_text(values)
                case "id":
                    return _cells.to_id_text(values)
                case "integer":
                    return _cells.to_integers(values)
                case "number":
                    return _cells.to_numbers(values, self._sheet.decimal)
                case "time":
                    return self._times.read(values)
            return values

        with self._located(name, cells, rows):
            return _cells.by_distinct(cells, convert) if text or kind in ("text", "id") else convert(cells)

    @contextmanager
    def _located(self, name: str, cells: pa.Array, rows: Ints) -> Iterator[None]:
        try:
            yield
        except _cells.BadCell as bad:
            text = cells.cast(pa.string())
            shown = pa.array([bad.value]).cast(pa.string())[0]
            found = pc.or_kleene(pc.equal(text, shown), pc.equal(_cells.tidy(text), shown))
            position = pc.index(found, True).as_py()
            row = f", row {rows[position]}" if position >= 0 else ""
            problem = f"{str(bad.value)[:60]!r} {bad.problem}.{self.advice.get(name, '')}"
            raise InputError(f"{self.title}, column {name!r}{row}: {problem}") from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except UnicodeDecodeError:
            raise InputError(
                f'{self.title} is not UTF-8 text. Save it as "CSV UTF-8", or check the ending of its name.'
            ) from None
        except _formats.DAMAGE as error:
            raise InputError(f"{self.title} cannot be read: {str(error).strip()}") from error


def _plain(cells: pa.Array) -> pa.Array:
    """One type for text, however it was stored."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    textual = (pa.large_string(), pa.binary(), pa.large_binary(), pa.string_view(), pa.null())
    return cells.cast(pa.string()) if cells.type in textual else cells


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
