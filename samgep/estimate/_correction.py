"""The label correction, and its intervals.

A target is estimated three times: from the reviewed charts' labels, from the predictions for the same
charts, and from the predictions for everyone. The last two differ only by the luck of the draw, however
wrong the model is, so `labels - k * (predicted, reviewed - predicted, everyone)` is right for any `k`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from samgep._arrays import Floats
from samgep.estimate.estimators import Fit, Scale

# A calibrated model has k = 1; far larger values come from a few charts and only add noise.
LARGEST_K = 1.5
# Seeing no model error in 100 charts does not show that there is none. As in a mid-p interval,
# half an unforeseen event is added to what was seen.
UNSEEN_EVENTS = 0.5
FEWEST_DEGREES, MOST_DEGREES = 4.0, 1e12
LARGEST_LEVERAGE = 0.75
PATIENTS_AT_ONCE = 5000


class Limits(NamedTuple):
    """Estimates as they are reported."""

    estimate: Floats
    se: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Estimate:
    """Several estimates, each with what its interval needs."""

    value: Floats
    scale: Scale
    cohort_variance: Floats
    """What would remain with every chart reviewed."""
    review_variance: Floats
    step: Floats
    """How far one more reviewed chart with events would move the estimate."""
    gain: Floats
    """The share of the reviewed charts' own variance that the predictions removed."""
    degrees: Floats
    covariance: Floats | None
    """Of coefficients on the log scale; a curve has none."""
    long_tailed: bool = False
    """One patient can carry many events, so the variance is uncertain even without the model's errors."""

    @property
    def se(self) -> Floats:
        unforeseen = UNSEEN_EVENTS * self.gain * self.step**2
        return np.sqrt(self.cohort_variance + self.review_variance + unforeseen)

    @property
    def full_covariance(self) -> Floats:
        """With the squares of `se` on its diagonal."""
        assert self.covariance is not None
        return self.covariance + np.diag(self.se**2 - np.diag(self.covariance))

    @property
    def p(self) -> Floats:
        """Two-sided, against a coefficient of 0."""
        return 2 * special.stdtr(self.degrees, -np.abs(self.value / self.se))

    def with_charts(self, now: int, then: int, patients: int) -> "Estimate":
        """What is expected with `then` charts instead of `now`, if the model gets no better."""
        left = (patients / then - 1) / (patients / now - 1) if now < patients else 0.0
        return replace(
            self,
            review_variance=self.review_variance * left,
            step=self.step * now / then,
            gain=self.gain * (left > 0),
            degrees=self.degrees * then / now,
        )

    def interval(self, tail: float) -> Limits:
        """Limits that each leave out the chance `tail`. A log scale is undone, except in `se`.

        Several proportions or counts are one curve, which can only rise.
        """
        variance = self.cohort_variance + self.review_variance
        normal, student = -special.ndtri(tail), -special.stdtrit(self.degrees, tail)
        if self.scale == "log":
            low, high = np.exp(self.value - student * self.se), np.exp(self.value + student * self.se)
            return Limits(np.exp(self.value), self.se, low, high)

        from scipy.optimize import isotonic_regression

        # Score intervals, binomial (Wilson's) or Poisson, at the sample size that the variance implies.
        # They allow for the skew of event counts; the t quantile allows for that of the model's errors.
        bounded = self.scale == "proportion"
        ceiling = 1.0 if bounded else np.inf
        value = np.clip(self.value, 0, ceiling)
        unit_variance = value * (1 - bounded * value)
        # Late in a curve an event weighs more than most did; an unforeseen one may fall early or late.
        typical = _dispersion(variance / np.maximum(1 - self.gain, 1e-9), unit_variance, self.step)
        dispersion = _dispersion(variance, unit_variance, np.sqrt(self.step * np.minimum(self.step, typical)))
        quantile = student if self.long_tailed else normal + self.gain * (student - normal)
        pull = quantile**2 * dispersion
        margin = np.sqrt(pull * unit_variance + pull**2 / 4)
        limits = [(value + pull / 2 + side * margin) / (1 + bounded * pull) for side in (-1, 1)]
        # One set of weights for all three curves keeps their order.
        value, low, high = (
            np.clip(isotonic_regression(curve, weights=1 / dispersion).x, 0, ceiling)
            for curve in (value, *limits)
        )
        return Limits(value, self.se, np.minimum(low, value), np.maximum(high, value))


def census(fit: Fit, patients: int) -> Estimate:
    """A textbook estimate from every patient, each of weight one."""
    blocks = (slice(first, first + PATIENTS_AT_ONCE) for first in range(0, patients, PATIENTS_AT_ONCE))
    variance = np.sum([(fit.influence_of(block) ** 2).sum(axis=0) for block in blocks], axis=0)
    none = np.zeros_like(variance)
    covariance = fit.influence.T @ fit.influence if fit.scale == "log" else None
    return Estimate(fit.value, fit.scale, variance, none, fit.step, none, none + MOST_DEGREES, covariance)


def uncorrected(fit: Fit, weights: Floats) -> Estimate:
    """The weighted estimate from the reviewed charts alone."""
    return _estimate(fit, weights, fit.value, fit.influence)


def corrected(labels: Fit, predicted: Fit, everyone: Floats, weights: Floats) -> Estimate:
    """Sharpen the estimate from `labels` with the same charts' `predicted` one and the cohort's."""
    stands_for = weights[:, None] - 1
    leverage = _sampling_factor(weights) * predicted.influence
    products, squares = leverage * labels.influence, leverage * predicted.influence
    k = _slope(products.sum(axis=0), squares.sum(axis=0))
    # Each chart is judged by the k of the others, which removes the bias and the optimism of tuning k.
    k_without = _slope(products.sum(axis=0) - products, squares.sum(axis=0) - squares)
    value = labels.value - k * (predicted.value - everyone)
    value -= (stands_for * (k_without - k) * predicted.influence).sum(axis=0)
    return _estimate(labels, weights, value, labels.influence - k_without * predicted.influence)


def _estimate(labels: Fit, weights: Floats, value: Floats, errors: Floats) -> Estimate:
    pairs = _sampling_factor(weights) * len(weights) / (len(weights) - 1)
    # A regression bends towards its few charts, and their residuals understate their errors (as in HC2).
    pairs /= 1 - np.reshape(np.minimum(labels.leverage, LARGEST_LEVERAGE), (-1, 1))
    cohort = weights @ labels.influence**2
    shares = pairs * errors**2
    review = shares.sum(axis=0)
    alone = cohort + (pairs * labels.influence**2).sum(axis=0)
    # Satterthwaite: few degrees of freedom when a few charts carry the variance.
    spread = len(weights) * shares.var(axis=0)
    degrees = np.divide(
        2 * (cohort + review) ** 2, spread, out=np.full_like(review, MOST_DEGREES), where=spread > 0
    )
    covariance = None
    if labels.scale == "log":
        covariance = (labels.influence.T * weights) @ labels.influence + errors.T @ (pairs * errors)
    return Estimate(
        value,
        labels.scale,
        cohort,
        review,
        step=labels.step * (weights @ weights) / weights.sum(),
        gain=np.clip(1 - np.divide(cohort + review, alone, out=np.ones_like(alone), where=alone > 0), 0, 1),
        degrees=np.clip(degrees, FEWEST_DEGREES, MOST_DEGREES),
        covariance=covariance,
    )


def _dispersion(variance: Floats, unit_variance: Floats, step: Floats) -> Floats:
    """One over the effective sample size, with the unforeseen events counted in."""
    return (variance + UNSEEN_EVENTS * step**2 + 1e-24) / (unit_variance + UNSEEN_EVENTS * step + 1e-12)


def _sampling_factor(weights: Floats) -> Floats:
    """The factor of each chart's squared error in the variance that comes from reviewing a sample."""
    return (weights * np.maximum(weights - 1, 0))[:, None]


def _slope(products: Floats, squares: Floats) -> Floats:
    slope = np.divide(products, squares, out=np.zeros_like(products), where=squares > 1e-30)
    return np.clip(slope, 0, LARGEST_K)
