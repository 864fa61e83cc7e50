"""Embeddings of windowed records: the paper's skip-gram and GloVe, and PMI-SVD."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from samgep._errors import seed_of
from samgep._progress import track
from samgep.embeddings import Embedding, pmi_of_pairs, project_on_eigenvectors
from samgep.mce._kernels import TILE, shuffled_pieces, train_glove
from samgep.mce._lanes import LANES, for_lane_pairs, lane_of
from samgep.mce._records import Records
from samgep.mce._skip_gram import train_skip_gram
from samgep.mce._training import batches, check_settings, small_vectors, thread_pool

WINDOWS_AT_ONCE = 4096
PAIRS_AT_ONCE = 2**18
GLOVE_RATE = 0.05


def skip_gram(
    records: Records,
    *,
    dimensions: int = 128,
    epochs: int = 30,
    threads: int | None = None,
    random_state: int | None = 0,
) -> Embedding:
    """Skip-gram with five negative samples (Mikolov et al. 2013); a concept's context is its window.

    A window of more than 16 concepts is sampled, and gives a concept at most 240 contexts an epoch.

    Args:
        records: The windows of concepts.
        dimensions: The length of each vector.
        epochs: Passes over the data.
        threads: The most cores to use; by default, all. The result is the same for any number.
        random_state: The seed.

    Returns:
        A vector for each concept.
    """
    check_settings(dimensions, epochs=epochs)
    rng = np.random.default_rng(random_state)
    shuffle = partial(rng.permutation, len(records))
    windows = batches("skip-gram", shuffle, items=len(records), size=WINDOWS_AT_ONCE, epochs=epochs)
    sequences: Iterator[Any] = (
        (*shuffled_pieces(records.members, records.offsets, batch, rng), left) for batch, left in windows
    )
    frequencies = np.bincount(records.members, minlength=len(records.concepts)).astype(np.float64)
    closeness = np.minimum(np.arange(TILE), 1.0)
    vectors = train_skip_gram(sequences, frequencies, closeness, dimensions, threads, rng)
    return Embedding(records.concepts, vectors)


def glove(
    records: Records,
    *,
    dimensions: int = 128,
    x_max: float = 100.0,
    epochs: int = 30,
    threads: int | None = None,
    random_state: int | None = 0,
) -> Embedding:
    """GloVe (Pennington et al. 2014): the sum of each concept's two vectors.

    Args:
        records: The windows of concepts.
        dimensions: The length of each vector.
        x_max: Pairs that share this many windows or more get full weight.
        epochs: Passes over the data.
        threads: The most cores to use; by default, all. The result is the same for any number.
        random_state: The seed.

    Returns:
        A vector for each concept.
    """
    check_settings(dimensions, x_max=x_max, epochs=epochs)
    rng = np.random.default_rng(random_state)
    size = len(records.concepts)
    pairs = records.cooccurrence.tocoo()
    order = rng.permutation(np.flatnonzero(pairs.row != pairs.col))
    cells = pairs.row.astype(np.int32), pairs.col.astype(np.int32), pairs.data.astype(np.float32)
    lane_pair = (LANES * lane_of.py_func(pairs.row) + lane_of.py_func(pairs.col)).astype(np.int8)[order]
    by_lanes = [[values[order[lane_pair == pair]] for values in cells] for pair in range(LANES**2)]
    vectors = small_vectors(2 * size, dimensions, rng) / 2
    biases, squares = np.zeros(2 * size), np.ones((2, 2 * size))
    parts = 1 + len(order) // PAIRS_AT_ONCE

    def train(part: int, lane: int, context_lane: int) -> None:
        own = by_lanes[LANES * lane + context_lane]
        batch = slice(len(own[0]) * part // parts, len(own[0]) * (part + 1) // parts)
        train_glove(vectors, biases, squares, *(values[batch] for values in own), float(x_max), GLOVE_RATE)

    with thread_pool(threads) as pool:
        for step in track(range(epochs * parts), "GloVe"):
            for_lane_pairs(pool, partial(train, step % parts))
    return Embedding(records.concepts, vectors[:size] + vectors[size:])


def pmi_svd(records: Records, *, dimensions: int = 128, random_state: int | None = 0) -> Embedding:
    """The positive PMI matrix projected on its leading singular vectors.

    Args:
        records: The windows of concepts.
        dimensions: The length of each vector.
        random_state: The seed.

    Returns:
        A vector for each concept.
    """
    check_settings(dimensions)
    pmi = pmi_of_pairs(records.cooccurrence)
    return Embedding(records.concepts, project_on_eigenvectors(pmi, dimensions, seed_of(random_state)))
