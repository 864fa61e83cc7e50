"""What the gradient-trained methods share: starting values, negative samples, batches and threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from joblib import cpu_count

from samgep._arrays import Floats, Ints
from samgep._errors import InputError
from samgep._progress import track

MAX_DIMENSIONS = 4096
NOISE_POWER = 0.75
MIN_BATCHES = 32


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


def batches(
    name: str, shuffle: Callable[[], Ints], *, items: int, size: int, epochs: int
) -> Iterator[tuple[Ints, float]]:
    """Each epoch's items in batches, as `shuffle` orders them, each with the share of training left."""
    size = max(1, min(size, items * epochs // MIN_BATCHES))
    starts = range(0, items, size)
    for epoch, start in track(product(range(epochs), starts), name, epochs * len(starts)):
        if start == 0:
            order = shuffle()
        yield order[start : start + size], 1 - (epoch + start / items) / epochs


def thread_pool(threads: int | None) -> ThreadPoolExecutor:
    """One thread for each core, unless `threads` says otherwise."""
    if threads is not None and threads < 1:
        raise InputError(f"threads must be a positive number, not {threads}.")
    return ThreadPoolExecutor(threads or cpu_count())
