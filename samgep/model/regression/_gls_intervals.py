"""Intervals for phi, the power and sigma, on the scales on which nlme takes them to be normal."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from samgep._arrays import Floats
from samgep.model.regression._gls_input import GLSRows

# Of finite differences: small enough for the curvature to be constant, and far above rounding error.
RELATIVE_STEP = 2e-4


class Scale(NamedTuple):
    """A parameter's map onto the whole line, and back."""

    forth: Callable[[Any], Any]
    back: Callable[[Any], Any]


def variance_intervals(
    data: GLSRows, estimates: dict[str, float], reml: bool, quantile: float
) -> pd.DataFrame:
    """Estimate, low and high of sigma, and of phi and the power if they are among the `estimates`."""
    from statsmodels.tools.numdiff import approx_hess3

    whole_gaps = not (data.gap % 1).any()
    scales = {
        "phi": Scale(np.arctanh, np.tanh) if whole_gaps else Scale(special.logit, special.expit),
        "power": Scale(np.asarray, np.asarray),
        "sigma": Scale(np.log, np.exp),
    }
    columns = np.column_stack([np.linalg.qr(data.design)[0], data.response])
    rows = len(columns) - reml * data.design.shape[1]

    @cache
    def least_squares(phi: float, power: float) -> tuple[float, float]:
        """The sum of squares at the best coefficients, and the log-likelihood's part that has no sigma."""
        whitened, log_jacobian = data.whitened(columns, phi, power)
        *pivots, residual = np.abs(np.diag(np.linalg.qr(whitened, mode="r")))
        return residual**2, log_jacobian - reml * np.log(pivots).sum()

    def log_likelihood(point: Floats) -> float:
        at = {name: float(scales[name].back(value)) for name, value in zip(estimates, point, strict=True)}
        squares, rest = least_squares(at.get("phi", 0.0), at.get("power", 0.0))
        return rest - rows * np.log(at["sigma"]) - squares / (2 * at["sigma"] ** 2)

    centre = np.array([scales[name].forth(value) for name, value in estimates.items()])
    errors = np.full(len(centre), np.nan)
    if np.isfinite(centre).all():
        steps = np.full(len(centre), RELATIVE_STEP)
        steps[0] *= max(1.0, abs(centre[0])) if "phi" in estimates else 1.0
        information = -approx_hess3(centre, log_likelihood, steps)
        if np.isfinite(information).all() and np.linalg.eigvalsh(information).min() > 0:
            errors = np.sqrt(np.diag(np.linalg.inv(information)))
    if np.isnan(errors).any():
        warnings.warn("The likelihood has no clear peak in phi and the power, so no intervals.", stacklevel=3)
    limits = [
        (value, *scales[name].back(middle + quantile * error * np.array([-1, 1])))
        for (name, value), middle, error in zip(estimates.items(), centre, errors, strict=True)
    ]
    return pd.DataFrame(limits, list(estimates), ["estimate", "low", "high"])
