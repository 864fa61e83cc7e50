"""Embedding files: tables, and word2vec's text format."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from samgep._errors import InputError, listed
from samgep._files import StrPath, atomic_path
from samgep.data import read_table, write_table

WORD2VEC_ENDINGS = (".vec", ".w2v", ".txt")


def read_vectors(path: StrPath) -> pd.DataFrame:
    """The file's numbers, indexed by name."""
    if Path(path).suffix.lower() in WORD2VEC_ENDINGS:
        return _read_word2vec(Path(path))
    return read_table(path, key="concept", others="number").set_index("concept")


def write_vectors(vectors: pd.DataFrame, path: StrPath) -> None:
    if Path(path).suffix.lower() not in WORD2VEC_ENDINGS:
        write_table(vectors.reset_index(), path)
        return
    spaced = vectors.index[vectors.index.str.contains(r"\s")]
    if len(spaced):
        raise InputError(f"word2vec text cannot hold names with spaces, such as {listed(spaced)}. Use CSV.")
    # Arrow writes numbers several times as fast as Python, but would put quotes around the names.
    numbers, options = io.BytesIO(), pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
    pyarrow.csv.write_csv(pa.Table.from_pandas(vectors, preserve_index=False), numbers, options)
    numbers.seek(0)
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        file.write(b"%d %d\n" % vectors.shape)
        file.writelines(b"%s %s" % row for row in zip(map(str.encode, vectors.index), numbers, strict=True))


def _read_word2vec(path: Path) -> pd.DataFrame:
    names, rows = [], []
    with path.open(encoding="utf-8-sig") as file:
        lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
        number = 1
        try:
            count, dimensions = map(int, next(lines, (1, ""))[1].split())
            for number, line in lines:  # noqa: B007 - the message below names the line
                name, *values = line.strip().split()
                names.append(name)
                rows.append(np.array(values, dtype=np.float64).reshape(dimensions))
        except ValueError as error:
            raise InputError(
                f"Line {number} of {path.name} is not word2vec text: UTF-8, with the numbers of vectors and "
                "dimensions on the first line, then a name and its numbers on each. Tables end in .csv."
            ) from error
    if len(rows) != count:
        raise InputError(f"{path.name} announces {count} vectors but holds {len(rows)}.")
    return pd.DataFrame(np.array(rows), index=names)
