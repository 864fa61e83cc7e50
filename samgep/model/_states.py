"""The logistic models of the first state and of each step after it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from samgep._arrays import Floats, Ints
from samgep.model._records import Records
from samgep.stats._logistic import LogisticFit, fit_logistic

LogisticFitter = Callable[[Floats, Floats, Floats, Floats | None], LogisticFit]
# Where no labelled step leaves a state, isolated labels stand in for such steps, with this weight.
STAND_IN_WEIGHT = 0.5


@dataclass(frozen=True)
class Regression:
    """The data of one logistic fit. Outcomes are shares, and weights are case weights."""

    design: Floats
    outcomes: Floats
    weights: Floats


@dataclass(frozen=True)
class StateForm:
    """Which terms the models have. `ridge` is the penalty on a slope per unit of its column's variance."""

    onset: bool
    has_gaps: bool
    ridge: float

    @staticmethod
    def initial_design(records: Records) -> Floats:
        first = records.offsets[:-1]
        return np.column_stack(
            [np.ones(len(first)), records.log_utilization[first], records.covariates[first]]
        )

    @staticmethod
    def initial_terms(covariates: list[str]) -> list[str]:
        return ["intercept", "log_utilization", *covariates]

    def transition_design(self, records: Records, previous: int) -> Floats:
        """Every row's design, had the row before it been in state `previous`."""
        ones = np.ones(records.n_rows)
        columns = [ones] if self.onset else [ones * (1 - previous), ones * previous]
        columns += [records.log_utilization, records.time, np.log1p(records.time)]
        if self.has_gaps:
            skipped = ones * (records.gap >= 1.5)
            columns += [skipped] if self.onset else [skipped, skipped * previous]
        return np.column_stack([*columns, records.covariates])

    def transition_terms(self, covariates: list[str]) -> list[str]:
        terms = ["after_0", "after_1", "log_utilization", "time", "log_time"]
        terms += ["skipped", "skipped:after_1"] if self.has_gaps else []
        return [term for term in terms if not (self.onset and term.endswith("after_1"))] + covariates

    def initial_regression(self, records: Records, pairs: Floats) -> Regression:
        counts = pairs[records.offsets[:-1], 0]
        return _regression(self.initial_design(records), counts)

    def transition_regression(self, records: Records, pairs: Floats) -> Regression:
        designs, counts = [], []
        for previous in (0,) if self.onset else (0, 1):
            steps = pairs[:, previous] * ~records.is_first[:, None]
            if not steps.any():
                steps = STAND_IN_WEIGHT * (records.labels[:, None] == (0, 1))
            designs.append(self.transition_design(records, previous))
            counts.append(steps)
        return _regression(np.vstack(designs), np.vstack(counts))

    def penalty(self, regression: Regression, intercepts: int) -> Floats | None:
        if self.ridge == 0:
            return None
        # A column that never varies is penalised too, so that it cannot take an intercept's place.
        variance = regression.design.var(axis=0)
        penalty = self.ridge * np.where(variance > 1e-12, variance, 1.0)
        penalty[:intercepts] = 0
        return penalty


def _regression(design: Floats, counts: Floats) -> Regression:
    weights = counts.sum(axis=1)
    used = weights > 0
    return Regression(design[used], counts[used, 1] / weights[used], weights[used])


def labelled_pairs(records: Records) -> Floats:
    """Rows by previous state by state: 1 where labels show that step, with state 0 before a first row."""
    before = np.where(records.is_first, 0.0, np.roll(records.labels, 1))
    return ((before[:, None, None] == [[0], [1]]) & (records.labels[:, None, None] == (0, 1))).astype(float)


@dataclass(frozen=True)
class States:
    form: StateForm
    initial: LogisticFit
    transition: LogisticFit

    @classmethod
    def fit(cls, form: StateForm, records: Records, fitter: LogisticFitter = fit_logistic) -> "States":
        """From the labels alone."""
        pairs = labelled_pairs(records)
        return cls(
            form,
            _fit(form, supervised_initial_regression(form, records), 1, fitter),
            _fit(form, form.transition_regression(records, pairs), 2 - form.onset, fitter),
        )

    def refitted(self, records: Records, pairs: Floats, transitions: bool) -> "States":
        """From posterior weights."""
        form = self.form
        states = replace(self, initial=_fit(form, form.initial_regression(records, pairs), 1))
        if not transitions:
            return states
        return replace(
            states, transition=_fit(form, form.transition_regression(records, pairs), 2 - form.onset)
        )

    def log_potentials(self, records: Records) -> Floats:
        """`log P(Y_t = v | Y_t-1 = u)` as rows by `u` by `v`."""
        log_odds = np.full((records.n_rows, 2), np.inf)
        for previous in (0,) if self.form.onset else (0, 1):
            log_odds[:, previous] = (
                self.form.transition_design(records, previous) @ self.transition.coefficients
            )
        return self.with_initial(records, _log_probabilities(log_odds))

    def with_initial(self, records: Records, potentials: Floats) -> Floats:
        """Write this model's first rows into `potentials`."""
        log_odds = self.form.initial_design(records) @ self.initial.coefficients
        potentials[records.offsets[:-1]] = _log_probabilities(log_odds[:, None])
        return potentials


def supervised_initial_regression(form: StateForm, records: Records) -> Regression:
    """On labelled first rows; where there is none, on each patient's earliest label."""
    if not records.is_labelled[records.offsets[:-1]].any():
        records = records.labelled_rows()
    return form.initial_regression(records, labelled_pairs(records))


def _fit(
    form: StateForm, regression: Regression, intercepts: int, fitter: LogisticFitter = fit_logistic
) -> LogisticFit:
    return fitter(
        regression.design, regression.outcomes, regression.weights, form.penalty(regression, intercepts)
    )


def _log_probabilities(log_odds: Floats) -> Floats:
    tail = np.log1p(np.exp(-np.abs(log_odds)))
    return np.stack([np.minimum(-log_odds, 0) - tail, np.minimum(log_odds, 0) - tail], axis=-1)


def log_prior(offsets: Ints, log_potentials: Floats) -> Floats:
    """`log P(Y_t = v)` before any count is seen, as rows by `v`."""
    return np.log(_propagate(offsets, np.exp(log_potentials)) + 1e-300)


@njit(cache=True)
def _propagate(offsets: Ints, steps: Floats) -> Floats:
    marginal = np.empty((len(steps), 2))
    for patient in range(len(offsets) - 1):
        in0, in1 = 1.0, 0.0
        for row in range(offsets[patient], offsets[patient + 1]):
            in0, in1 = (
                in0 * steps[row, 0, 0] + in1 * steps[row, 1, 0],
                in0 * steps[row, 0, 1] + in1 * steps[row, 1, 1],
            )
            marginal[row, 0], marginal[row, 1] = in0, in1
    return marginal
