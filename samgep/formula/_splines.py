"""A formula's `bs` and `ns`: B-splines and natural cubic splines, with the columns that R gives."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from samgep._arrays import Floats
from samgep.formula._arguments import MAX_PIECES, Learn, as_list, present_values, switch, whole_number
from samgep.formula._bases import MAX_DEGREE
from samgep.formula._values import column_of, numbers

CUBIC = 3


@dataclass(frozen=True)
class Spline:
    """A basis of piecewise polynomials. A `natural` one is straight at and beyond its boundary."""

    inner_knots: tuple[float, ...]
    boundary: tuple[float, float]
    degree: int
    intercept: bool
    natural: bool

    @classmethod
    def fit(
        cls, x: Any, df: Any, knots: Any, boundary: Any, degree: int, intercept: bool, natural: bool
    ) -> Self:
        """Unless they are given, the knots cut the values within the boundary into equal shares."""
        values = present_values(x)
        ends = np.sort([values.min(), values.max()] if boundary is None else numbers(as_list(boundary)))
        if len(ends) != 2 or not np.isfinite(ends).all() or ends[0] == ends[1]:
            raise ValueError("it needs two different boundary knots, or values that differ")
        inner = np.sort(numbers(as_list(() if knots is None else knots)))
        if knots is None and df is not None:
            without_knots = (1 if natural else degree) + intercept
            pieces = whole_number(df, "df", without_knots, MAX_PIECES) - without_knots + 1
            within = values[(ends[0] <= values) & (values <= ends[1])]
            inner = np.quantile(within if len(within) else ends, np.arange(1, pieces) / pieces)
        if len(inner) >= MAX_PIECES:
            raise ValueError(f"it takes fewer than {MAX_PIECES} knots")
        if not ((ends[0] < inner) & (inner < ends[1])).all():
            raise ValueError(
                f"its knots must lie strictly between {ends[0]:g} and {ends[1]:g}. If many values are tied, "
                "lower df or give the knots"
            )
        return cls(tuple(inner.tolist()), (float(ends[0]), float(ends[1])), degree, intercept, natural)

    def __call__(self, values: Floats) -> Floats:
        """A row for each value. A missing value gives a missing row."""
        from scipy.interpolate import BSpline

        low, high = self.boundary
        knots = np.r_[[low] * (self.degree + 1), self.inner_knots, [high] * (self.degree + 1)]
        # All the B-splines add up to 1, so the first is left to the model's own intercept.
        mixture = np.eye(len(knots) - self.degree - 1)[:, 0 if self.intercept else 1 :]
        curves = BSpline(knots, mixture, self.degree)
        if not self.natural:
            return curves(values)
        # The mixtures with no curvature at either end are those at right angles to both ends' curvatures.
        rotation = np.linalg.qr(curves(self.boundary, nu=2).T, mode="complete")[0]
        curves = BSpline(knots, mixture @ rotation[:, 2:], self.degree)
        nearest = values.clip(low, high)
        return curves(nearest) + (values - nearest)[:, None] * curves(nearest, nu=1)


def natural_spline(
    x: Any,
    df: Any = None,
    knots: Any = None,
    intercept: Any = False,
    Boundary_knots: Any = None,
    *,
    learn: Learn,
) -> Floats:
    fit = partial(Spline.fit, x, df, knots, Boundary_knots, CUBIC, switch(intercept), natural=True)
    return learn(fit)(column_of(x))


def b_spline(
    x: Any,
    df: Any = None,
    knots: Any = None,
    degree: Any = float(CUBIC),
    intercept: Any = False,
    Boundary_knots: Any = None,
    *,
    learn: Learn,
) -> Floats:
    degree = whole_number(degree, "the degree", 1, MAX_DEGREE)
    fit = partial(Spline.fit, x, df, knots, Boundary_knots, degree, switch(intercept), natural=False)
    return learn(fit)(column_of(x))
