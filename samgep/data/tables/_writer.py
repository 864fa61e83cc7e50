"""Tables written whole or not at all, whose text a spreadsheet will not run."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from pandas.io.common import get_handle

from samgep._errors import InputError
from samgep._files import StrPath, atomic_path
from samgep.data.tables import _cells, _formats


def write_table(frame: pd.DataFrame, path: StrPath) -> None:
    """Write a frame without its index, as Parquet, TSV or CSV by the file's ending.

    In text files, an apostrophe goes before text that a spreadsheet would run as a formula.
    `read_table` takes it off again.
    """
    separator = separator_for(path)
    frame = frame.rename(columns=str)
    with atomic_path(path) as scratch:
        if separator is None:
            frame.to_parquet(scratch, index=False)
            return
        for position, dtype in enumerate(frame.dtypes):
            if dtype.kind == "O" and not isinstance(dtype, pd.SparseDtype):
                codes, distinct = pd.factorize(frame.iloc[:, position])
                text = _guarded(pa.array(map(str, distinct), pa.string())).take(
                    pa.array(codes, mask=codes < 0)
                )
                frame.isetitem(position, text.to_numpy(zero_copy_only=False))
        header = _guarded(pa.array(list(frame.columns), pa.string())).to_pylist()
        frame.to_csv(scratch, sep=separator, index=False, header=header, lineterminator="\n")


def write_parts(parts: Iterator[pa.Table], schema: pa.Schema, path: StrPath) -> None:
    """The same for a table of numbers and text that is too large to hold."""
    separator = separator_for(path)
    with atomic_path(path) as scratch:
        if separator is None:
            with pq.ParquetWriter(scratch, schema) as writer:
                for part in parts:
                    writer.write_table(part)
            return
        header = _guarded(pa.array(schema.names)).to_pylist()
        with get_handle(scratch, "wb", compression="infer", is_text=False) as file:
            for number, part in enumerate(parts):
                columns = [_guarded(cells) if cells.type == pa.string() else cells for cells in part.columns]
                options = pyarrow.csv.WriteOptions(include_header=number == 0, delimiter=separator)
                pyarrow.csv.write_csv(pa.table(columns, names=header), file.handle, options)


def separator_for(path: StrPath) -> str | None:
    """The separator that this file name asks for; None for Parquet."""
    suffixes = [suffix.lower() for suffix in Path(path).suffixes] or [""]
    if Path(path).is_dir() or suffixes[-1] in (*_formats.EXCEL, *_formats.R_FILES, *_formats.SAS_AND_STATA):
        raise InputError(f"Cannot write {path}: name a file that ends in .csv, .tsv or .parquet.")
    return None if suffixes[-1] in _formats.PARQUET else "\t" if ".tsv" in suffixes else ","


def _guarded(text: pa.Array) -> pa.Array:
    text = pc.replace_substring_regex(text, "\r\n?", "\n")  # a bare CR would go unquoted, and end the row
    formula = pc.match_substring_regex(text, f"^{_cells.FORMULA}")
    risky = pc.and_not(formula, _cells.matches(text, _cells.PLAIN_NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
