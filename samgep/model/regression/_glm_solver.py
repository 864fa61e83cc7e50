"""Maximum likelihood for statsmodels' families, by Newton's method on an orthonormal basis.

statsmodels' own fit decomposes the whole design at every step, never shortens a step that overshoots, and
takes the negative binomial's theta as given.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from samgep._arrays import Bools, Floats
from samgep.model.regression._input import row_blocks

MAX_STEPS = 100
MAX_HALVINGS = 40
DEVIANCE_ROUNDING = 1e-12
# A step that moves no row's linear predictor by more than this leaves an error of about its square.
LAST_MOVE = 1e-7
# Steps shorter than this cannot overshoot, so the deviance is not computed to check them.
SAFE_MOVE = 0.3
# With separated outcomes, every step moves some rows by about 1, and the other rows by less than this share.
SEPARATION_MOVE, SEPARATION_NOISE = 0.5, 1e-7
# A row with less variance than this is predicted perfectly.
CERTAIN = 1e-14
# Beyond this many times the mean count, theta adds no variance that rounding would not hide.
LARGEST_THETA = 1e6


class SeparationError(ArithmeticError):
    """The likelihood rises without end, as the model comes to predict some `rows` perfectly."""

    def __init__(self, rows: Bools) -> None:
        self.rows = rows


@dataclass(frozen=True)
class Problem:
    """A model's rows, all with positive weight. A negative binomial with infinite theta is a Poisson."""

    family_name: str
    basis: Floats
    response: Floats
    weights: Floats
    offset: Floats
    theta: float = np.inf

    @cached_property
    def family(self) -> Any:
        from statsmodels.genmod import families

        if np.isfinite(self.theta):
            return families.NegativeBinomial(alpha=1 / self.theta)
        return {"binomial": families.Binomial, "gaussian": families.Gaussian}.get(
            self.family_name, families.Poisson
        )()

    def first_columns(self, count: int) -> "Problem":
        return replace(self, basis=self.basis[:, :count])

    def information(self, mean: Floats) -> Floats:
        """The expected information about the basis's coefficients, at a dispersion of 1."""
        return _gram(self.basis, self.weights * self.family.variance(mean) * self._damping(mean) ** 2)

    def scores(self, mean: Floats) -> Floats:
        """Each row's slope of the log-likelihood in its linear predictor."""
        return self.weights * (self.response - mean) * self._damping(mean)

    def curvatures(self, mean: Floats) -> Floats:
        """Each row's second derivative, negated."""
        if np.isinf(self.theta):
            return self.weights * self.family.variance(mean)
        return self.weights * mean * (1 + self.response / self.theta) * self._damping(mean) ** 2

    def deviance(self, mean: Floats) -> float:
        return float(self.family.deviance(self.response, mean, self.weights))

    def _damping(self, mean: Floats) -> Floats | float:
        """The slope of the mean over its variance: 1, but for the negative binomial."""
        return 1.0 if np.isinf(self.theta) else 1 / (1 + mean / self.theta)


@dataclass(frozen=True)
class Solution:
    problem: Problem
    coefficients: Floats
    mean: Floats
    converged: bool

    @property
    def deviance(self) -> float:
        return self.problem.deviance(self.mean)


@np.errstate(all="ignore")  # A trial step may overflow, and is then shortened.
def solve(problem: Problem, start: Floats | None = None) -> Solution:
    """The coefficients at the problem's own theta."""
    family, basis = problem.family, problem.basis
    coefficients = _start(problem) if start is None else start
    linear = basis @ coefficients + problem.offset
    mean, deviance = family.fitted(linear), None
    if problem.family_name == "gaussian" or not basis.shape[1]:
        coefficients = coefficients + _newton_step(problem, mean)
        return Solution(problem, coefficients, family.fitted(basis @ coefficients + problem.offset), True)
    for _ in range(MAX_STEPS):
        step = _newton_step(problem, mean)
        moves = basis @ step
        longest = np.abs(moves).max()
        if longest > SEPARATION_MOVE and _separates(problem, moves / longest):
            raise SeparationError(np.abs(moves / longest) > np.sqrt(SEPARATION_NOISE))
        if longest > SAFE_MOVE:
            before = problem.deviance(mean) if deviance is None else deviance
            share, mean, deviance = _shortened(problem, linear, moves, before)
        else:
            share, mean, deviance = 1.0, family.fitted(linear + moves), None
        coefficients, linear = coefficients + share * step, linear + share * moves
        if longest < LAST_MOVE:
            return Solution(problem, coefficients, mean, True)
        if not share:
            break
    # Rows can also run off so fast that rounding hides the steps' direction.
    if (certain := family.variance(mean) < CERTAIN).any():
        raise SeparationError(certain)
    return Solution(problem, coefficients, mean, False)


def solve_with_theta(problem: Problem) -> tuple[Solution, float]:
    """The negative binomial's coefficients and theta, in turn until neither moves; and theta's error."""
    poisson = solution = solve(problem)
    weights, counts = problem.weights, problem.response
    # The likelihood's slope in 1 / theta at 0, and the moment estimate from it.
    excess = weights @ ((counts - poisson.mean) ** 2 - counts)
    largest = LARGEST_THETA * max(float(weights @ counts / weights.sum()), 1)
    if excess <= 0 or (theta := weights @ poisson.mean**2 / excess) > largest:
        return poisson, np.nan
    codes, distinct = pd.factorize(counts)
    totals = np.bincount(codes, weights)
    for _ in range(MAX_STEPS):
        mean = solution.mean
        surplus = (mean - counts) / (mean + theta)
        slope = totals @ (special.digamma(distinct + theta) - special.digamma(theta))
        slope += weights @ (surplus - np.log1p(mean / theta))
        information = totals @ (special.polygamma(1, theta) - special.polygamma(1, distinct + theta))
        information += weights @ ((surplus - mean / theta) / (mean + theta))
        # Newton's step in log theta, no longer than 1, and uphill also where the likelihood is convex.
        move = slope / max(theta * information - slope, abs(slope))
        if (theta := theta * np.exp(move)) > largest:
            return poisson, np.nan
        solution = solve(replace(problem, theta=theta), solution.coefficients)
        if abs(move) * min(1, theta * np.sqrt(abs(information))) < LAST_MOVE:
            return solution, float(information**-0.5)
    return replace(solution, converged=False), np.nan


def _gram(basis: Floats, weights: Floats) -> Floats:
    return np.asarray(sum((basis[rows].T * weights[rows]) @ basis[rows] for rows in row_blocks(basis)))


def _start(problem: Problem) -> Floats:
    """Least squares on the responses, pulled towards their mean so that each has a finite link."""
    family, response = problem.family, problem.response
    if problem.family_name == "gaussian":
        return np.zeros(problem.basis.shape[1])
    mean = family.starting_mu(response)
    curvatures = problem.curvatures(mean)
    target = curvatures * (family.predict(mean) - problem.offset) + problem.scores(mean)
    return np.linalg.solve(_gram(problem.basis, curvatures), problem.basis.T @ target)


def _newton_step(problem: Problem, mean: Floats) -> Floats:
    hessian, slope = _gram(problem.basis, problem.curvatures(mean)), problem.basis.T @ problem.scores(mean)
    return np.linalg.lstsq(hessian, slope, rcond=0)[0] if len(slope) else slope


def _shortened(problem: Problem, linear: Floats, moves: Floats, before: float) -> tuple[float, Floats, float]:
    """The share of a step that does not raise the deviance, with the means and the deviance there."""
    for share in 0.5 ** np.arange(MAX_HALVINGS):
        mean = problem.family.fitted(linear + share * moves)
        if (deviance := problem.deviance(mean)) <= before * (1 + DEVIANCE_ROUNDING):
            return share, mean, deviance
    return 0.0, problem.family.fitted(linear), before


def _separates(problem: Problem, moves: Floats) -> bool:
    """Whether only rows with no event move down, and only rows with nothing but events move up."""
    may_rise = problem.response == 1 if problem.family_name == "binomial" else False
    fixed_or_right = (moves <= SEPARATION_NOISE) | may_rise
    return bool((fixed_or_right & ((moves >= -SEPARATION_NOISE) | (problem.response == 0))).all())
