"""What the gradient-trained methods share: starting values, negative samples, and the threaded loop."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from samgep._arrays import Floats, Ints
from samgep._errors import InputError
from samgep._progress import track

MAX_DIMENSIONS = 4096
NOISE_POWER = 0.75
SKIP_GRAM_RATE = 0.025
MIN_BATCHES = 32

Step = Callable[[slice, float, np.random.Generator], None]


def check_settings(dimensions: int, **positive: float) -> None:
    """Refuse settings that are not positive, by name."""
    if not 1 <= dimensions <= MAX_DIMENSIONS:
        raise InputError(f"dimensions must be between 1 and {MAX_DIMENSIONS}, not {dimensions}.")
    for name, value in positive.items():
        if not 0 < value < np.inf:
            raise InputError(f"{name} must be a positive number, not {value}.")


def small_vectors(rows: int, dimensions: int, rng: np.random.Generator) -> Floats:
    """Uniform on +-1 / dimensions."""
    vectors = rng.random((rows, dimensions), dtype=np.float32)
    vectors -= 0.5
    vectors *= 2 / dimensions
    return vectors


def unit_rows(vectors: Floats) -> Floats:
    """Rows of length one, as float32. Zero rows stay zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    scale = 1 / np.where(lengths > 0, lengths, 1)
    return np.multiply(vectors, scale[:, None], out=np.empty(vectors.shape, np.float32))


def proportional_sample(weights: Floats, size: int, rng: np.random.Generator) -> Ints:
    """`size` sorted positions, each as often as its weight says, to within one."""
    ends = np.cumsum(weights, dtype=np.float64)
    ends = np.minimum(np.floor(ends / ends[-1] * size + rng.random()), size).astype(np.int64)
    return np.repeat(np.arange(len(weights), dtype=np.int32), np.diff(ends, prepend=0))


def noise_table(frequencies: Floats, rng: np.random.Generator) -> Ints:
    """A uniform draw from this table is a negative sample."""
    return proportional_sample(frequencies**NOISE_POWER, max(2**17, 8 * len(frequencies)), rng)


def descend(
    name: str,
    start_epoch: Callable[[], Step],
    *,
    items: int,
    batch: int,
    epochs: int,
    threads: int,
    rng: np.random.Generator,
) -> None:
    """Run each epoch's step on every slice of its items, with the share of training that is left.

    Threads update the vectors without locks (Hogwild), so only one thread gives repeatable results.
    """
    batch = max(1, min(batch, items * epochs // MIN_BATCHES))
    starts = range(0, items, batch)

    def batches(pool: ThreadPoolExecutor) -> Iterator[None]:
        for epoch in range(epochs):
            slices = [slice(start, start + batch) for start in starts]
            left = [1 - (epoch + start / items) / epochs for start in starts]
            yield from pool.map(start_epoch(), slices, left, rng.spawn(len(starts)))

    pool = ThreadPoolExecutor(threads)
    try:
        for _ in track(batches(pool), name, epochs * len(starts)):
            pass
    finally:
        pool.shutdown(cancel_futures=True)
