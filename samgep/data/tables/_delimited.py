"""CSV and its relatives: the first lines settle the encoding, the separator and the header."""

import csv
import re
from collections.abc import Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from pandas.io.common import get_handle

from samgep._columns import Header, fold
from samgep._errors import InputError
from samgep.data.tables._cells import MISSING, PLAIN_NUMBER, decimal_mark
from samgep.data.tables._delimited_rows import Layout, open_text
from samgep.data.tables._encoding import encoding_of
from samgep.data.tables._header import Name, Rows, filled, find_header
from samgep.data.tables._sheet import SAMPLE_ROWS, Sheet

_SEPARATORS = "\t;,|"
_SCAN_BYTES = 1 << 20
_LONGEST_CELL = 2**31 - 1  # the csv module's own limit is shorter than some clinical notes
_LINES_TO_CHOOSE_BY = 60


def open_delimited(path: Path, expected: Sequence[Name], verbatim: Sequence[str]) -> Sheet:
    csv.field_size_limit(_LONGEST_CELL)
    encoding = encoding_of(_first_foreign_bytes(path))
    with open_text(path, encoding) as file:
        lines = list(islice(file.handle, SAMPLE_ROWS))
    if not "".join(lines).strip():
        raise InputError(f"{path} is empty.")
    if "\0" in lines[0].rstrip("\0\r\n"):
        raise InputError(f'{path} is not text. Save it as "CSV UTF-8", or check the ending of its name.')
    _mend_tabs(lines)
    separator = _separator(lines[:_LINES_TO_CHOOSE_BY], expected)
    quoting: Any = csv.QUOTE_MINIMAL
    rows, ends = _split(lines, separator, quoting)
    header = find_header(rows, expected)[0]
    names, quoted = rows[header], '"' in lines[ends[header] - 1]
    # Athena writes its vocabulary with tabs and no quoting, and a name may start with a lone quote.
    athena = {"concept_name", "concept_synonym_name"} & {*map(fold, names)}
    if separator == "\t" and not quoted and athena:
        quoting = csv.QUOTE_NONE
        rows, ends = _split(lines, separator, quoting)
    body = [row for row in rows[header + 1 :] if filled(row)]
    # R's write.table gives the row names no cell in the header.
    one_longer = {len(row) for row in body} == {len(names) + 1} and body[0][-1]
    if (quoted or separator == " ") and one_longer and len({row[0] for row in body}) == len(body):
        names = ["", *names]
    columns = [column[1:] for column in zip_longest(names, *body, fillvalue="")][: len(names)]
    decimal, numeric = _numbers(columns, Header(names), verbatim)
    layout = Layout(
        path,
        encoding,
        separator,
        quoting,
        first_row=header + 2,
        lines_above=ends[header],
        names=names,
        sample=body,
        # Arrow reads plain numbers fastest, but takes 1.200 for 1.2 whatever the rest of the file shows.
        numeric=set() if separator == ";" or decimal == "," else numeric,
    )
    while len(names) > 1 and not names[-1].strip() and not filled(columns[len(names) - 1]):
        names = names[:-1]
    return Sheet(
        names,
        layout.read,
        lambda position: [cell.strip() for cell in columns[position]],
        decimal or ("." if separator in ", " else None),
        untyped=True,
    )


def _first_foreign_bytes(path: Path) -> bytes:
    """The first lines that are not plain ASCII: in a long export, the only accent may come late."""
    with get_handle(path, "rb", compression="infer", is_text=False) as file:
        while block := file.handle.read(_SCAN_BYTES):
            if not block.isascii():
                whole = block + file.handle.readline(_SCAN_BYTES)
                return whole + b"\0" * (len(whole) % 2)  # UTF-16's line end has a second byte
    return b""


def _mend_tabs(lines: list[str]) -> None:
    """An editor may have turned the header's tabs into spaces."""
    names = lines[0].split()
    if (
        "\t" not in lines[0]
        and "  " in lines[0]
        and {line.count("\t") + 1 for line in lines[1:]} == {len(names)}
    ):
        lines[0] = "\t".join(names)


def _split(lines: list[str], separator: str, quoting: Any) -> tuple[list[list[str]], list[int]]:
    """The rows, and the number of the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    return list(rows), list(ends)


def _separator(lines: list[str], expected: Sequence[Name]) -> str:
    text = "".join(lines)
    fits = {mark: _fit_of(mark, lines, expected) for mark in _SEPARATORS if mark in text or mark == ","}
    best = max(fits, key=lambda mark: fits[mark])
    if not fits[best][1] and " " in text:
        # Spaces, R's default, separate columns only where nothing else does, and in every row alike.
        hits, splits, n_regular = _fit_of(" ", lines, expected)
        if splits and hits >= fits[best][0] and n_regular == sum(bool(line.strip()) for line in lines) > 1:
            return " "
    return best


def _fit_of(separator: str, lines: list[str], expected: Sequence[Name]) -> tuple[int, bool, int]:
    """How well a separator explains the first lines: names found, then rows as wide as the header."""
    rows = _split(lines, separator, csv.QUOTE_MINIMAL)[0]
    header, hits = find_header(rows, expected)
    if len(rows[header]) < 2:
        return hits, False, separator == ","
    return hits, True, sum(len(row) - len(rows[header]) in (0, 1) for row in rows[header:])


def _numbers(columns: Rows, header: Header, verbatim: Sequence[str]) -> tuple[str | None, set[int]]:
    """The decimal mark that the first cells show, and the columns in which they are all plain numbers."""
    codes = {position for name in verbatim for position in header.find(name)}
    distinct = {i: {*column} for i, column in enumerate(columns) if i not in codes}
    cells = set().union(*distinct.values())
    plain = {*filter(re.compile(PLAIN_NUMBER).fullmatch, cells)}
    allowed = plain | {*MISSING}
    numeric = {i for i, found in distinct.items() if found <= allowed and not found.isdisjoint(plain)}
    # One number with a point says as much as thousands of them.
    telling = {cell.strip() for cell in cells - plain} | {*islice(filter(_shows_point, plain), 1)}
    return decimal_mark(telling), numeric


def _shows_point(cell: str) -> bool:
    return decimal_mark([cell]) == "."
