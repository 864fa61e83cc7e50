"""Each file format, through its library, as a Sheet."""

import csv
import lzma
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from samgep._errors import InputError, MissingExtraError
from samgep._files import StrPath
from samgep.data.tables._delimited import open_delimited
from samgep.data.tables._excel import EXCEL, open_excel
from samgep.data.tables._header import Name
from samgep.data.tables._parquet import PARQUET, open_parquet
from samgep.data.tables._r import R_FILES, open_r
from samgep.data.tables._sas_stata import SAS_AND_STATA, open_sas_or_stata
from samgep.data.tables._sheet import BadColumn, Chunk, Sheet, Use

FOREIGN = (*EXCEL, *R_FILES, *SAS_AND_STATA)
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


def is_parquet(source: StrPath) -> bool:
    """Whether a path would be read as Parquet: by its ending, or because it is a folder."""
    return Path(source).suffix.lower() in PARQUET or Path(source).is_dir()


def open_file(source: StrPath, expected: Sequence[Name], verbatim: Sequence[str]) -> Sheet:
    """Open a file by its ending. `verbatim` columns hold codes, which say nothing of the decimal mark."""
    path = Path(source)
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if is_parquet(source):
        return open_parquet(source)
    if suffix not in FOREIGN:
        return open_delimited(path, expected, verbatim)
    with _foreign_library(path):
        if suffix in SAS_AND_STATA:
            sheet = open_sas_or_stata(path)
        else:
            sheet = (open_excel if suffix in EXCEL else open_r)(path, expected)

    def read(uses: Mapping[int, Use]) -> Iterator[Chunk]:
        with _foreign_library(path):
            return iter([*sheet.read(uses)])

    return replace(sheet, read=read)


@contextmanager
def _foreign_library(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and R classes, which no table needs
            yield
    except (InputError, MissingExtraError, BadColumn):
        raise
    except Exception as error:  # these libraries share no narrower class
        reason = str(error) or "it is damaged, or of another kind"
        raise InputError(f"{path} cannot be read as a {path.suffix.lower()} file: {reason}") from error
