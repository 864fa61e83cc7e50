"""What a glm learns from refits: the analysis of deviance, and profile-likelihood intervals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from samgep._arrays import Floats, Ints
from samgep._errors import InputError
from samgep._progress import track
from samgep.model.regression._fit import wald_test
from samgep.model.regression._glm_solver import SeparationError, Solution, solve
from samgep.model.regression._nesting import require_same_rows, spans, testable

if TYPE_CHECKING:
    from samgep.model.regression._glm_result import GLMResult

MAX_PROFILE_STEPS = 50
# Of a limit, in standard errors.
PROFILE_TOLERANCE = 1e-8


def covariance_of(solution: Solution, clusters: Ints | None, dispersion: float) -> Floats:
    """Of the basis's coefficients. With clusters it is the sandwich, times G / (G - 1) for G of them."""
    problem = solution.problem
    bread = np.linalg.inv(problem.information(solution.mean))
    if clusters is None:
        return dispersion * bread
    scores = problem.scores(solution.mean)
    totals = np.array([np.bincount(clusters, scores * column) for column in problem.basis.T])
    count = np.count_nonzero(np.bincount(clusters))
    return count / (count - 1) * bread @ (totals @ totals.T) @ bread


def sequential(fit: "GLMResult") -> pd.DataFrame:
    """Each term's test when it is added to those before it."""
    terms = fit.encoder.term_columns
    widths = np.array([int(fit.encoder.formula.intercept), *(columns.stop for columns in terms.values())])
    problem, index = fit.solution.problem, pd.Index(["NULL", *terms], name="term")
    solutions = [*(solve(problem.first_columns(width)) for width in widths[:-1]), fit.solution]
    if fit.patient is None:
        return _deviance_table(fit, widths, [one.deviance for one in solutions], index)
    statistics = [
        _robust_statistic(one, fit.clusters, np.eye(columns.stop)[columns])
        for one, columns in zip(solutions[1:], terms.values(), strict=True)
    ]
    counts = np.diff(widths)
    return pd.DataFrame({"df": counts, **wald_test(np.array(statistics), counts, np.inf)}, index[1:])


def between(fits: Sequence["GLMResult"]) -> pd.DataFrame:
    """Each fit's test against the one before it."""
    require_same_rows(fits)
    first = fits[0]
    for fit in fits:
        same_weights = np.array_equal(fit.data.weights, first.data.weights)
        if not same_weights or (fit.family, fit.patient) != (first.family, first.patient):
            raise InputError("anova compares fits with the same family, weights and patient column.")
    widths = np.array([len(fit.params) for fit in fits])
    tested = testable(fits, widths.tolist(), _holds)
    index = pd.Index([fit.formula for fit in fits], name="model")
    counts = np.abs(np.diff(widths, prepend=np.nan))
    if first.patient is not None:
        statistics = [
            _robust_between(fits[i - 1], fits[i]) if tested[i] else np.nan for i in range(len(fits))
        ]
        return pd.DataFrame({"df": counts, **wald_test(np.array(statistics), counts, np.inf)}, index)
    if first.family == "negative-binomial":
        table = pd.DataFrame(
            [(fit.theta, fit.df_resid, fit.llf) for fit in fits],
            index,
            ["theta", "df_resid", "log_likelihood"],
        )
        ratio = (2 * table["log_likelihood"].diff().abs()).where(tested)
        return table.assign(df=counts, likelihood_ratio=ratio, p=special.chdtrc(counts, ratio))
    table = _deviance_table(fits[int(widths.argmax())], widths, [fit.deviance for fit in fits], index)
    table.loc[~tested, table.columns.intersection(["F", "p"])] = np.nan
    return table


def _deviance_table(
    largest: "GLMResult", widths: Floats, deviances: list[float], index: pd.Index
) -> pd.DataFrame:
    counts, drops = np.abs(np.diff(widths, prepend=np.nan)), np.abs(np.diff(deviances, prepend=np.nan))
    tests = wald_test(drops / largest.dispersion, np.where(counts > 0, counts, np.nan), largest._test_freedom)
    tests.pop("chi_square", None)  # It is the drop in deviance itself.
    columns = {
        "df": counts,
        "deviance": drops,
        "df_resid": largest.nobs - widths,
        "resid_deviance": deviances,
    }
    return pd.DataFrame(columns | tests, index)


def _holds(larger: "GLMResult", smaller: "GLMResult") -> bool:
    # An offset is a term whose coefficient is fixed at 1.
    return spans(larger.data.design, np.c_[smaller.data.design, smaller.data.offset - larger.data.offset])


def _robust_between(first: "GLMResult", second: "GLMResult") -> float:
    smaller, larger = sorted((first, second), key=lambda fit: len(fit.params))
    wide, narrow = larger.solution.problem, smaller.solution.problem
    # The directions of the larger basis that the smaller one lacks.
    extra = np.linalg.qr(wide.basis.T @ narrow.basis, mode="complete")[0][:, len(smaller.params) :].T
    shifted = larger.solution.coefficients - wide.basis.T @ (narrow.offset - wide.offset)
    return _robust_statistic(replace(larger.solution, coefficients=shifted), larger.clusters, extra)


def _robust_statistic(solution: Solution, clusters: Ints | None, rows: Floats) -> float:
    """Wald's chi-square that the `rows`' combinations of the coefficients are 0; NaN if patients are few."""
    estimate, covariance = (
        rows @ solution.coefficients,
        rows @ covariance_of(solution, clusters, 1.0) @ rows.T,
    )
    if np.linalg.matrix_rank(covariance, hermitian=True) < len(rows):
        return np.nan
    return float(estimate @ np.linalg.solve(covariance, estimate))


def profile_limits(fit: "GLMResult", quantile: float) -> Floats:
    """For each coefficient, the two values at which the best deviance is `quantile**2` dispersions worse."""
    positions = track(range(len(fit.params)), "Profiling", len(fit.params))
    return np.array([[_profile_limit(fit, j, side * quantile) for side in (-1, 1)] for j in positions])


def _profile_limit(fit: "GLMResult", position: int, target: float) -> float:
    problem, best = fit.solution.problem, fit.solution.coefficients
    # In the basis, the coefficient changes along one direction, and the rest are free in all the others.
    row = fit.to_terms[position]
    free = np.linalg.qr(row[:, None], mode="complete")[0][:, 1:]
    covariance = covariance_of(fit.solution, None, fit.dispersion)
    error = np.sqrt(row @ covariance @ row)
    ridge = problem.basis @ (covariance @ row) / error  # The others' best response, if all were normal.
    held = replace(problem, basis=problem.basis @ free)
    centre, start = problem.offset + problem.basis @ best, np.zeros(free.shape[1])
    distance, inside, outside = target, 0.0, np.inf * target
    for _ in range(MAX_PROFILE_STEPS):
        try:
            refit = solve(replace(held, offset=centre + distance * ridge), start)
        except SeparationError:  # So far out that the means underflow, and so beyond the limit.
            distance, outside = (inside + distance) / 2, distance
            continue
        root = np.sign(target) * np.sqrt(max(refit.deviance - fit.deviance, 0) / fit.dispersion)
        if abs(root - target) < PROFILE_TOLERANCE:
            return float(fit.params.iloc[position] + distance * error)
        inside, outside = (distance, outside) if abs(root) < abs(target) else (inside, distance)
        # Newton's step on the signed root of the deviance, or bisection if that leaves the bracket.
        slope = -(refit.problem.scores(refit.mean) @ ridge) / (fit.dispersion * root)
        distance += (target - root) / slope
        if not abs(inside) < distance * np.sign(target) < abs(outside):
            distance = (inside + outside) / 2 if np.isfinite(outside) else 2 * inside
    return np.nan
