"""Weighted Kaplan-Meier, Nelson-Aalen, rate and Breslow Cox estimators, with influence functions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from samgep._arrays import Floats
from samgep.estimate._histories import Histories

# Running sums leave rounding error where a risk set is empty.
EMPTY = 1e-9
NEWTON_STEPS = 25


class NoMaximumError(ArithmeticError):
    """The partial likelihood has no finite, unique maximum."""


@dataclass(frozen=True)
class Fit:
    """Several estimates from one set of weighted patients."""

    value: Floats
    influence_of: Callable[[slice], Floats]
    """Patients by estimates: the derivative of each estimate in each patient's weight."""
    step: Floats
    """How far one more patient with events, of weight one, would move each estimate."""

    @cached_property
    def influence(self) -> Floats:
        return self.influence_of(slice(None))


def incidence(histories: Histories, weights: Floats, times: Floats) -> Fit:
    """One minus the Kaplan-Meier curve."""
    at_risk = histories.risk_sets(weights)
    events = histories.event_matrix.T @ weights
    hazard = np.clip(events * _reciprocal(at_risk), 0, 1)
    survival = np.r_[1.0, np.cumprod(1 - hazard)]
    reached = survival[np.searchsorted(histories.times, times, side="right")]
    martingales = _martingales(histories, hazard, _reciprocal(at_risk - events), times)
    step = _upcoming(histories, survival[:-1] * _reciprocal(at_risk), times)
    return Fit(1 - reached, lambda patients: reached * martingales(patients), step)


def mean_count(histories: Histories, weights: Floats, times: Floats) -> Fit:
    """The Nelson-Aalen estimate of the mean number of events so far."""
    share = _reciprocal(histories.risk_sets(weights))
    hazard = (histories.event_matrix.T @ weights) * share
    value = np.r_[0.0, np.cumsum(hazard)][np.searchsorted(histories.times, times, side="right")]
    return Fit(value, _martingales(histories, hazard, share, times), _upcoming(histories, share, times))


def rate(histories: Histories, weights: Floats) -> Fit:
    """Events per row at risk."""
    events = histories.per_patient(histories.events)
    rows = histories.per_patient(histories.at_risk)
    exposure = weights @ rows
    value = weights @ events / exposure
    # A model that misses a patient tends to miss all of that patient's episodes.
    cluster = weights @ events / (weights @ np.minimum(events, 1)) if value > 0 else 1.0
    return Fit(
        np.array([value]),
        ((events - value * rows) / exposure)[:, None].__getitem__,
        np.array([cluster / exposure]),
    )


def cox(histories: Histories, weights: Floats, design: Floats) -> Fit:
    """Log hazard ratios that maximise Breslow's partial likelihood."""
    scale = design.std(axis=0)
    if not (scale > 0).all():
        raise NoMaximumError
    x = (design - design.mean(axis=0)) / scale
    coefficients = np.zeros(x.shape[1])
    state = _PartialLikelihood(histories, weights, x, coefficients)
    for _ in range(NEWTON_STEPS):
        if np.linalg.eigvalsh(state.information)[0] < 1e-7 * state.events.sum() + EMPTY:
            break
        move = np.linalg.solve(state.information, state.score)
        if np.abs(move).max() < 1e-9:
            influence = np.linalg.solve(state.information, state.residuals().T).T / scale
            squares = influence**2
            step = np.sqrt(weights @ squares**2 * _reciprocal(weights @ squares, 0.0))
            return Fit(coefficients / scale, influence.__getitem__, step)
        move /= max(1.0, np.abs(x @ move).max() / 10)
        while (
            trial := _PartialLikelihood(histories, weights, x, coefficients + move)
        ).value < state.value - 1e-10 * abs(state.value):
            move /= 2
        coefficients, state = coefficients + move, trial
    raise NoMaximumError


class _PartialLikelihood:
    """Breslow's log partial likelihood and its derivatives at given coefficients."""

    def __init__(self, histories: Histories, weights: Floats, x: Floats, coefficients: Floats) -> None:
        self.histories, self.x = histories, x
        linear = x @ coefficients
        self.relative = np.exp(linear)
        risk = weights * self.relative
        self.own_events = histories.per_patient(histories.events)
        self.events = histories.event_matrix.T @ weights
        share = _reciprocal(histories.risk_sets(risk))
        self.mean = histories.risk_sets(risk[:, None] * x) * share[:, None]
        self.hazard = self.events * share
        self.expected = self.relative * histories.exposure_to(self.hazard)
        log_share = np.log(share, out=np.zeros_like(share), where=share > 0)
        self.value = (weights * self.own_events) @ linear + self.events @ log_share
        self.score = (weights * (self.own_events - self.expected)) @ x
        self.information = (x.T * (weights * self.expected)) @ x - (self.mean.T * self.events) @ self.mean

    def residuals(self) -> Floats:
        """Each patient's score residual."""
        drift = self.relative[:, None] * self.histories.exposure_to(self.hazard[:, None] * self.mean)
        own = (self.own_events - self.expected)[:, None] * self.x
        return own - self.histories.event_matrix @ self.mean + drift


def _martingales(
    histories: Histories, hazard: Floats, gain: Floats, times: Floats
) -> Callable[[slice], Floats]:
    """Patients by `times`: the running sum of gain * (events - presence * hazard)."""
    compensator = np.cumsum(gain * hazard)
    # Each distinct time is booked to the first of `times` that has reached it.
    slot = np.searchsorted(times, histories.times)
    reached = np.flatnonzero(slot < len(times))
    book = sparse.csr_array((np.ones(len(reached)), (reached, slot[reached])), (len(slot), len(times)))
    so_far = np.r_[0.0, compensator][np.searchsorted(histories.times, times, side="right")]

    def of(patients: slice) -> Floats:
        events, exits = histories.event_matrix[patients], histories.exits[patients]
        settled = ((events * gain - exits * compensator) @ book).toarray().cumsum(axis=1)
        staying = exits.sum(axis=1)[:, None] - (exits @ book).toarray().cumsum(axis=1)
        return settled - staying * so_far

    return of


def _upcoming(histories: Histories, values: Floats, times: Floats) -> Floats:
    """The value at each time's own risk set, or at the last one."""
    return values[np.minimum(np.searchsorted(histories.times, times), len(values) - 1)]


def _reciprocal(values: Floats, zero: float = EMPTY) -> Floats:
    return np.divide(1, values, out=np.zeros_like(values), where=values > zero)
