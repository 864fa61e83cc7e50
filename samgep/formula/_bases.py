"""Polynomial and spline bases, scaled as R's `poly`, `bs` and `ns` scale them."""

from dataclasses import dataclass

import numpy as np

from samgep._arrays import Floats

CUBIC = 3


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


@dataclass(frozen=True)
class Spline:
    """B-splines on given knots. A natural one is a straight line beyond its boundary knots."""

    inner_knots: tuple[float, ...]
    boundary: tuple[float, float]
    degree: int
    intercept: bool
    natural: bool

    def __call__(self, values: Floats) -> Floats:
        from scipy.interpolate import BSpline

        low, high = self.boundary
        knots = np.r_[[low] * (self.degree + 1), self.inner_knots, [high] * (self.degree + 1)]
        # All the B-splines sum to 1, so the first is left out beside an intercept.
        mixtures = np.eye(len(knots) - self.degree - 1)[:, (0 if self.intercept else 1) :]
        if not self.natural:
            return BSpline(knots, mixtures, self.degree)(values)
        # Keep the mixtures of B-splines that have no curvature at either end.
        curvature = BSpline(knots, mixtures, self.degree)(self.boundary, nu=2)
        straight_ended = np.linalg.qr(curvature.T, mode="complete")[0][:, len(curvature) :]
        spline = BSpline(knots, mixtures @ straight_ended, self.degree)
        within = np.clip(values, low, high)
        basis, beyond = spline(within), np.flatnonzero(np.abs(values - within) > 0)
        basis[beyond] += (values - within)[beyond, None] * spline(within[beyond], nu=1)
        return basis
