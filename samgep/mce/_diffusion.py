"""Diffusion embedding: random vectors, smoothed along the graph until each region shares a direction."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import gammaln

from samgep._arrays import Floats
from samgep._progress import track
from samgep.embeddings import Embedding
from samgep.mce._graph import Graph
from samgep.mce._training import check_settings, unit_rows

BLOCK_COLUMNS = 32
MAX_STEPS = 4096
PROBES = 8


def diffusion(
    graph: Graph,
    *,
    dimensions: int = 128,
    steps: int | None = None,
    cross_weight: float = 0.1,
    threads: int = 1,
    random_state: int = 0,
) -> Embedding:
    """Gaussian noise after `steps` of the lazy random walk, centred and scaled to length one.

    Two concepts are similar when walks from them end in the same places. Edges outside the hierarchy
    count `cross_weight` times their weight. By default, `steps` follows from the graph: it leaves no more
    distinct regions than `dimensions`. The result does not depend on `threads`.
    """
    check_settings(
        dimensions, steps=1 if steps is None else steps, cross_weight=cross_weight, threads=threads
    )
    adjacency = graph.adjacency * cross_weight + graph.hierarchy * (1 - cross_weight)
    adjacency = adjacency + sparse.diags_array((graph.degrees == 0).astype(np.float64))
    degrees = adjacency.sum(axis=1)
    scale = 1 / np.sqrt(degrees)
    # D^-1 A is similar to this symmetric matrix: (D^-1 A)^t D^-1/2 = D^-1/2 walk^t.
    walk = sparse.csr_array(
        sparse.diags_array(scale) @ adjacency @ sparse.diags_array(scale), dtype=np.float32
    )
    weights = _chebyshev_weights(steps or _steps_for(walk, degrees, dimensions))

    rng = np.random.default_rng(random_state)
    widths = np.diff([*range(0, dimensions, BLOCK_COLUMNS), dimensions])

    def smooth(width: int, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((len(graph), width), dtype=np.float32)
        return _chebyshev_series(walk, weights, noise)

    with ThreadPoolExecutor(threads) as pool:
        blocks = pool.map(smooth, widths, rng.spawn(len(widths)))
        vectors = np.hstack(list(track(blocks, "diffusion", len(widths))))
    vectors *= (scale / scale.min())[:, None]
    vectors -= np.average(vectors, axis=0, weights=degrees)
    return Embedding(graph.concepts, unit_rows(vectors))


def _chebyshev_weights(steps: int) -> Floats:
    """((1 + x) / 2)^steps as a Chebyshev series. The weights are binomial: 3.5 sqrt(steps) matter."""
    k = np.arange(min(steps, int(3.5 * np.sqrt(steps)) + 1) + 1)
    logs = gammaln(2 * steps + 1) - gammaln(steps + k + 1) - gammaln(steps - k + 1) - steps * np.log(4)
    return np.exp(logs) * np.where(k > 0, 2, 1)


def _chebyshev_series(matrix: sparse.csr_array, weights: Floats, start: Floats) -> Floats:
    """The sum of weights[k] T_k(matrix) start, by Clenshaw's recurrence."""
    double = matrix * np.float32(2)
    current, later = np.zeros_like(start), np.zeros_like(start)
    for weight in weights[:0:-1].astype(np.float32):
        earlier = double @ current
        earlier -= later
        earlier += np.multiply(start, weight, out=later)
        current, later = earlier, current
    return matrix @ current - later + np.float32(weights[0]) * start


def _steps_for(walk: sparse.csr_array, degrees: Floats, dimensions: int) -> int:
    """The first power of two at which the vectors have room for the regions that are left.

    Unrelated concepts have a chance cosine whose square is 1 / dimensions, and true cosines have a
    mean square of 1 / R, where R = trace(K)^2 / trace(K^2) is the effective rank of K = lazy^(2 steps).
    So the signal clears the noise once R is at most `dimensions`. Small graphs go on to sqrt(concepts).
    """
    size = len(degrees)
    regions = min(dimensions, np.sqrt(size))
    # Traces are estimated from random probes, less the part that never decays: one for each component.
    _, component = connected_components(walk, directed=False)
    shares = degrees / np.bincount(component, degrees)[component]
    stationary = sparse.csr_array((np.sqrt(shares), (component, np.arange(size))), dtype=np.float32)
    probes = np.random.default_rng(0).standard_normal((size, PROBES), dtype=np.float32) / PROBES**0.5
    probes = _chebyshev_series(walk, _chebyshev_weights(1), probes - stationary.T @ (stationary @ probes))
    steps = 1
    while steps < MAX_STEPS:
        trace = np.vdot(probes, probes)
        probes = _chebyshev_series(walk, _chebyshev_weights(steps), probes)
        if trace < 1 or trace**2 <= regions * np.vdot(probes, probes):
            break
        steps *= 2
    return steps
