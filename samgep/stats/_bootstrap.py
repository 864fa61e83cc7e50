"""The bootstrap over patients that every interval of a metric shares."""

from collections.abc import Iterator

import numpy as np

from samgep._arrays import Floats
from samgep._progress import track

REPLICATES = 1000
TAILS = (0.025, 0.975)
CELLS_AT_ONCE = 500_000


def times_drawn(patients: int, cases: int, seed: int, replicates: int = REPLICATES) -> Iterator[Floats]:
    """How often each patient is drawn, as patients x samples, in batches that keep scoring `cases` small."""
    rng = np.random.default_rng(seed)
    batch = max(8, CELLS_AT_ONCE // max(patients, cases))
    for done in track(range(0, replicates, batch), "Bootstrap batches"):
        size = min(batch, replicates - done)
        drawn = rng.integers(patients, size=(patients, size)) * size + np.arange(size)
        yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)
