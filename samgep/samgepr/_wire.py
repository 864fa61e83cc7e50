"""R's values as bytes, and as Python's. R/R/wire.R is the other end.

A value is its type and length, its elements, and then its attributes as names and values. Numbers are
little-endian and cross exactly. Nothing in a value is run.
"""

from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from samgep._errors import InputError

NULL, LOGICAL, INTEGER, DOUBLE, CHARACTER, RAW, LIST = range(7)
NA_INTEGER, NA_INTEGER64 = -(2**31), -(2**63)
SECONDS_A_DAY = 86_400
# R keeps whole numbers up to here exactly, in its doubles.
LARGEST_EXACT = 2**53


def read(file: BinaryIO) -> Any:
    """The next value: a vector as a Series, a data frame as a DataFrame, and a named list as a dict."""
    kind, length = _numbers(file, "<i4", 2).tolist()
    if kind == NULL:
        return None
    elements: Any
    if kind == LIST:
        elements = [read(file) for _ in range(length)]
    elif kind == RAW:
        elements = file.read(length)
    elif kind == CHARACTER:
        missing, size = _numbers(file, "?", length), _numbers(file, "<i4", 1)[0]
        text = file.read(size).decode(errors="replace").split("\0")[:-1]
        elements = pd.Series(text, dtype=object).mask(missing, None)
    else:
        elements = _numbers(file, "<f8" if kind == DOUBLE else "<i4", length)
    attributes = {read(file)[0]: read(file) for _ in range(_numbers(file, "<i4", 1)[0])}
    return _as_python(kind, elements, attributes)


def _numbers(file: BinaryIO, dtype: str, count: int) -> np.ndarray:
    return np.frombuffer(bytearray(file.read(count * np.dtype(dtype).itemsize)), dtype)


def _as_python(kind: int, elements: Any, attributes: dict[str, Any]) -> Any:
    classes = set(attributes.get("class", ()))
    if kind == LIST and "data.frame" in classes:
        return pd.DataFrame(dict(enumerate(elements))).set_axis(attributes["names"].tolist(), axis=1)
    if kind == LIST and "names" in attributes:
        return dict(zip(attributes["names"], elements, strict=True))
    if kind in (LIST, RAW, CHARACTER):
        return elements
    if "factor" in classes:
        codes, ordered = np.maximum(elements, 0) - 1, "ordered" in classes
        return pd.Series(pd.Categorical.from_codes(codes, attributes["levels"].tolist(), ordered))
    if kind == DOUBLE and "integer64" not in classes:
        # R's NA is a kind of NaN that makes NumPy's arithmetic warn.
        elements[np.isnan(elements)] = np.nan
    if classes & {"Date", "POSIXct"}:
        seconds = pd.Series(elements * (SECONDS_A_DAY if "Date" in classes else 1))
        if np.isinf(seconds).any():
            raise InputError("A date is infinite. Use NA where there is none.")
        return pd.Series((seconds * 1e6).round().to_numpy().astype("datetime64[us]"))
    if "integer64" in classes:
        elements, missing = elements.view("<i8"), elements.view("<i8") == NA_INTEGER64
    elif kind == DOUBLE:
        return pd.Series(elements)
    else:
        missing = elements == NA_INTEGER
    values = pd.Series(elements.astype(bool if kind == LOGICAL else np.int64))
    return values.convert_dtypes().mask(missing) if missing.any() else values


def write(value: Any, file: BinaryIO) -> None:
    """Write a DataFrame as a data frame, a dict as a named list, and a Series, list or scalar as a vector."""
    if value is None:
        file.write(_integers(NULL, 0))
        return
    kind, elements, attributes = _as_r(value)
    file.write(_integers(kind, len(elements)))
    if kind == LIST:
        for element in elements:
            write(element, file)
    elif kind == CHARACTER:
        text = "".join(f"{cell}\0" for cell in elements.fillna("")).encode()
        file.write(elements.isna().to_numpy().tobytes() + _integers(len(text)) + text)
    else:
        file.write(elements if kind == RAW else elements.astype("<f8" if kind == DOUBLE else "<i4").tobytes())
    file.write(_integers(len(attributes)))
    for pair in attributes.items():
        for part in pair:
            write(part, file)


def _integers(*values: int) -> bytes:
    return np.array(values, "<i4").tobytes()


def _as_r(value: Any) -> tuple[int, Any, dict[str, Any]]:
    if isinstance(value, bytes):
        return RAW, value, {}
    if isinstance(value, pd.DataFrame):
        # These two numbers are R's short form of the row names 1 to n.
        attributes = {"class": "data.frame", "row.names": pd.array([None, -len(value)], dtype="Int64")}
        return LIST, [column for _, column in value.items()], _names(value.columns) | attributes
    if isinstance(value, Mapping):
        return LIST, list(value.values()), _names(value)
    column = pd.Series(value).infer_objects()
    if isinstance(column.dtype, pd.CategoricalDtype):
        classes = ["ordered", "factor"] if column.cat.ordered else ["factor"]
        codes = np.where(column.isna(), NA_INTEGER, column.cat.codes.to_numpy(np.int32) + 1)
        return INTEGER, codes, {"levels": list(map(str, column.cat.categories)), "class": classes}
    if column.dtype.kind == "M":
        moments = column.dt.tz_localize(None).to_numpy("datetime64[us]")
        seconds = (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")
        if not np.nan_to_num(seconds % SECONDS_A_DAY).any():
            return DOUBLE, seconds / SECONDS_A_DAY, {"class": "Date"}
        return DOUBLE, seconds, {"class": ["POSIXct", "POSIXt"], "tzone": "UTC"}
    if column.dtype.kind == "b":
        return LOGICAL, column.astype("Int32").to_numpy(np.int32, na_value=NA_INTEGER), {}
    if column.dtype.kind in "iu" and not (column.abs() >= -NA_INTEGER).any():
        return INTEGER, column.to_numpy(np.int32, na_value=NA_INTEGER), {}
    if column.dtype.kind == "f" or (column.dtype.kind in "iu" and column.abs().max() <= LARGEST_EXACT):
        return DOUBLE, column.to_numpy(np.float64, na_value=np.nan), {}
    return CHARACTER, column.astype(object).map(str, na_action="ignore").astype(object), {}


def _names(names: Any) -> dict[str, Any]:
    return {"names": list(map(str, names))}
