"""Feature embeddings: the Embedding type, co-occurrence, and PMI-SVD-PCA."""

from samgep.embeddings._embed import embed
from samgep.embeddings._embedding import Embedding
from samgep.embeddings._pmi import learn_embedding

__all__ = ["Embedding", "embed", "learn_embedding"]
