"""The GLS core against dense algebra and a general-purpose optimiser."""

import numpy as np
import pytest
from scipy import optimize, stats

from samgep.stats import fit_gls


def simulate(seed, rows=150, states=1, responses=1, phi=0.5, gaps=(0, 1, 1, 1, 2, 3)):
    rng = np.random.default_rng(seed)
    gap = rng.choice(gaps, rows).astype(float)
    gap[0] = 0
    log_scale = rng.normal(1, 0.7, rows)
    design = rng.normal(size=(rows, states, 3))
    design[..., 0] = 1
    noise = rng.normal(size=(rows, responses))
    for t in np.flatnonzero(gap):
        a = phi ** gap[t]
        noise[t] = a * noise[t - 1] + np.sqrt(1 - a * a) * noise[t]
    values = (design[:, 0] @ [2, -1, 0.5])[:, None] + np.exp(0.4 * log_scale)[:, None] * noise
    return design, values, gap, log_scale


def dense_log_likelihood(design, values, gap, log_scale, phi, power, reml):
    """Profiled over the coefficients and sigma, from the full covariance matrix."""
    x, y, time, series = design[:, 0], values[:, 0], np.cumsum(gap), np.cumsum(gap == 0)
    sd = np.exp(power * log_scale)
    shape = np.outer(sd, sd) * (series[:, None] == series) * phi ** np.abs(time[:, None] - time)
    gram = x.T @ np.linalg.solve(shape, x)
    coefficients = np.linalg.solve(gram, x.T @ np.linalg.solve(shape, y))
    residuals = y - x @ coefficients
    n = len(y) - reml * x.shape[1]
    variance = residuals @ np.linalg.solve(shape, residuals) / n
    determinants = np.linalg.slogdet(shape)[1] + reml * np.linalg.slogdet(gram)[1]
    return -(n * np.log(2 * np.pi * variance) + n + determinants) / 2, coefficients, np.sqrt(variance)


def weighted_log_likelihood(design, values, gap, log_scale, weights, coefficients, sigma, phi, power):
    sd = sigma * np.exp(power * log_scale)
    u = (values[:, None] - design @ coefficients) / sd[:, None]
    a = np.where(gap > 0, phi**gap, 0)[:, None, None]
    density = stats.norm.logpdf(u[:, None, :], a * np.roll(u, 1, axis=0)[:, :, None], np.sqrt(1 - a * a))
    return (weights * (density - np.log(sd)[:, None, None])).sum()


def random_weights(seed, rows=150):
    rng = np.random.default_rng(seed)
    return rng.random((rows, 2, 2)) * (rng.random((rows, 1, 1)) < 0.8)


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize(
    ("phi", "gaps"),
    [
        (0.5, (0, 1, 1, 2, 3)),
        (-0.6, (0, 1, 1, 2, 3)),
        (0.995, (0, 1, 1, 1, 1, 1)),
        (0.6, (0, 0.01, 0.4, 1.3, 2.5)),
        (0.98, (0, 28, 30, 31, 61)),
        (0.8, (0, 2, 2, 4)),
    ],
)
def test_reaches_the_maximum_of_the_dense_likelihood(phi, gaps, reml):
    data = simulate(0, rows=80, phi=phi, gaps=gaps)
    fit = fit_gls(*data, reml=reml)
    value, coefficients, sigma = dense_log_likelihood(*data, fit.phi[0], fit.power[0], reml)
    assert fit.converged[0] and not fit.at_bound[0]
    assert fit.log_likelihood[0] == pytest.approx(value, abs=1e-8)
    assert fit.coefficients[0] == pytest.approx(coefficients, rel=1e-8)
    assert fit.sigma[0] == pytest.approx(sigma, rel=1e-8)
    best = optimize.minimize(
        lambda p: -dense_log_likelihood(*data, np.tanh(p[0]), p[1], reml)[0], [np.arctanh(phi), 0.4]
    )
    assert value >= -best.fun - 1e-8


def test_pair_weights_are_case_weights():
    design, values, gap, log_scale = simulate(1, states=2, responses=2)
    weights = random_weights(1)
    fit = fit_gls(design, values, gap, log_scale, weights)
    for k in range(2):

        def loss(p, k=k):
            return -weighted_log_likelihood(design, values[:, k], gap, log_scale, weights, p[:3], *p[3:])

        found = np.r_[fit.coefficients[k], fit.sigma[k], fit.phi[k], fit.power[k]]
        assert fit.log_likelihood[k] == pytest.approx(-loss(found), abs=1e-8)
        assert np.abs(optimize.approx_fprime(found, loss)).max() < 1e-3


@pytest.mark.parametrize("seed", range(10))
def test_one_warm_step_never_lowers_the_likelihood(seed):
    design, values, gap, log_scale = simulate(seed, states=2)
    weights = random_weights(seed)
    fit = fit_gls(*simulate(seed + 100, phi=-0.9))
    values = values**2
    for step in range(4):
        parameters = fit.coefficients[0], fit.sigma[0], fit.phi[0], fit.power[0]
        value = weighted_log_likelihood(design, values[:, 0], gap, log_scale, weights, *parameters)
        if step:
            assert fit.log_likelihood[0] == pytest.approx(value, abs=1e-7)
        fit = fit_gls(design, values, gap, log_scale, weights, start=fit, max_steps=1)
        assert fit.log_likelihood[0] >= value - 1e-9


def test_converged_is_false_at_the_step_limit():
    assert not fit_gls(*simulate(0), max_steps=1).converged[0]


def test_aliased_columns_get_zero_even_from_a_start_that_used_them():
    design, *rest = simulate(2)
    expected = fit_gls(design, *rest)
    wider = np.dstack([design[..., :2], 3 * design[..., 1] - 1, 0 * design[..., 0], design[..., 2]])
    start = fit_gls(wider + np.random.default_rng(0).normal(size=wider.shape), *rest)
    for fit in fit_gls(wider, *rest), fit_gls(wider, *rest, start=start):
        assert (fit.coefficients[0] == 0).tolist() == [False, False, True, True, False]
        assert fit.coefficients[0] == pytest.approx(np.insert(expected.coefficients[0], 2, [0, 0]), rel=1e-6)


def test_parameters_without_information_are_zero():
    design, values, gap, _ = simulate(3)
    fit = fit_gls(design, values, 0 * gap, np.full(len(gap), 2.0))
    assert (fit.phi[0], fit.power[0], fit.converged[0]) == (0, 0, True)
    assert fit.coefficients[0] == pytest.approx(np.linalg.lstsq(design[:, 0], values[:, 0], rcond=None)[0])


def test_phi_is_not_negative_across_fractional_gaps():
    design, values, gap, log_scale = simulate(4, phi=-0.7, gaps=(0, 1, 1, 1))
    fit = fit_gls(design, values, 1.5 * gap, log_scale)
    assert (fit.phi[0], fit.converged[0]) == (0, True)


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("rows", [1, 2, 3, 4, 6, 150])
def test_degenerate_responses_give_finite_fits(rows, reml):
    design, values, gap, log_scale = simulate(5, rows=rows)
    noise = values[:, 0]
    columns = [0 * noise, 0 * noise + 7, 7 + 1e-10 * noise, np.arange(rows) == 0, np.cumsum(gap == 0), noise]
    fit = fit_gls(design, np.column_stack(columns), gap, log_scale, reml=reml)
    assert all(np.isfinite(field).all() for field in vars(fit).values())
    assert (fit.sigma > 0).all() and (np.abs(fit.phi) < 1).all()
    assert fit.coefficients[1] == pytest.approx([7, 0, 0], abs=1e-9)
    if rows == 150:
        assert fit.at_bound[4] and not fit.at_bound[5]
