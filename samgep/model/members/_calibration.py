"""Fit a chain's few free numbers to held-out labels: its level, its slope and its persistence."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from samgep._arrays import Floats
from samgep.chain import Chain, Posterior
from samgep.model.members._rows import EncodedRows

WITHIN_PATIENT_CORRELATION, LEAST_CORRELATION = 0.1, 0.05
MAX_STEPS = 10
# Wide enough that rounding error in the probabilities does not reach the result.
DIFFERENCE = 1e-3

# A link's persistence and steadiness before any label is seen, and their precisions.
PRIOR_PATHS, PATH_PRECISION = np.array([2.0, 0.0]), np.array([0.04, 2.0])


def row_weights(records: EncodedRows, correlation: float = WITHIN_PATIENT_CORRELATION) -> Floats:
    """The design's, and 0 without a label. A long chart's rows say much the same, so each counts less."""
    labelled = np.add.reduceat(records.is_labelled, records.offsets[:-1], dtype=float)[records.row_patient]
    return records.weights * records.is_labelled / (1 + correlation * (labelled - 1))


def calibrate(
    records: EncodedRows, probability: Callable[[Floats], Floats], centre: Floats, precision: Floats
) -> Floats:
    """The parameters whose probabilities have the least log loss, under a normal prior (Gauss-Newton)."""
    weights, labels = row_weights(records), np.nan_to_num(records.labels)

    def log_odds(parameters: Floats) -> Floats:
        return logit(1e-6 + (1 - 2e-6) * probability(parameters))

    def loss(odds: Floats, parameters: Floats) -> float:
        misfit = weights @ (np.log1p(np.exp(odds)) - labels * odds)
        return float(misfit + precision @ (parameters - centre) ** 2 / 2)

    parameters, odds = centre, log_odds(centre)
    current = loss(odds, parameters)
    for _ in range(MAX_STEPS):
        slopes = np.array([log_odds(parameters + move) - odds for move in DIFFERENCE * np.eye(len(centre))])
        slopes, fitted = slopes / DIFFERENCE, expit(odds)
        gradient = slopes @ (weights * (labels - fitted)) - precision * (parameters - centre)
        step = np.linalg.solve(
            (slopes * weights * fitted * (1 - fitted)) @ slopes.T + np.diag(precision), gradient
        )
        if gradient @ step < 0.01:
            break
        for _ in range(8):
            odds = log_odds(parameters + step)
            if (trial := loss(odds, parameters + step)) < current:
                break
            step /= 2
        else:
            break
        parameters, current = parameters + step, trial
    return parameters


def within_patient_correlation(records: EncodedRows) -> float:
    """Of the labels of one chart. It is near 1 where the state seldom changes within a record."""
    if not records.has_both_classes:
        return 1.0
    deviations = np.nan_to_num(records.labels - np.nanmean(records.labels))
    rows, sums, squares = (
        np.add.reduceat(one, records.offsets[:-1], dtype=float)
        for one in (records.is_labelled, deviations, deviations**2)
    )
    if not (several := rows > 1).any() or not squares[several].any():
        return 1.0
    products = (sums**2 - squares)[several] / (rows[several] - 1)
    return float(np.clip(products.sum() / squares[several].sum(), LEAST_CORRELATION, 1))


def persistent_paths(
    records: EncodedRows, probability: Floats, persistence: float, onset: bool = False
) -> Posterior:
    """`persistence` is the log odds ratio between rows one period apart. An onset is never undone."""
    potentials = np.zeros((records.n_rows, 2, 2))
    potentials[:, 1, 1] = persistence / np.sqrt(np.maximum(records.gap, 1))
    potentials[:, 1, 0] = -np.inf if onset else 0
    return Chain(records.offsets, potentials).with_probability(probability)


def fit_paths(records: EncodedRows, log_odds: Floats, steadying: Floats) -> tuple[float, float]:
    """The persistence, and the multiple of `steadying` to add, that best foretell each label from the last.

    Every dip in the probabilities forces a new episode, so they must be about as steady as the labels are.
    """
    before = np.where(records.is_first, np.nan, np.roll(records.labels, 1))
    steps = replace(records, labels=np.where(np.isnan(before), np.nan, records.labels))

    def given_before(numbers: Floats) -> Floats:
        probability = expit(log_odds + numbers[1] * steadying)
        after_0, after_1 = persistent_paths(records, probability, numbers[0]).steps[0].T
        return np.where(before == 1, after_1, after_0).clip(0, 1)

    persistence, steadiness = calibrate(steps, given_before, PRIOR_PATHS, PATH_PRECISION)
    return float(persistence), float(np.clip(steadiness, 0, 1))
