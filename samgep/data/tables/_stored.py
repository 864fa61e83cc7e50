"""Columns as binary formats store them, brought to the few types that the rest of the reader knows."""

import uuid
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from samgep.data.tables import _cells
from samgep.data.tables._sheet import Use
from samgep.data.tables._times import are_dates

_UUID_BYTES = 16
_TEXT = (pa.large_string(), pa.string_view(), pa.null())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


def plain(cells: pa.Array, use: Use) -> pa.Array:
    """Text, numbers, booleans, times, or, where any kind will do, categories."""
    free = use in ("auto", "spare")
    if isinstance(cells, pa.ExtensionArray):
        cells = cells.storage
    kind = cells.type
    if pa.types.is_dictionary(kind):
        levels = plain(cells.dictionary, use)
        return _categories(levels, cells.indices, kind.ordered) if free else levels.take(cells.indices)
    if kind in _TEXT:
        return cells.cast(pa.string())
    if kind in _BYTES or (pa.types.is_fixed_size_binary(kind) and not pa.types.is_decimal(kind)):
        return _cells.by_distinct(
            cells, lambda values: pa.array(map(_spelled, values.to_pylist()), pa.string())
        )
    if pa.types.is_decimal(kind):
        return _cells.by_distinct(cells, lambda distinct: _from_decimal(distinct, use))
    if pa.types.is_float16(kind):
        cells = cells.cast(pa.float32())
    # Widened bit for bit, a time of 0.7 would be 0.699999988, and fall in the period before its own.
    if cells.type == pa.float32() and use in ("time", "auto"):
        return _cells.by_distinct(cells, lambda distinct: distinct.cast(pa.string()).cast(pa.float64()))
    return cells


def _spelled(value: bytes) -> str:
    """Some programs store text as bytes. Other bytes are a UUID or a hash."""
    text = value.decode(errors="surrogateescape")
    if "".join(text.split()).isprintable():
        return text
    return str(uuid.UUID(bytes=value)) if len(value) == _UUID_BYTES else value.hex()


def _categories(levels: pa.Array, indices: pa.Array, ordered: bool) -> pa.Array:
    """Levels that differ only in their padding become one, and an empty level is missing."""
    coded = (_cells.tidy(levels) if pa.types.is_string(levels.type) else levels).dictionary_encode()
    return pa.DictionaryArray.from_arrays(coded.indices.take(indices), coded.dictionary, ordered=ordered)


def _from_decimal(distinct: pa.Array, use: Use) -> pa.Array:
    """Through text, which keeps every digit of an id, and gives the nearest float to any other number."""
    text = pa.array([f"{number:f}" for number in distinct.to_pylist()], pa.string())
    text = pc.replace_substring_regex(text, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
    if use in ("text", "id", "integer"):
        return text
    whole = use != "number" and distinct.type.scale <= 0
    return _cells.settle_ids(text) if whole else text.cast(pa.float64())


def labelled(cells: pa.Array, labels: Mapping[Any, str], use: Use) -> pa.Array:
    """Values with the labels of Stata, SAS or R's haven. The use decides which of the two is meant."""
    if not labels or (pa.types.is_string(cells.type) and use not in ("auto", "spare")):
        return cells
    if pa.types.is_floating(cells.type):
        cells = _cells.null_where(cells, pc.is_nan(cells))
    present = pc.unique(cells).drop_null().to_pylist()
    # A measurement has labels for a few special values at most, such as 999 for "unknown".
    if use == "integer" or 2 * sum(value in labels for value in present) <= len(present):
        return cells
    values = pa.array(sorted(present), cells.type)
    spelled = zip(values.to_pylist(), _cells.to_text(values).to_pylist(), strict=True)
    names = pa.array([labels.get(value) or text for value, text in spelled], pa.string())
    # Stata's `encode` numbers text from 1 in alphabetical order, be it "no" and "yes", counts or dates.
    numeric = _cells.all_match(names, "(?i)" + "|".join([_cells.PLAIN_NUMBER, *_cells.YES, *_cells.NO]))
    if (use == "number" and not numeric) or (use == "time" and not (numeric or _all_dates(names))):
        return cells
    if use in ("text", "id") and len(pc.unique(names)) < len(names):
        return cells  # labels that group values would merge patients or codes
    return pa.DictionaryArray.from_arrays(pc.index_in(cells, values), names)


def _all_dates(names: pa.Array) -> bool:
    return all(are_dates(names[i : i + 1]) for i in range(len(names)))
