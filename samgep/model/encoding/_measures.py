"""Features that are not counts, such as laboratory values, on a scale that ignores their unit and skew."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from samgep._arrays import Bools, Floats, Ints
from samgep._compile import compiled

# The quantiles of a feature's non-zero values that are kept. Values beyond the outer two count as those.
LEVELS = ndtr(np.linspace(-2.5, 2.5, 21))
# Each is the mean of this many distinct values, so that the model file holds no patient's own.
BLURRED = 4
# Gives a measure about the spread of a common code's log count.
SCALE = 0.4
# The quantiles come from about this many cells at most.
MOST_CELLS = 2**22


@dataclass(frozen=True)
class Measures:
    """Normal scores, interpolated between `knots` and shifted so that 0 stays 0 and sparse data sparse.

    `position` is each feature's row in `knots` and `scores`, or -1 if it is not a measure.
    """

    position: Ints
    knots: Floats
    scores: Floats

    def __post_init__(self) -> None:
        # The compiled loop checks nothing, and these arrays may come from a file.
        if self.knots.shape != self.scores.shape or self.position.max() >= len(self.knots):
            raise ValueError("the measures' knots do not match their features")

    @classmethod
    def fit(cls, counts: sparse.csr_array, chosen: Bools) -> "Measures | None":
        if not chosen.any():
            return None
        columns = counts[:: 1 + counts.nnz // MOST_CELLS][:, np.flatnonzero(chosen)].tocsc()
        fits = [_fit_one(values, columns.shape[0]) for values in np.split(columns.data, columns.indptr[1:-1])]
        knots, scores = (np.array(part) for part in zip(*fits, strict=True))
        return cls(np.where(chosen, np.cumsum(chosen) - 1, -1), knots, scores)

    def transform(self, columns: Ints, values: Floats) -> None:
        """Replace the measures among the cells of a sparse matrix."""
        _interpolate(self.position[columns], values, self.knots, self.scores)


def _fit_one(present: Floats, rows: int) -> tuple[Floats, Floats]:
    present = np.sort(present) if len(present) else np.zeros(1)
    knots, distinct = np.quantile(present, LEVELS), np.unique(present)
    if len(distinct) > len(LEVELS):
        means = np.convolve(distinct, np.full(BLURRED, 1 / BLURRED), "valid")
        knots = means[(np.searchsorted(distinct, knots) - BLURRED // 2).clip(0, len(means) - 1)]
    points = np.append(knots, 0.0)
    ranks = (np.searchsorted(present, points, "left") + np.searchsorted(present, points, "right")) / 2
    ranks += (rows - len(present)) * (1 + np.sign(points)) / 2
    scores = SCALE * ndtri((ranks + 0.5) / (rows + 1))
    return knots, scores[:-1] - scores[-1]


@compiled()
def _interpolate(measure: Ints, values: Floats, knots: Floats, scores: Floats) -> None:
    for cell in range(len(values)):
        row, value = measure[cell], values[cell]
        if row >= 0 and value != 0:
            below = 0
            for knot in range(1, knots.shape[1] - 1):
                below += knots[row, knot] <= value
            low, high = knots[row, below], knots[row, below + 1]
            share = 1.0 if value >= high else 0.0 if value <= low else (value - low) / (high - low)
            values[cell] = (1 - share) * scores[row, below] + share * scores[row, below + 1]
