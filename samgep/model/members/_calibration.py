"""Fit a chain's few free numbers, and the members' shares, to held-out labels."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from samgep._arrays import Floats
from samgep.model.members._records import Records

WITHIN_PATIENT_CORRELATION = 0.1
MAX_STEPS = 10
# Wide enough that rounding error in the probabilities does not reach the result.
DIFFERENCE = 1e-3


def row_weights(records: Records) -> Floats:
    """0 for unlabelled rows. The rows of a long record say much the same, so each counts for less."""
    labelled = np.add.reduceat(records.is_labelled, records.offsets[:-1], dtype=float)[records.row_patient]
    return records.is_labelled / (1 + WITHIN_PATIENT_CORRELATION * (labelled - 1))


def calibrate(
    records: Records, probability: Callable[[Floats], Floats], centre: Floats, precision: Floats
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


def blend_share(records: Records, base: Floats, other: Floats, centre: float, spread: float) -> float:
    """The share of `other` that minimises the Brier score, shrunk to `centre` by its standard error."""
    weights, difference = row_weights(records), other - base
    starts = records.offsets[:-1]
    products = np.add.reduceat(weights * difference * (np.nan_to_num(records.labels) - base), starts)
    squares = np.add.reduceat(weights * difference**2, starts)
    if squares.sum() < 1e-12:
        return centre
    best = products.sum() / squares.sum()
    # A patient who dominates the estimate leaves a small residual; leaving them out shows their pull.
    variance = np.sum(((products - best * squares) / np.maximum(squares.sum() - squares, 1e-12)) ** 2)
    return float(np.clip(centre + (best - centre) * spread**2 / (spread**2 + variance), 0, 1))
