"""The paper's embeddings of a knowledge graph: SVD, node2vec and LINE."""

from functools import partial

import numpy as np

from samgep._arrays import Floats, Ints
from samgep._errors import InputError
from samgep.embeddings import DENSE_SIZE, Embedding, fix_signs, project_on_eigenvectors
from samgep.mce._graph import Graph
from samgep.mce._kernels import NEGATIVES, train_edges
from samgep.mce._skip_gram import train_skip_gram
from samgep.mce._training import (
    batches,
    check_settings,
    noise_table,
    proportional_sample,
    small_vectors,
    thread_pool,
    unit_rows,
)
from samgep.mce._walks import random_walks

WALKS_AT_ONCE = 4096
EDGES_AT_ONCE = 2**15
LINE_RATE = 0.3
LINE_ORDERS = {"first": (1,), "second": (2,), "both": (1, 2)}


def svd(graph: Graph, *, dimensions: int = 128, random_state: int | None = 0) -> Embedding:
    """The adjacency matrix projected on its leading singular vectors.

    Args:
        graph: The concepts and their edges.
        dimensions: The length of each vector.
        random_state: The seed.

    Returns:
        A vector for each concept.
    """
    check_settings(dimensions)
    if len(graph) <= max(DENSE_SIZE, 2 * dimensions):
        return Embedding(graph.concepts, project_on_eigenvectors(graph.adjacency, dimensions))
    from scipy.sparse.linalg import eigsh

    # A sparse graph's singular values lie too close together for randomized SVD: use Lanczos.
    start = np.random.default_rng(random_state).standard_normal(len(graph), dtype=np.float32)
    values, axes = eigsh(graph.adjacency.astype(np.float32), dimensions, v0=start, tol=1e-5)
    return Embedding(graph.concepts, fix_signs((axes * values)[:, np.argsort(-np.abs(values))]))


def node2vec(
    graph: Graph,
    *,
    dimensions: int = 128,
    p: float = 1.0,
    q: float = 1.0,
    walks: int = 10,
    walk_length: int = 10,
    context: int = 10,
    epochs: int = 1,
    threads: int | None = None,
    random_state: int | None = 0,
) -> Embedding:
    """Skip-gram on `walks` random walks of `walk_length` steps from each concept (Grover and Leskovec 2016).

    Args:
        graph: The concepts and their edges.
        dimensions: The length of each vector.
        p: A high value makes a walk slow to step back.
        q: A high value keeps a walk near the concept that it came from.
        walks: The walks from each concept in an epoch.
        walk_length: The steps in a walk.
        context: Concepts up to this many steps apart are trained as a pair.
        epochs: Passes over the data.
        threads: The most cores to use; by default, all. The result is the same for any number.
        random_state: The seed.

    Returns:
        A vector for each concept.
    """
    check_settings(
        dimensions,
        p=p,
        q=q,
        walks=walks,
        walk_length=walk_length,
        context=context,
        epochs=epochs,
    )
    nodes = walk_length + 1
    rng = np.random.default_rng(random_state)
    adjacency = graph.adjacency
    cumulative = np.concatenate([[0], np.cumsum(adjacency.data)])
    connected = np.flatnonzero(graph.degrees).astype(np.int32)

    def walk_from(starts: Ints) -> Ints:
        return random_walks(
            adjacency.indptr, adjacency.indices, cumulative, starts, nodes, float(p), float(q), rng
        ).ravel()

    # word2vec shrinks its window at random; this is each distance's chance of staying inside.
    closeness = 1 - (np.arange(min(context, walk_length) + 1) - 1) / context
    closeness[0] = 0

    def shuffle() -> Ints:
        return rng.permuted(np.tile(connected, (walks, 1)), axis=1).ravel()

    frequencies = np.bincount(walk_from(connected), minlength=len(graph)).astype(np.float64)
    starts = batches("node2vec", shuffle, items=walks * len(connected), size=WALKS_AT_ONCE, epochs=epochs)
    sequences = ((walk_from(batch), nodes * np.arange(len(batch) + 1), left) for batch, left in starts)
    vectors = train_skip_gram(sequences, frequencies, closeness, dimensions, threads, rng)
    return Embedding(graph.concepts, vectors)


def line(
    graph: Graph,
    *,
    dimensions: int = 128,
    order: str = "both",
    epochs: int = 5,
    threads: int | None = None,
    random_state: int | None = 0,
) -> Embedding:
    """LINE (Tang et al. 2015), with five negative samples an edge.

    Args:
        graph: The concepts and their edges.
        dimensions: The length of each vector.
        order: "first" (neighbours are alike), "second" (concepts with the same neighbours are alike)
            or "both" (half of the dimensions each, and a core each).
        epochs: An epoch samples each edge twice on average, by weight.
        threads: The most cores to use; by default, all. The result is the same for any number.
        random_state: The seed.

    Returns:
        A vector for each concept.
    """
    check_settings(dimensions, epochs=epochs)
    if order not in LINE_ORDERS:
        raise InputError(f"order must be first, second or both, not {order!r}.")
    rng = np.random.default_rng(random_state)
    proximities = LINE_ORDERS[order][:dimensions]
    widths = map(len, np.array_split(np.arange(dimensions), len(proximities)))
    with thread_pool(threads) as pool:
        parts = pool.map(partial(_line_order, graph, epochs), proximities, widths, rng.spawn(2))
        return Embedding(graph.concepts, np.hstack([unit_rows(part) for part in parts]))


def _line_order(graph: Graph, epochs: int, order: int, dimensions: int, rng: np.random.Generator) -> Floats:
    edges = graph.adjacency.tocoo()
    noise = noise_table(graph.degrees, rng)
    vectors = small_vectors(order * len(graph), dimensions, rng)
    squares = np.full(len(vectors), 1e-8, np.float32)
    offset = len(vectors) - len(graph)

    def shuffle() -> Ints:
        return rng.permutation(proportional_sample(edges.data, edges.nnz, rng))

    name = f"LINE, order {order}"
    for chosen, left in batches(name, shuffle, items=edges.nnz, size=EDGES_AT_ONCE, epochs=epochs):
        targets = rng.choice(noise, (len(chosen), 1 + NEGATIVES))
        targets[:, 0] = edges.col[chosen]
        train_edges(vectors, squares, offset, edges.row[chosen], targets, LINE_RATE * left)
    return vectors[: len(graph)]
