"""Skip-gram on sequences of concepts: a graph's walks, or the windows of records."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from samgep._arrays import Floats, Ints
from samgep.mce._kernels import LANE_NEGATIVES, TILE, train_sequences
from samgep.mce._lanes import LANES, for_lane_pairs, lane_of
from samgep.mce._training import noise_table, small_vectors, thread_pool

# word2vec's learning rate at the start. It falls to 0 at the end.
RATE = 0.025


def train_skip_gram(
    sequences: Iterable[tuple[Ints, Ints, float]],
    frequencies: Floats,
    closeness: Floats,
    dimensions: int,
    threads: int | None,
    rng: np.random.Generator,
) -> Floats:
    """A vector for each concept.

    Args:
        sequences: Batches, each as its tokens, the offsets of its sequences, and the share of training left.
        frequencies: How often each concept occurs.
        closeness: The weight of a pair of tokens, by their distance.
    """
    noise = noise_table(frequencies, rng)
    noise_by_lane = [noise[lane_of.py_func(noise) == lane] for lane in range(LANES)]
    vectors = small_vectors(len(frequencies), dimensions, rng)
    contexts = np.zeros_like(vectors)

    def train(
        batch: tuple[Ints, Ints, Floats, float], drawn: dict[int, Ints], lane: int, context_lane: int
    ) -> None:
        if context_lane in drawn:
            share = len(noise_by_lane[context_lane]) / len(noise)
            train_sequences(vectors, contexts, *batch, lane, context_lane, drawn[context_lane], share)

    with thread_pool(threads) as pool:
        for tokens, offsets, left in sequences:
            shape = 1 + len(tokens) // TILE, LANE_NEGATIVES
            drawn = {lane: rng.choice(own, shape) for lane, own in enumerate(noise_by_lane) if len(own)}
            for_lane_pairs(pool, partial(train, (tokens, offsets, closeness, RATE * left), drawn))
    return vectors
