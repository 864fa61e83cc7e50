"""A command may replace its own earlier output, and nothing else.

Each kind of output has a test that recognises it by its content. A table to which the user has added a
column, such as labels, is no longer the command's own.
"""

import os
import re
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from samgep._errors import InputError

Recogniser = Callable[[Path], bool]
_OPENING_BYTES = 4096
_FIGURE_BYTES = 2**25


def check_output(path: Path, own: Recogniser, *inputs: Path | None) -> None:
    """Refuse to write `path` if it is one of the `inputs`, or exists and `own` does not recognise it."""
    for source in filter(None, inputs):
        if path.resolve() == source.resolve() or (
            path.exists() and source.exists() and path.samefile(source)
        ):
            raise InputError(f"{path} is one of the inputs. Choose another name for the output.")
    if blocking := [parent for parent in path.parents if parent.is_file()]:
        raise InputError(f"{blocking[0]} is a file, and the output needs a folder of that name.")
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Name a file for the output.")
    if not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Choose another name for the output.")
    if path.stat().st_size and not _recognised(path, own):
        raise InputError(
            f"{path} exists, and is not this command's earlier output, so it is left as it is. "
            "Move it, or choose another name for the output."
        )


def _recognised(path: Path, own: Recogniser) -> bool:
    try:
        return own(path)
    except (ValueError, OSError, EOFError, zipfile.BadZipFile):
        return False


def table_of(*required: str, optional: Iterable[str] = ()) -> Recogniser:
    """Recognise a table with all the `required` columns and no others but the `optional` ones.

    Each optional name is a regular expression, such as `r"held_out_\\w+"`. Even `".*"` admits no `label`.
    """
    allowed = re.compile("|".join([*map(re.escape, required), *optional]), re.DOTALL)

    def recognise(path: Path) -> bool:
        columns = header(path)
        extra = set(columns) - set(required)
        return set(required) <= set(columns) and "label" not in extra and all(map(allowed.fullmatch, extra))

    return recognise


def header(path: Path) -> list[str]:
    """The column names of a table as samgep writes it."""
    import pandas as pd
    import pyarrow.parquet

    from samgep.data.tables import separator_for

    separator = separator_for(path)
    if separator is None:
        return pyarrow.parquet.read_schema(path).names
    return pd.read_csv(path, sep=separator, nrows=0).columns.tolist()


def text_with(pattern: str) -> Recogniser:
    """Recognise a text file by a regular expression that is found near its start."""

    def recognise(path: Path) -> bool:
        with path.open("rb") as file:
            return re.search(pattern.encode(), file.read(_OPENING_BYTES)) is not None

    return recognise


def figure(path: Path) -> bool:
    """Recognise a PNG, PDF or SVG file by the maker's name that `save_figure` puts in it."""
    with path.open("rb") as file:
        return b"samgep, with Matplotlib" in file.read(_FIGURE_BYTES)


def model_file(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return "model.json" in archive.namelist()


def vectors_file(path: Path) -> bool:
    """Recognise an embedding: word2vec text, which opens with two numbers, or a table."""
    return text_with(r"\A\d+ \d+\r?\n")(path) or table_of("concept", "v1", optional=[r"v\d+"])(path)
