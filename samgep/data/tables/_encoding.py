"""Bytes to text, in the encodings that Excel, R, SAS and Stata save."""

import pyarrow as pa

from samgep.data.tables._cells import by_distinct

# In order of trust: almost any bytes pass for Windows-1252, and UTF-16 counts only with its byte-order mark.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def encoding_of(sample: bytes) -> str:
    if sample.isascii():
        return ENCODINGS[0]
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    possible = [name for match in matches for name in match.could_be_from_charset if name in ENCODINGS]
    return min(possible or ENCODINGS, key=ENCODINGS.index)


def decoded(cells: pa.Array, encoding: str | None = None) -> pa.Array:
    """A column of bytes as text. Without an `encoding`, it has the one that its cells show."""

    def decode(distinct: pa.Array) -> pa.Array:
        values = distinct.to_pylist()
        codec = encoding or encoding_of(b"\n".join(values))
        return pa.array([value.decode(codec, "replace") for value in values], pa.string())

    return by_distinct(cells, decode)
