"""Cox regression by Breslow's partial likelihood, with strata, and Fine and Gray's risk sets."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from samgep._arrays import Floats
from samgep.estimate.estimators._fit import (
    CONVERGED,
    LONGEST_MOVE,
    NEWTON_STEPS,
    Covariates,
    Fit,
    NoEstimateError,
    Units,
    main_columns,
    reciprocal,
    require_information,
)
from samgep.estimate.estimators._histories import Histories
from samgep.estimate.estimators._risk_sets import KaplanMeier, RiskSets, from_the_end

# A step may lower the likelihood by this share of it, which is rounding error.
ROUNDING = 1e-10


def cox(histories: Histories, weights: Floats, covariates: Covariates, fine_gray: bool = False) -> Fit:
    """Log hazard ratios. With `fine_gray`, those of the subdistribution: the dead stay in the risk sets."""
    units = Units(covariates, histories.span, histories.patient, histories.n_patients)
    sets = (
        _SubdistributionSets(histories, units, weights)
        if fine_gray
        else RiskSets(histories, units.of_row, units.count, units.stratum)
    )
    best = _maximise(sets, weights[units.patient], units.x)
    inverse = np.linalg.inv(best.information)
    fit = units.fit(best.coefficients, best.residuals() @ inverse, best.implied_variance(inverse), weights)
    in_coefficients = best.implied_variance(np.linalg.cholesky(inverse)).sum(axis=1)
    in_baseline = best.expected / best.events.sum()
    return replace(fit, leverage=weights * units.per_patient(in_coefficients + in_baseline))


def baseline_hazard(histories: Histories, covariates: Covariates) -> tuple[Floats, Floats, Floats]:
    """The distinct times, Breslow's cumulative hazard there, and each unit's relative hazard."""
    units = Units(covariates, histories.span, histories.patient, histories.n_patients)
    sets = RiskSets(histories, units.of_row, units.count)
    best = _maximise(sets, np.ones(units.count), units.x)
    relative = np.exp((covariates.matrix - units.centre) / units.spread @ best.coefficients)
    return sets.times, np.cumsum(best.hazard), relative


def cumulative_hazard(histories: Histories) -> Floats:
    """Nelson and Aalen's, at the same times as `baseline_hazard`."""
    sets = RiskSets.of_patients(histories)
    return np.cumsum(KaplanMeier(sets, sets.events, np.ones(histories.n_patients)).hazard)


class _SubdistributionSets(RiskSets):
    """After death a patient stays at risk, weighted by the chance of not having been censored since."""

    def __init__(self, histories: Histories, units: Units, weights: Floats) -> None:
        super().__init__(histories, units.of_row, units.count, units.stratum)
        pooled = RiskSets.of_patients(histories)
        free = KaplanMeier(pooled, pooled.events + pooled.deaths, weights)
        # The number at risk is the chance of no ending yet, times the number who would be under observation.
        observed = free.at_risk * reciprocal(free.survival_before, 0.0)
        self._observed = observed[np.searchsorted(pooled.times, self.times)]
        died = sparse.coo_array(self.deaths * reciprocal(self._observed))
        stratum_ends = np.searchsorted(self.stratum, self.stratum[died.col], side="right") - 1
        self._dead = sparse.csr_array((died.data, (died.row, stratum_ends)), died.shape) - died.tocsr()

    def totals(self, values: Floats) -> Floats:
        return super().totals(values) + (from_the_end(self._dead.T @ values).T * self._observed).T

    def exposure_to(self, increments: Floats) -> Floats:
        return super().exposure_to(increments) + self._dead @ np.cumsum((increments.T * self._observed).T, 0)


class _PartialLikelihood:
    """The log partial likelihood and its derivatives at given coefficients."""

    def __init__(self, sets: RiskSets, weights: Floats, x: Floats, coefficients: Floats) -> None:
        self.sets, self.x, self.coefficients = sets, x, coefficients
        linear = x @ coefficients
        self.relative = np.exp(linear)
        risk = weights * self.relative
        self.own_events = sets.events.sum(axis=1)
        self.events = sets.events.T @ weights
        share = reciprocal(sets.totals(risk))
        self.mean = sets.totals(risk[:, None] * x) * share[:, None]
        self.hazard = self.events * share
        self.expected = self.relative * sets.exposure_to(self.hazard)
        log_share = np.log(share, out=np.zeros_like(share), where=share > 0)
        self.value = (weights * self.own_events) @ linear + self.events @ log_share
        self.score = (weights * (self.own_events - self.expected)) @ x
        self.information = (x.T * (weights * self.expected)) @ x - (self.mean.T * self.events) @ self.mean

    def residuals(self) -> Floats:
        """Each unit's score residual."""
        own = (self.own_events - self.expected)[:, None] * self.x
        return own - self.sets.events @ self.mean + self._expected_total(self.mean)

    def implied_variance(self, inverse: Floats) -> Floats:
        """Each unit's part of each coefficient's variance, if events came as the model says."""
        own, mean = self.x @ inverse, self.mean @ inverse
        squares = self.expected[:, None] * own**2 + self._expected_total(mean**2)
        return squares - 2 * own * self._expected_total(mean)

    def _expected_total(self, values: Floats) -> Floats:
        """Per-column values, summed over the events that each unit is expected to have."""
        return self.relative[:, None] * self.sets.exposure_to(self.hazard[:, None] * values)


def _maximise(sets: RiskSets, weights: Floats, x: Floats) -> _PartialLikelihood:
    state = _PartialLikelihood(sets, weights, x, np.zeros(x.shape[1]))
    for iteration in range(NEWTON_STEPS):
        require_information(state.information, state.events.sum(), iteration)
        move = np.linalg.solve(state.information, state.score)
        if np.abs(move).max(initial=0) < CONVERGED:
            return state
        move /= max(1.0, np.abs(x @ move).max() / LONGEST_MOVE)
        floor = state.value - ROUNDING * abs(state.value)
        while (trial := _PartialLikelihood(sets, weights, x, state.coefficients + move)).value < floor:
            move /= 2
        state = trial
    raise NoEstimateError("separated", main_columns(state.coefficients))
