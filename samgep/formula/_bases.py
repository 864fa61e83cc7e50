"""Polynomial bases, scaled as R's `poly` scales them."""

from dataclasses import dataclass

import numpy as np

from samgep._arrays import Floats

MAX_DEGREE = 24


@dataclass(frozen=True)
class OrthogonalPolynomials:
    """Polynomials of degree 1 and up that are orthonormal on the values that they were fitted to.

    Each follows from the two before it: `norm[k] p[k+1] = (x - centre[k]) p[k] - norm[k-1] p[k-1]`.
    """

    count: int
    centres: tuple[float, ...]
    norms: tuple[float, ...]

    @classmethod
    def fit(cls, values: Floats, degree: int) -> "OrthogonalPolynomials":
        centres, norms = [], [0.0]
        previous, current = np.zeros(len(values)), np.full(len(values), len(values) ** -0.5)
        for _ in range(degree):
            centres.append(float(values @ current**2))
            following = (values - centres[-1]) * current - norms[-1] * previous
            norms.append(float(np.linalg.norm(following)))
            previous, current = current, following / norms[-1]
        return cls(len(values), tuple(centres), tuple(norms))

    def __call__(self, values: Floats) -> Floats:
        columns = [np.zeros(len(values)), np.full(len(values), self.count**-0.5)]
        for centre, last_norm, norm in zip(self.centres, self.norms, self.norms[1:], strict=False):
            columns.append(((values - centre) * columns[-1] - last_norm * columns[-2]) / norm)
        return np.array(columns[2:]).T
