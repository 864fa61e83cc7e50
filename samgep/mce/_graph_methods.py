"""The paper's embeddings of a knowledge graph: SVD, node2vec and LINE."""

import numpy as np
from scipy.sparse.linalg import eigsh

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep.embeddings import DENSE_SIZE, Embedding, fix_signs, project_on_eigenvectors
from samgep.mce._graph import Graph
from samgep.mce._kernels import NEGATIVES, random_walks, train_edges, train_sequences
from samgep.mce._training import (
    SKIP_GRAM_RATE,
    Step,
    check_settings,
    descend,
    noise_table,
    proportional_sample,
    small_vectors,
    unit_rows,
)

LINE_RATE = 0.3
LINE_ORDERS = {"first": (1,), "second": (2,), "both": (1, 2)}


def svd(graph: Graph, *, dimensions: int = 128, random_state: int = 0) -> Embedding:
    """The adjacency matrix projected on its leading singular vectors."""
    check_settings(dimensions)
    if len(graph) <= max(DENSE_SIZE, 2 * dimensions):
        return Embedding(graph.concepts, project_on_eigenvectors(graph.adjacency, dimensions))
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
    threads: int = 1,
    random_state: int = 0,
) -> Embedding:
    """Skip-gram on `walks` random walks of `walk_length` steps from each concept (Grover and Leskovec 2016).

    A high `p` makes a walk slow to step back; a high `q` keeps it near the concept it came from.
    More than one thread is faster, but then the same seed no longer gives the same vectors.
    """
    check_settings(
        dimensions,
        p=p,
        q=q,
        walks=walks,
        walk_length=walk_length,
        context=context,
        epochs=epochs,
        threads=threads,
    )
    nodes = walk_length + 1
    rng = np.random.default_rng(random_state)
    adjacency = graph.adjacency
    cumulative = np.concatenate([[0], np.cumsum(adjacency.data)])
    connected = np.flatnonzero(graph.degrees).astype(np.int32)

    def walk_from(starts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return random_walks(
            adjacency.indptr, adjacency.indices, cumulative, starts, nodes, float(p), float(q), rng
        ).ravel()

    noise = noise_table(np.bincount(walk_from(connected, rng)).astype(np.float64), rng)
    vectors = small_vectors(len(graph), dimensions, rng)
    contexts = np.zeros_like(vectors)
    # word2vec shrinks its window at random; this is each distance's chance of staying inside.
    closeness = 1 - (np.arange(min(context, walk_length) + 1) - 1) / context
    closeness[0] = 0

    def start_epoch() -> Step:
        order = rng.permuted(np.tile(connected, (walks, 1)), axis=1).ravel()

        def step(batch: slice, left: float, rng: np.random.Generator) -> None:
            tokens = walk_from(order[batch], rng)
            offsets = np.arange(0, len(tokens) + 1, nodes)
            train_sequences(
                vectors,
                contexts,
                tokens,
                offsets,
                closeness,
                noise,
                SKIP_GRAM_RATE * left,
                rng,
            )

        return step

    descend(
        "node2vec",
        start_epoch,
        items=walks * len(connected),
        batch=4096,
        epochs=epochs,
        threads=threads,
        rng=rng,
    )
    return Embedding(graph.concepts, vectors)


def line(
    graph: Graph,
    *,
    dimensions: int = 128,
    order: str = "both",
    epochs: int = 5,
    threads: int = 1,
    random_state: int = 0,
) -> Embedding:
    """LINE (Tang et al. 2015), with five negative samples an edge.

    `order` is "first" (neighbours are alike), "second" (concepts with the same neighbours are alike)
    or "both" (half of the dimensions each). An epoch samples each edge twice on average, by weight.
    More than one thread is faster, but then the same seed no longer gives the same vectors.
    """
    check_settings(dimensions, epochs=epochs, threads=threads)
    if order not in LINE_ORDERS:
        raise InputError(f"order must be first, second or both, not {order!r}.")
    rng = np.random.default_rng(random_state)
    shares = np.array_split(np.arange(dimensions), len(LINE_ORDERS[order]))
    parts = [
        unit_rows(_line_order(graph, proximity, len(share), epochs, threads, rng))
        for proximity, share in zip(LINE_ORDERS[order], shares, strict=True)
        if len(share)
    ]
    return Embedding(graph.concepts, np.hstack(parts))


def _line_order(
    graph: Graph, order: int, dimensions: int, epochs: int, threads: int, rng: np.random.Generator
) -> Floats:
    edges = graph.adjacency.tocoo()
    noise = noise_table(graph.degrees, rng)
    vectors = small_vectors(order * len(graph), dimensions, rng)
    squares = np.full(len(vectors), 1e-8, np.float32)
    offset = len(vectors) - len(graph)

    def start_epoch() -> Step:
        sample = rng.permutation(proportional_sample(edges.data, edges.nnz, rng))

        def step(batch: slice, left: float, rng: np.random.Generator) -> None:
            chosen = sample[batch]
            targets = rng.choice(noise, (len(chosen), 1 + NEGATIVES))
            targets[:, 0] = edges.col[chosen]
            train_edges(vectors, squares, offset, edges.row[chosen], targets, LINE_RATE * left)

        return step

    descend(
        f"LINE, order {order}",
        start_epoch,
        items=edges.nnz,
        batch=2**15,
        epochs=epochs,
        threads=threads,
        rng=rng,
    )
    return vectors[: len(graph)]
