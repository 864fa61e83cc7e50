"""The sampling frame: which patients a round of review was drawn from.

The log records the frame's size and a sketch of its ids, which names no patient. Each id falls in one of as
many slots as the frame has patients, and the sketch says which of the first 256 slots are filled. A patient
who falls in an empty one was not in the frame. A table that is larger than the frame is known by its size.
Of the others, this finds 97% of those with 250 patients or more of whom one in 25 is new, and never objects
to a part of the frame.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

from samgep._arrays import Ints

FRAME_COLUMNS = ("frame_drawn", "frame_size", "frame_sketch")
SLOTS = 256
# The letter keeps a spreadsheet from reading the sketch as a number.
SKETCH = rf"f[0-9a-f]{{{SLOTS // 4}}}"


def id_hashes(ids: Iterable[str]) -> Ints:
    digests = b"".join(blake2b(text.encode(), digest_size=4).digest() for text in ids)
    return np.frombuffer(digests, "<u4").astype(np.int64)


def frame_columns(hashes: Ints, drawn: int) -> dict[str, object]:
    """The columns that record, in the log, a draw from the patients with these `id_hashes`."""
    sketch = f"f{_filled(hashes, len(hashes)):0{SLOTS // 4}x}"
    return dict(zip(FRAME_COLUMNS, (drawn, len(hashes), sketch), strict=True))


def has_outsiders(hashes: Ints, size: int, sketch: str) -> bool:
    """Whether any of these patients is seen to lie outside the frame."""
    return bool(_filled(hashes, size) & ~int(sketch.removeprefix("f"), 16))


def _filled(hashes: Ints, size: int) -> int:
    slots = hashes % size
    return sum(1 << int(slot) for slot in np.unique(slots[slots < SLOTS]))
