import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

from samgep.stats._logistic import fit_logistic, smoothed_outcomes

rng = np.random.default_rng(0)
DESIGN = np.column_stack([np.ones(200), rng.normal(size=(200, 2))])
OUTCOMES = (rng.random(200) < expit(DESIGN @ [-1, 1, 0.5])).astype(float)
WEIGHTS = rng.random(200)


def oracle(outcomes):
    return sm.GLM(outcomes, DESIGN, sm.families.Binomial(), var_weights=WEIGHTS).fit(tol=1e-13)


def test_matches_statsmodels_and_drops_aliased_columns():
    fit = fit_logistic(np.column_stack([DESIGN, 2 * DESIGN[:, 1], np.zeros(200)]), OUTCOMES, WEIGHTS)
    assert fit.converged and fit.smoothing == 0
    assert_allclose(fit.coefficients, [*oracle(OUTCOMES).params, 0, 0], atol=1e-9)
    assert_allclose(fit.standard_errors[:3], oracle(OUTCOMES).bse, rtol=1e-6)


def test_separation_gives_the_glm_of_smoothed_outcomes():
    separated = (DESIGN[:, 1] > 0).astype(float)
    fit = fit_logistic(DESIGN, separated, WEIGHTS)
    assert fit.converged and fit.smoothing > 0
    assert_allclose(fit.coefficients, oracle(smoothed_outcomes(separated, WEIGHTS, fit.smoothing)).params)


def test_the_penalised_score_is_zero():
    penalty = np.array([0, 5.0, 50.0])
    estimate = fit_logistic(DESIGN, OUTCOMES, WEIGHTS, penalty).coefficients
    assert_allclose((WEIGHTS * (OUTCOMES - expit(DESIGN @ estimate))) @ DESIGN, penalty * estimate, atol=1e-9)
