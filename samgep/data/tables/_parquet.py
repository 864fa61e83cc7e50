"""Parquet: one file, or a folder of parts, which may be nested or partitioned as Hive and Spark do it."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samgep._arrays import Ints
from samgep._errors import InputError
from samgep._files import StrPath
from samgep.data.tables import _cells
from samgep.data.tables._sheet import (
    FREE,
    SAMPLE_ROWS,
    WORDS,
    Chunk,
    Sheet,
    Use,
    as_text,
    chunk_rows,
    gathered,
    numbered,
    plain,
)

PARQUET = (".parquet", ".pq", ".parq")
_MAGIC = b"PAR1"
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_BUFFER_BYTES = 1 << 16
# These keep deleted and replaced rows in their files, and say in a log which files count.
_VERSIONED = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
# A block that starts within a row group decodes the rows before it too, so a group is only halved,
# which keeps two cores busy, unless the halves would be too long to hold.
_CUTS_OF_A_GROUP = 2
_SHORTEST_CUT, _LONGEST_CUT = 1 << 17, 1 << 20


@dataclass(frozen=True)
class _Part:
    """One file, the columns that its folders name (`site=A`), and the rows wanted of it, if not all."""

    path: Path
    partition: tuple[tuple[str, str | None], ...] = ()
    rows: range | None = None


@dataclass(frozen=True)
class ParquetBlock(os.PathLike):
    """Consecutive rows of the Parquet table at `path`. It is read wherever a file's name would be."""

    path: str
    parts: tuple[_Part, ...]
    first_row: int

    def __fspath__(self) -> str:
        return self.path

    __str__ = __fspath__


def _parts_of(path: StrPath) -> list[_Part]:
    """The files that make up a Parquet table, in the order in which they are read."""
    root = Path(path)
    if not root.is_dir():
        return [_Part(root)]
    above = root.resolve()
    while "=" in above.name or above.name == "data":
        above = above.parent
        _refuse_versioned(above)
    parts = []
    for folder, inner, files in os.walk(root, followlinks=True):
        _refuse_versioned(Path(folder))
        inner[:] = sorted(name for name in inner if "=" in name or not _is_hidden(name))
        pairs = (name.split("=", 1) for name in Path(folder).relative_to(root).parts if "=" in name)
        partition = tuple((key, None if value == _NO_PARTITION else unquote(value)) for key, value in pairs)
        parts += [
            _Part(Path(folder, name), partition) for name in sorted(files) if _is_part(Path(folder, name))
        ]
    if not parts:
        raise InputError(f"{path} is a folder without Parquet files. Name one table.")
    return parts


def _is_hidden(name: str) -> bool:
    """Writers keep their marks and unfinished work under such names: _SUCCESS, _temporary, .part-0.crc."""
    return name.startswith(("_", "."))


def _is_part(path: Path) -> bool:
    if _is_hidden(path.name) or not path.is_file():
        return False
    if path.suffix:
        return path.suffix.lower() in PARQUET
    with path.open("rb") as file:  # Hive and Athena give their parts no ending
        return file.read(len(_MAGIC)) == _MAGIC


def _refuse_versioned(folder: Path) -> None:
    for mark, name in _VERSIONED.items():
        if any(folder.glob(mark)):
            raise InputError(
                f"{folder} is a {name} table, whose files also hold rows that were deleted or replaced. "
                "Export its current rows as plain Parquet."
            )


def open_parquet(path: StrPath) -> Sheet:
    table = (
        _ParquetTable([*path.parts], path.first_row)
        if isinstance(path, ParquetBlock)
        else _ParquetTable(_parts_of(path), 1)
    )
    return Sheet(table.names, table.read, table.top, streams=True)


class _ParquetTable:
    def __init__(self, parts: list[_Part], first_row: int) -> None:
        self._parts, self._first_row = parts, first_row
        self._schemas: list[pa.Schema] = []
        for part in parts:
            with _opened(part) as file:
                schema = file.schema_arrow
            same = self._schemas and schema.equals(self._schemas[-1])
            self._schemas.append(self._schemas[-1] if same else schema)
        self._distinct = list({id(schema): schema for schema in self._schemas}.values())
        first = self._schemas[0].names
        later = [name for schema in self._distinct[1:] for name in schema.names]
        later += [key for part in parts for key, _ in part.partition]
        self.names = [*first, *list(dict.fromkeys([*first, *later]))[len({*first}) :]]
        # Parquet itself keeps only categories that are text.
        described = (self._schemas[0].pandas_metadata or {}).get("columns", ())
        self._categorical = {item["field_name"] for item in described if item["pandas_type"] == "categorical"}

    def top(self, position: int) -> list[str]:
        with _opened(self._parts[0]) as file:
            head = next(file.iter_batches(SAMPLE_ROWS, columns=[self.names[position]]), None)
        return as_text(head[0]) if head and head.num_columns else []

    def read(self, uses: Mapping[int, Use]) -> Iterator[Chunk]:
        columns = {self.names[position]: use for position, use in uses.items()}
        batches = self._batches(columns)
        for rows, cells in numbered((batch.columns for batch in batches), self._first_row):
            yield rows, [self._restored(*column) for column in zip(columns, cells, strict=True)]

    def _restored(self, name: str, cells: pa.Array) -> pa.Array:
        if name not in self._categorical or pa.types.is_dictionary(cells.type):
            return cells
        levels = pc.unique(cells).drop_null().sort()
        return pa.DictionaryArray.from_arrays(pc.index_in(cells, levels), levels)

    def _batches(self, columns: dict[str, Use]) -> Iterator[pa.RecordBatch]:
        n_rows = chunk_rows(len(columns))
        mixed = self._mixed_types(columns)
        everywhere = set.intersection(*({*schema.names} for schema in self._distinct))
        partitions = {
            name: self._partition(name, use) for name, use in columns.items() if name not in everywhere
        }

        def pieces() -> Iterator[pa.RecordBatch]:
            for number, (part, schema) in enumerate(zip(self._parts, self._schemas, strict=True)):
                held = {*schema.names}
                stored = [name for name in columns if name in held]
                with _opened(part) as file:
                    for batch in _wanted_rows(file, part.rows, n_rows, stored):
                        if not mixed and batch.schema.names == [*columns]:
                            yield batch
                            continue
                        cells = dict(zip(batch.schema.names, batch.columns, strict=True))
                        for name in mixed.keys() & held:
                            cells[name] = _recast(cells[name], mixed[name], columns[name])
                        for name in columns.keys() - held:
                            if name not in dict(part.partition) and columns[name] != "spare":
                                raise InputError(
                                    f"{part.path} has no column {name!r}, which other parts have."
                                )
                            value = partitions[name][number]
                            cells[name] = pa.repeat(value.cast(mixed.get(name, value.type)), len(batch))
                        yield pa.RecordBatch.from_arrays([cells[name] for name in columns], list(columns))

        return pieces() if len(self._parts) == 1 else gathered(pieces(), n_rows // 2)

    def _partition(self, name: str, use: Use) -> pa.Array:
        """Each part's value of a column that its folder gives."""
        text = pa.array([dict(part.partition).get(name) for part in self._parts], pa.string())
        return _cells.infer(text, ".") if use in FREE and text.null_count < len(text) else text

    def _mixed_types(self, columns: dict[str, Use]) -> dict[str, pa.DataType]:
        """One type for each column that the parts do not all store alike."""
        mixed = {}
        for name in columns if len(self._distinct) > 1 else ():
            found = [
                schema.field(name).type for schema in self._distinct if schema.get_field_index(name) >= 0
            ]
            if not found or (len(found) == len(self._distinct) and len({*found}) == 1):
                continue
            kinds = {*found} - {pa.null()}
            if len(kinds) == 1:
                mixed[name] = kinds.pop()
            elif all(map(pa.types.is_integer, kinds)):
                mixed[name] = pa.int64()
            elif all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
                mixed[name] = pa.string() if columns[name] in (*WORDS, "integer") else pa.float64()
            else:
                mixed[name] = pa.string()
        return mixed


def _group_starts(file: "pa.parquet.ParquetFile") -> Ints:
    """The row at which each row group starts, and then the number of rows."""
    return np.cumsum([0, *(file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))])


def _wanted_rows(
    file: "pa.parquet.ParquetFile", rows: range | None, n_rows: int, columns: list[str]
) -> Iterator[pa.RecordBatch]:
    # Arrow's threads would fetch fresh memory for every batch, which costs more than decoding it.
    batches = partial(file.iter_batches, columns=columns, use_threads=False)
    if rows is None:
        yield from batches(n_rows)
        return
    starts = _group_starts(file)
    for group in np.flatnonzero((starts[:-1] < rows.stop) & (starts[1:] > rows.start)).tolist():
        position = int(starts[group])
        for batch in batches(min(n_rows, rows.stop - position), [group]):
            if position + len(batch) > rows.start:
                yield batch[max(rows.start - position, 0) : rows.stop - position]
            position += len(batch)
            if position >= rows.stop:
                break


def _recast(cells: pa.Array, kind: pa.DataType, use: Use) -> pa.Array:
    if kind == pa.string():
        return _cells.to_text(plain(cells, "text"))
    return cells.cast(kind) if cells.type != pa.float32() else plain(cells, use).cast(kind)


def _opened(part: _Part) -> "pa.parquet.ParquetFile":
    from pyarrow.parquet import ParquetFile

    # Spark's INT96 times would be read as nanoseconds, which wrap around outside the years 1678 to 2262.
    return ParquetFile(
        part.path, pre_buffer=False, buffer_size=_BUFFER_BYTES, coerce_int96_timestamp_unit="us"
    )


def parquet_rows(path: StrPath) -> int:
    """From the footers alone. A file that cannot be opened counts for none, and its reader says why."""
    rows = 0
    for part in _parts_of(path):
        with suppress(OSError, pa.ArrowException), _opened(part) as file:
            rows += file.metadata.num_rows
    return rows


def blocks_of(path: StrPath, ids: Iterable[tuple[Ints, pa.Array]], rows: int) -> list[ParquetBlock]:
    """See `parquet_blocks`. `ids` has the row numbers and the ids of each chunk."""
    cuts = _possible_cuts(ids)
    parts, part_starts = _parts_of(os.path.abspath(path)), [0]
    cheap_starts: list[int] = []
    for part in parts:
        with _opened(part) as file:
            starts = (part_starts[-1] + _group_starts(file)).tolist()
        part_starts.append(starts[-1])
        for start, stop in pairwise(starts):
            step = max(rows, _SHORTEST_CUT, min(_LONGEST_CUT, math.ceil((stop - start) / _CUTS_OF_A_GROUP)))
            cheap_starts += range(start, stop, step)
    bounds = [0]
    for start in cheap_starts:
        if start >= bounds[-1] + max(rows, 1) and len(cuts) and start <= cuts[-1]:
            bounds.append(int(cuts[np.searchsorted(cuts, start)]))
    blocks = []
    for start, stop in pairwise([*bounds, part_starts[-1]]):
        within = [
            replace(part, rows=range(max(start, low) - low, min(stop, high) - low))
            for part, (low, high) in zip(parts, pairwise(part_starts), strict=True)
            if low < stop and high > start
        ]
        blocks.append(ParquetBlock(os.path.abspath(path), tuple(within or parts), start + 1))
    return blocks


def _possible_cuts(chunks: Iterable[tuple[Ints, pa.Array]]) -> Ints:
    """The rows, from 0, above which every id has had its last row."""
    ids, firsts, lasts = [], [], []
    for rows, cells in chunks:
        coded = cells.dictionary_encode(null_encoding="encode")
        first, last = _extremes(coded, rows - 1, rows - 1)
        ids.append(coded.dictionary.cast(pa.string()))
        firsts.append(first)
        lasts.append(last)
    coded = pc.dictionary_encode(pa.concat_arrays(ids), null_encoding="encode")
    # A dictionary lists its values as they first occur, so `first` rises.
    first, last = _extremes(coded, np.concatenate(firsts), np.concatenate(lasts))
    return first[1:][np.maximum.accumulate(last)[:-1] < first[1:]]


def _extremes(coded: pa.DictionaryArray, lows: Ints, highs: Ints) -> tuple[Ints, Ints]:
    """For each distinct value, the least of its `lows` and the greatest of its `highs`."""
    codes, n_values = coded.indices.to_numpy(), len(coded.dictionary)
    least, greatest = np.full(n_values, np.iinfo(np.int64).max), np.zeros(n_values, np.int64)
    np.minimum.at(least, codes, lows)
    np.maximum.at(greatest, codes, highs)
    return least, greatest
