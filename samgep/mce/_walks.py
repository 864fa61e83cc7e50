"""node2vec's random walks, compiled."""

import numpy as np

from samgep._arrays import Floats, Ints
from samgep._compile import compiled

# Rejection sampling gives up after this many tries, and the step is drawn from all the neighbours.
REJECTIONS = 16


@compiled(inline="always")
def _draw(cumulative: Floats, start: int, stop: int, uniform: float) -> int:
    """A position in [start, stop), where position i has weight cumulative[i + 1] - cumulative[i]."""
    target = cumulative[start] + uniform * (cumulative[stop] - cumulative[start])
    while stop - start > 1:
        middle = (start + stop) // 2
        if cumulative[middle] <= target:
            start = middle
        else:
            stop = middle
    return start


@compiled(error_model="numpy")
def _bias(indptr: Ints, indices: Ints, previous: int, candidate: int, p: float, q: float) -> float:
    if candidate == previous:
        return 1 / p
    if q == 1:
        return 1.0
    stop = indptr[previous + 1]
    place = indptr[previous] + np.searchsorted(indices[indptr[previous] : stop], candidate)
    return 1.0 if place < stop and indices[place] == candidate else 1 / q


@compiled(error_model="numpy")
def random_walks(
    indptr: Ints,
    indices: Ints,
    cumulative: Floats,
    starts: Ints,
    length: int,
    p: float,
    q: float,
    rng: np.random.Generator,
) -> Ints:
    """node2vec's second-order walks, as (starts, length). Every start must have a neighbour."""
    walks = np.empty((len(starts), length), np.int32)
    ceiling = max(1 / p, 1.0, 1 / q)
    for walk in range(len(starts)):
        previous, node = -1, starts[walk]
        walks[walk, 0] = node
        for step in range(1, length):
            start, stop = indptr[node], indptr[node + 1]
            chosen = -1
            # Rejection needs no table per edge; the full scan bounds its cost at extreme p and q.
            for _ in range(REJECTIONS):
                candidate = indices[_draw(cumulative, start, stop, rng.random())]
                if (
                    previous < 0
                    or stop - start == 1
                    or (p == 1 and q == 1)
                    or rng.random() * ceiling < _bias(indptr, indices, previous, candidate, p, q)
                ):
                    chosen = candidate
                    break
            if chosen < 0:
                total = 0.0
                for edge in range(start, stop):
                    candidate = indices[edge]
                    weight = cumulative[edge + 1] - cumulative[edge]
                    weight *= _bias(indptr, indices, previous, candidate, p, q)
                    total += weight
                    if rng.random() * total <= weight:
                        chosen = candidate
            previous, node = node, chosen
            walks[walk, step] = node
    return walks
