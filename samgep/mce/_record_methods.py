"""Embeddings of windowed records: the paper's skip-gram and GloVe, and PMI-SVD."""

import numpy as np

from samgep.embeddings import Embedding, pmi_of_pairs, project_on_eigenvectors
from samgep.mce._kernels import TILE, shuffled_pieces, train_glove, train_sequences
from samgep.mce._records import Records
from samgep.mce._training import (
    SKIP_GRAM_RATE,
    Step,
    check_settings,
    descend,
    noise_table,
    small_vectors,
)

GLOVE_RATE = 0.05


def skip_gram(
    records: Records, *, dimensions: int = 128, epochs: int = 30, threads: int = 1, random_state: int = 0
) -> Embedding:
    """Skip-gram with five negative samples (Mikolov et al. 2013); a concept's context is its window.

    A window of more than 16 concepts is sampled, and gives a concept at most 240 contexts an epoch.
    More than one thread is faster, but then the same seed no longer gives the same vectors.
    """
    check_settings(dimensions, epochs=epochs, threads=threads)
    rng = np.random.default_rng(random_state)
    noise = noise_table(np.bincount(records.members).astype(np.float64), rng)
    vectors = small_vectors(len(records.concepts), dimensions, rng)
    contexts = np.zeros_like(vectors)
    closeness = np.minimum(np.arange(TILE), 1.0)

    def start_epoch() -> Step:
        order = rng.permutation(len(records))

        def step(batch: slice, left: float, rng: np.random.Generator) -> None:
            tokens, offsets = shuffled_pieces(records.members, records.offsets, order[batch], rng)
            train_sequences(vectors, contexts, tokens, offsets, closeness, noise, SKIP_GRAM_RATE * left, rng)

        return step

    descend("skip-gram", start_epoch, items=len(records), batch=8192, epochs=epochs, threads=threads, rng=rng)
    return Embedding(records.concepts, vectors)


def glove(
    records: Records,
    *,
    dimensions: int = 128,
    x_max: float = 100.0,
    epochs: int = 30,
    threads: int = 1,
    random_state: int = 0,
) -> Embedding:
    """GloVe (Pennington et al. 2014): the sum of each concept's two vectors.

    Pairs that share `x_max` windows or more get full weight.
    More than one thread is faster, but then the same seed no longer gives the same vectors.
    """
    check_settings(dimensions, x_max=x_max, epochs=epochs, threads=threads)
    rng = np.random.default_rng(random_state)
    size = len(records.concepts)
    pairs = records.cooccurrence.tocoo()
    order = rng.permutation(np.flatnonzero(pairs.row != pairs.col))
    rows, columns = pairs.row[order].astype(np.int32), pairs.col[order].astype(np.int32)
    counts = pairs.data[order].astype(np.float32)
    vectors = small_vectors(2 * size, dimensions, rng) / 2
    biases, squares = np.zeros(2 * size), np.ones((2, 2 * size))

    def step(batch: slice, left: float, rng: np.random.Generator) -> None:
        train_glove(
            vectors, biases, squares, rows[batch], columns[batch], counts[batch], float(x_max), GLOVE_RATE
        )

    descend("GloVe", lambda: step, items=len(rows), batch=2**18, epochs=epochs, threads=threads, rng=rng)
    return Embedding(records.concepts, vectors[:size] + vectors[size:])


def pmi_svd(records: Records, *, dimensions: int = 128, random_state: int = 0) -> Embedding:
    """The positive PMI matrix projected on its leading singular vectors."""
    check_settings(dimensions)
    pmi = pmi_of_pairs(records.cooccurrence)
    return Embedding(records.concepts, project_on_eigenvectors(pmi, dimensions, random_state))
