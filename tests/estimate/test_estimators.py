"""The correction rests on each estimator's influence function, so each is checked by nudging weights."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from samgep.estimate import estimators
from samgep.estimate.estimators import CountModel, Covariates, Histories

PATIENTS, ROWS = 30, 4
TIMES = np.array([0.5, 2, 3.5, 9])


@pytest.fixture
def histories():
    """Expected events, with late entry, ties, deaths and weights that change in time."""
    rng = np.random.default_rng(0)
    ends = rng.integers(1, 3, (PATIENTS, ROWS + 1)).cumsum(axis=1) - 1.0
    free = rng.uniform(0.6, 1, (PATIENTS, ROWS)).cumprod(axis=1)
    at_risk = np.column_stack([np.ones(PATIENTS), free[:, :-1]])
    deaths = free * (np.arange(ROWS) == ROWS - 1) * (rng.random((PATIENTS, 1)) < 0.4)
    start, stop, rows = ends[:, :-1].ravel(), ends[:, 1:].ravel(), np.arange(PATIENTS * ROWS)
    parts = at_risk.ravel(), (at_risk - free).ravel(), deaths.ravel(), rng.uniform(0.5, 2, len(rows))
    return Histories(PATIENTS, rows // ROWS, rows // 2, start, stop, stop - 0.5, *parts)


def covariates(strata):
    rng, units = np.random.default_rng(1), PATIENTS * ROWS // 2
    return Covariates(np.arange(units), rng.normal(size=(units, 2)), rng.integers(strata, size=units))


ESTIMATORS = {
    "incidence": partial(estimators.incidence, times=TIMES),
    "mean count": partial(estimators.mean_count, times=TIMES),
    "time lost": partial(estimators.share_of_time_lost, times=TIMES, origin=0.0),
    "rate": estimators.rate,
    "cox": partial(estimators.cox, covariates=covariates(3)),
    "poisson": lambda *data: CountModel(*data, covariates(3), 0.0).ratios(),
    "adjusted rates": lambda *data: CountModel(*data, covariates(1), 0.0).rates(np.eye(2)),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_influence_is_the_derivative_in_a_weight(histories, name):
    fit, weights = partial(ESTIMATORS[name], histories), np.random.default_rng(0).uniform(1, 5, PATIENTS)
    nudges = np.eye(PATIENTS) * 1e-3
    slopes = [(fit(weights + nudge).value - fit(weights - nudge).value) / 2e-3 for nudge in nudges]
    assert_allclose(fit(weights).influence, slopes, atol=2e-6)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_cutting_rows_changes_nothing(histories, name):
    weights = np.ones(PATIENTS)
    whole, cut = (
        ESTIMATORS[name](rows, weights) for rows in (histories, histories.split(np.arange(0, 9, 0.7)))
    )
    assert_allclose(cut.value, whole.value)
    assert_allclose(cut.influence, whole.influence, atol=1e-12)
