"""Pointwise mutual information, and a cohort's own PMI-SVD-PCA embedding."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from samgep._arrays import Floats
from samgep.embeddings._decompose import DENSE_SIZE, project_on_eigenvectors
from samgep.embeddings._embedding import Embedding
from samgep.stats import gram

if TYPE_CHECKING:
    from samgep.data import Cohort

EIGENVECTORS = 1000
UBIQUITOUS = 0.9
BLOCK_CELLS = 20_000_000


def positive_pmi(pairs: sparse.csr_array, rows: Floats, columns: Floats, total: float) -> sparse.csr_array:
    """max(0, log((observed + 1) / (expected + 1))), with expected = rows[i] * columns[j] / total.

    The added one shrinks chance meetings of rare concepts, and pairs never seen together stay zero.
    """
    expected = np.repeat(rows / total, np.diff(pairs.indptr)) * columns[pairs.indices]
    values = np.maximum(np.log1p(pairs.data, dtype=np.float64) - np.log1p(expected), 0)
    pmi = sparse.csr_array((values, pairs.indices.copy(), pairs.indptr.copy()), shape=pairs.shape)
    pmi.eliminate_zeros()
    return pmi


def pmi_of_pairs(pairs: sparse.csr_array) -> sparse.csr_array:
    """Positive PMI, with each concept's rate taken as its share of all pairs."""
    margins = pairs.sum(axis=1)
    return positive_pmi(pairs, margins, margins, margins.sum())


def learn_embedding(cohort: Cohort, dimensions: int = 10) -> Embedding:
    """PMI-SVD-PCA of a cohort's features, which co-occur when both are non-zero in one row."""
    present = _presence(cohort.counts)
    n_rows, n_features = present.shape
    seen = np.bincount(present.indices, minlength=n_features).astype(np.float64)
    if n_features <= DENSE_SIZE:
        pmi = positive_pmi(sparse.csr_array(gram(present)), seen, seen, n_rows)
    else:
        by_feature = present.T.tocsr()
        step = max(1, BLOCK_CELLS // n_features)
        blocks = (slice(start, start + step) for start in range(0, n_features, step))
        pmi = sparse.vstack(
            [positive_pmi(by_feature[b] @ present, seen[b], seen, n_rows).astype(np.float32) for b in blocks],
            format="csr",
        )
    if n_features <= EIGENVECTORS:
        # Keeping every eigenvector only rotates the rows, which PCA undoes.
        vectors = pmi.toarray()
    else:
        # PCA over the whole vocabulary draws on the first few eigenvectors alone.
        vectors = project_on_eigenvectors(pmi, min(EIGENVECTORS, 10 * dimensions))
    return Embedding(
        cohort.features, Embedding(cohort.features, vectors).for_features(cohort.features, dimensions)
    )


def _presence(counts: sparse.csr_array) -> sparse.csr_array:
    """Ones where a feature is non-zero; for one that nearly always is, where it is above its mean."""
    n_rows, n_features = counts.shape
    present = counts.data != 0
    ubiquitous = np.bincount(counts.indices[present], minlength=n_features) > UBIQUITOUS * n_rows
    if ubiquitous.any():
        means = np.bincount(counts.indices, counts.data, n_features) / n_rows
        present &= counts.data > np.where(ubiquitous, means, -np.inf)[counts.indices]
    ones = sparse.csr_array((present.astype(np.float64), counts.indices, counts.indptr), shape=counts.shape)
    if not present.all():
        ones = ones.copy()
        ones.eliminate_zeros()
    return ones
