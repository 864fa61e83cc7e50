"""A Parquet table cut into blocks that can be read apart, even on other machines."""

import math
import os
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samgep._arrays import Ints
from samgep._files import StrPath
from samgep.data.tables._parquet import Block, group_starts, opened, parquet_parts
from samgep.data.tables._reader import Reader

# A block that starts within a row group decodes the rows before it too, so a group is cut into only a few,
# which keep several cores busy, unless they would be too long to hold.
_CUTS_OF_A_GROUP = 4
_SHORTEST_CUT, _LONGEST_CUT = 1 << 17, 1 << 20


def parquet_blocks(path: StrPath, key: str, rows: int) -> list[Block]:
    """Cut a Parquet file or folder only where no value of a column is on both sides.

    Args:
        path: The table.
        key: The column of ids whose rows must stay together.
        rows: The least number of rows in a block, except the last.

    Returns:
        Sources for `read_table`, in order. There is only one if the ids are mixed throughout.
    """
    cuts = _possible_cuts(path, key)
    parts, part_starts = parquet_parts(os.path.abspath(path)), [0]
    cheap_starts: list[int] = []
    for part in parts:
        with opened(part) as file:
            starts = (part_starts[-1] + group_starts(file)).tolist()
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
        blocks.append(Block(os.path.abspath(path), tuple(within or parts), start + 1))
    return blocks


def _possible_cuts(path: StrPath, key: str) -> Ints:
    """The rows, from 0, above which every id has had its last row."""
    ids, firsts, lasts = [], [], []
    for rows, table in Reader(path, {key: "id"}, {}).chunks():
        coded = table[key].combine_chunks().dictionary_encode(null_encoding="encode")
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
