"""The rows of a delimited file. Arrow reads regular ones; the csv module takes over at the first odd one."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.io.common import get_handle, infer_compression

from samgep._errors import InputError
from samgep.data.tables._cells import MISSING
from samgep.data.tables._encoding import decoded
from samgep.data.tables._header import Rows, filled, shape
from samgep.data.tables._sheet import BadColumn, Chunk, Use, chunk_rows, gathered

_ARROW_COMPRESSIONS = (None, "gzip", "bz2", "zstd")
# Arrow pays for every column in every block, so wide tables need long blocks.
_LEAST_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN = 1 << 22, 1 << 13
_BLOCKS_A_CHUNK = 8  # so that a wide table's blocks need not be copied together
_MOST_BYTES_AT_ONCE = 1 << 26
_LONG_FRACTION = re.compile(r"\.\d{6}")
_PYTHON_CELLS_COST = 4  # times the memory of Arrow's


class _Irregular(Exception):
    """Rows that Arrow would read differently from the csv module."""


def open_text(path: Path, encoding: str) -> Any:
    """A byte that the encoding lacks is kept, and refused only in a column that is used."""
    codec = "utf_8_sig" if encoding == "utf_8" else encoding
    return get_handle(path, "r", encoding=codec, errors="surrogateescape", compression="infer")


@dataclass(frozen=True)
class Layout:
    """How a file is written.

    Attributes:
        first_row: The number of the first row of data, counting from 1 as a spreadsheet does.
        lines_above: The lines before that row.
        sample: The first rows of data.
        numeric: The columns whose first cells are plain numbers.
    """

    path: Path
    encoding: str
    separator: str
    quoting: Any
    first_row: int
    lines_above: int
    names: list[str]
    sample: Rows
    numeric: set[int]

    def read(self, uses: Mapping[int, Use]) -> Iterator[Chunk]:
        done = 0
        try:
            for n_rows, columns in self._read_regular(uses):
                yield self.first_row + done + np.arange(n_rows), columns
                done += n_rows
        except (_Irregular, pa.ArrowInvalid, UnicodeError):
            yield from self._read_any(uses, done)

    def _read_regular(self, uses: Mapping[int, Use]) -> Iterator[tuple[int, list[pa.Array]]]:
        from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv, read_csv

        compression = infer_compression(self.path, "infer")
        widths = {len(row) for row in self.sample}
        if compression not in _ARROW_COMPRESSIONS or self.encoding == "utf_16" or len(widths) != 1:
            raise _Irregular
        width = widths.pop()
        if width < len(self.names) or self.separator == " ":
            raise _Irregular
        numbers = {i for i, use in uses.items() if i in self.numeric and self._is_float(i, use)}
        # Columns that are not used are read too: a stray quotation mark in one swallows whole rows.
        types = {str(i): pa.float64() if i in numbers else pa.binary() for i in range(width)}
        block = max(_LEAST_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * width)
        quote = self.quoting != csv.QUOTE_NONE and '"'
        arguments = (
            pa.input_stream(self.path, compression),
            ReadOptions(block_size=block, skip_rows=self.lines_above, column_names=list(types)),
            ParseOptions(
                delimiter=self.separator, quote_char=quote, newlines_in_values=True, ignore_empty_lines=False
            ),
            ConvertOptions(column_types=types, null_values=MISSING),
        )
        # Arrow uses every core only on a whole file. A look at one column may stop after the first block.
        whole = not compression and self.path.stat().st_size <= _MOST_BYTES_AT_ONCE and len(uses) > 1
        batches = read_csv(*arguments).to_batches() if whole else open_csv(*arguments)
        n_read = 0
        for batch in gathered(batches, chunk_rows(width * _BLOCKS_A_CHUNK)):
            columns = batch.columns
            self._check_regular(batch, [i for i in range(width) if i not in numbers], self.first_row + n_read)
            n_read += len(batch)
            yield len(batch), [columns[i] if i in numbers else self._text(columns[i]) for i in uses]

    def _is_float(self, position: int, use: Use) -> bool:
        """Long fractions, such as probabilities, are not codes like 250.10, whose spelling matters."""
        free = use in ("auto", "spare")
        return use == "number" or (free and any(_LONG_FRACTION.search(row[position]) for row in self.sample))

    def _text(self, cells: pa.Array) -> pa.Array:
        return cells.cast(pa.string()) if self.encoding == "utf_8" else decoded(cells, self.encoding)

    def _check_regular(self, batch: pa.RecordBatch, texts: list[int], first_row: int) -> None:
        broken: set[int] = set()
        for position in texts:
            data = batch[position].buffers()[2]
            content = data.to_pybytes() if data else b""
            if content and position >= len(self.names):
                raise _Irregular
            if b' "' in content and pc.any(pc.match_substring_regex(batch[position], '^ +"')).as_py():
                raise _Irregular  # Arrow takes a quotation mark after a space for part of the cell
            if b"\n" in content or b"\r" in content:
                broken.update(
                    pc.indices_nonzero(pc.match_substring_regex(batch[position], "[\r\n]")).to_pylist()
                )
        rows = sorted(broken)
        for row, cells in zip(rows, batch.take(pa.array(rows, pa.int64())).to_pylist(), strict=True):
            shown = [
                cell.decode(errors="replace") if isinstance(cell, bytes) else "0" for cell in cells.values()
            ]
            self._refuse_swallowed_rows(shown, first_row + row)

    def _read_any(self, uses: Mapping[int, Use], skipped: int) -> Iterator[Chunk]:
        with open_text(self.path, self.encoding) as file:
            lines = islice(file.handle, self.lines_above, None)
            reader = csv.reader(lines, delimiter=self.separator, quoting=self.quoting, skipinitialspace=True)
            for _ in islice(reader, skipped):
                pass
            number, line = self.first_row + skipped, reader.line_num
            while True:
                rows: list[list[str]] = []
                for row in islice(reader, chunk_rows(len(self.names) * _PYTHON_CELLS_COST)):
                    if reader.line_num > line + 1:
                        self._refuse_swallowed_rows(row, number + len(rows))
                    if len(row) > len(self.names):
                        self._refuse_surplus(row, number + len(rows))
                    line = reader.line_num
                    rows.append(row)
                if not rows:
                    return
                columns = [*zip_longest(self.names, *rows)]
                yield number + np.arange(len(rows)), [self._array(columns[i][1:], i, number) for i in uses]
                number += len(rows)

    def _array(self, cells: tuple[str, ...], position: int, first_row: int) -> pa.Array:
        try:
            return pa.array(cells, pa.string())
        except UnicodeEncodeError as error:
            problem = 'the text is not in the encoding of the rows above. Save the file as "CSV UTF-8"'
            raise BadColumn(position, problem, first_row + cells.index(error.object)) from None

    def _refuse_surplus(self, row: list[str], number: int) -> None:
        """Where every line ends with a separator, a cell too many moves the last one under no name."""
        unnamed_end = not self.names[-1].strip() and len(row) > max(map(len, self.sample[:1]), default=0)
        if filled(row[len(self.names) - unnamed_end :]):
            raise InputError(
                f"{self.path}: row {number} has more cells than the header has names. "
                f"Name every column, and put quotes around cells that hold {self.separator!r}."
            )

    def _refuse_swallowed_rows(self, row: list[str], number: int) -> None:
        """A note may run over several lines, unless one of those lines is plainly a row of the table."""
        notes = {i for i, cell in enumerate(row) if "\n" in cell or "\r" in cell}
        first, *later = self.separator.join(row).splitlines()
        own = first.split(self.separator)
        for line in later if len(own) >= len(self.names) else ():
            cells = line.split(self.separator)
            if len(cells) >= len(self.names) and cells[0].strip():
                compared = (i for i in range(len(self.names)) if i == 0 or i not in notes)
                if all(self._fits(cells[i], i, own) for i in compared):
                    raise InputError(
                        f"{self.path}: a cell in row {number} runs on through the rows below. "
                        "Look for a stray quotation mark."
                    )

    def _fits(self, cell: str, position: int, own_row: list[str]) -> bool:
        seen = self._shapes[position] | {
            shape(own) for own in own_row[position : position + 1] if own.strip()
        }
        return cell.strip() in MISSING or not seen or shape(cell) in seen

    @cached_property
    def _shapes(self) -> list[set[tuple[bool, bool, bool]]]:
        columns = zip_longest(self.names, *self.sample, fillvalue="")
        return [{shape(cell) for cell in {*column[1:]} if cell.strip()} for column in columns]
