import numpy as np
import pytest
from scipy import sparse

from samgep.stats._gram import gram


@pytest.mark.parametrize("density", [0.05, 0.6])
def test_gram_matches_dense_algebra(density):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(300, 12)) * (rng.random((300, 12)) < density)
    np.testing.assert_allclose(gram(sparse.csr_array(dense)), dense.T @ dense, atol=1e-12)
