"""Whether fits can be tested against each other."""

import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from samgep._arrays import Bools, Floats
from samgep._errors import InputError
from samgep.model.regression._fit import Fit

# A column lies within a model if less than this share of its length is left unexplained.
UNEXPLAINED = 1e-6
AnyFit = TypeVar("AnyFit", bound=Fit)


def require_same_rows(fits: Sequence[Fit]) -> None:
    """Likelihoods compare only across fits of one kind to the same values of the response."""
    first = fits[0]
    for fit in fits[1:]:
        if type(fit) is not type(first):
            raise InputError("anova compares gls fits with gls fits, and glm fits with glm fits.")
        if fit.nobs != first.nobs:
            raise InputError(
                f"{first.formula!r} was fitted to {first.nobs} rows and {fit.formula!r} to {fit.nobs}. "
                "Fit both to the rows that have a value in every column of either."
            )
        ours, theirs = ((one.fittedvalues + one.resid).dropna().to_numpy() for one in (first, fit))
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, atol=1e-10 * np.abs(ours).max()):
            raise InputError(
                f"{first.formula!r} and {fit.formula!r} do not have the same response in the same rows."
            )


def spans(larger: Floats, smaller: Floats) -> bool:
    """Whether each column of `smaller` is a combination of those of `larger`."""
    basis = np.linalg.qr(larger)[0]
    left = smaller - basis @ (basis.T @ smaller)
    return bool((np.linalg.norm(left, axis=0) <= UNEXPLAINED * np.linalg.norm(smaller, axis=0)).all())


def testable(fits: Sequence[AnyFit], sizes: Sequence[int], holds: Callable[[AnyFit, AnyFit], bool]) -> Bools:
    """For each fit, whether it and the one before it are a model and a special case of that model.

    `sizes` counts each fit's parameters, and `holds(larger, smaller)` tells a special case.
    """
    found = [False]
    for (first, first_size), (second, second_size) in pairwise(zip(fits, sizes, strict=True)):
        nested = holds(first, second) if first_size > second_size else holds(second, first)
        if not nested:
            warnings.warn(
                f"Neither {first.formula!r} nor {second.formula!r} is a special case of the other, "
                "so they have no test. Compare their AIC.",
                stacklevel=4,
            )
        found.append(nested and first_size != second_size)
    return np.array(found)
