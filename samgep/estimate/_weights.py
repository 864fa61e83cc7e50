"""Weights for treatment and for censoring. They need no correction: no label goes into them."""

import warnings
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from samgep._arrays import Floats, Ints
from samgep._errors import InputError, listed
from samgep.estimate._covariates import CovariateTable, Terms, refuse_many_levels
from samgep.estimate.estimators import Histories, NoEstimateError, baseline_hazard, cumulative_hazard

GivenWeights: TypeAlias = str | pd.Series

# Censoring weights are constant within this many bands of time.
BANDS = 20
# Weights are extreme if they leave less than this share of the patients' worth,
LEAST_EFFECTIVE_SHARE = 0.1
# or if one patient has this many times the mean weight, and also this share of the total.
LARGEST_MULTIPLE, LARGEST_SHARE = 10.0, 0.1
# Arms do not overlap if more than this share of patients had less than this chance of one of them.
MOST_WITHOUT_OVERLAP, LEAST_CHANCE = 0.05, 0.01


class Weighting:
    """The product of any given weights, treatment weights and censoring weights.

    Attributes:
        cuts: The times at which a patient's weight may change within a span.
        given: The covariate that holds given weights, if one does.
        treatment: The name of the treatment, if its weights are fitted.
        confounders: The treatment model's terms.
    """

    def __init__(
        self, table: CovariateTable, given: GivenWeights | None, treatment: str | None, censoring: str | None
    ) -> None:
        self._table = table
        self._by_span: Floats = np.ones(len(table.follow_up.span_patient))
        self.given = str(table.frame(given).columns[0]) if isinstance(given, str) else None
        self.treatment: str | None = None
        self.confounders: str | None = None
        self.kinds: list[str] = []
        if given is not None:
            self._by_span = self._given(given)
            self.kinds.append("the given weights")
        if treatment is not None:
            self._by_span = self._by_span * self._for_treatment(treatment)[table.follow_up.span_patient]
            self.kinds.append(f"treatment ({treatment})")
        self.censoring = None if censoring is None else _Censoring(table, censoring)
        if censoring is not None:
            self.kinds.append(f"censoring ({censoring})")
        self.cuts = np.empty(0) if self.censoring is None else self.censoring.cuts

    @property
    def at_baseline(self) -> Floats:
        return self._by_span[self._table.follow_up.first_span]

    def at(self, span: Ints, time: Floats) -> Floats:
        """The weights within spans at given times."""
        weights = self._by_span[span]
        return weights if self.censoring is None else weights * self.censoring.at(span, time)

    def applied_to(self, histories: Histories) -> Histories:
        return replace(histories, weight=self.at(histories.span, histories.stop)) if self.kinds else histories

    def _given(self, given: GivenWeights) -> Floats:
        cohort, patient = self._table.cohort, self._table.follow_up.span_patient
        if isinstance(given, str):
            values = self._table.frame(given).iloc[:, 0]
        elif isinstance(given, pd.Series) and given.index.is_unique:
            position = cohort.positions(given.index.to_series())
            values = given[position >= 0].set_axis(position[position >= 0]).reindex(patient)
        else:
            raise InputError("weights must be a covariate's name, or a Series with each patient's id once.")
        weights = pd.to_numeric(values, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        if (bad := ~(np.isfinite(weights) & (weights > 0))).any():
            raise InputError(
                "Every patient needs a weight above 0. Leave out those whom the analysis should not count."
                f"\nPatient {listed(cohort.patients[patient[bad]].unique(), 3)} has none."
            )
        name = f"The weights in {given!r}" if isinstance(given, str) else "The given weights"
        if problem := _extreme(np.maximum.reduceat(weights, self._table.follow_up.first_span)):
            raise InputError(f"{name} are extreme: {problem}. Cap them, or leave out those patients.")
        return weights / weights.mean()

    def _for_treatment(self, model: str) -> Floats:
        """Stabilised inverse probabilities of each patient's own arm, by multinomial logistic regression."""
        table = self._table
        name, tilde, self.confounders = (part.strip() for part in model.partition("~"))
        if not (name and tilde and self.confounders):
            raise InputError(f"treatment_weights needs a formula such as 'arm ~ age + sex', not {model!r}.")
        arms = table.at_baseline(name.strip("`")).iloc[:, 0]
        self.treatment = str(arms.name)
        if table.varies(self.treatment):
            raise InputError(
                f"{self.treatment!r} changes during follow-up, and fitted weights are for a treatment chosen "
                "at the index. Adjust for the confounders in the formula, or give weights as a covariate."
            )
        refuse_many_levels([self.treatment], arms.nunique())
        if arms.nunique() < 2:
            raise InputError(f"Every patient has the same {self.treatment!r}, so it needs no weights.")
        arm, terms = table.categories(arms).codes(arms), _plain_terms(table, self.confounders, baseline=True)
        x = terms.design.matrix
        chances, strongest = _arm_chances(arm, (x - x.mean(axis=0)) / x.std(axis=0))
        term = terms.design.names[strongest]
        shares = np.bincount(arm) / len(arm)
        # A rare arm has low chances throughout, which is no lack of overlap.
        lacking = np.mean(~(chances >= np.minimum(LEAST_CHANCE, shares / 10)).all(axis=1))
        if lacking > MOST_WITHOUT_OVERLAP:
            raise InputError(
                f"The arms of {self.treatment!r} do not overlap: {lacking:.0%} of patients had next to no "
                f"chance of one arm, mostly by {term!r}. Keep to patients who could have had either."
            )
        weights = shares[arm] / chances[np.arange(len(arm)), arm]
        for level in range(len(shares)):
            if problem := _extreme(weights[arm == level]):
                raise InputError(
                    f"The weights for {self.treatment} = {arms[arm == level].iloc[0]} are extreme, mostly "
                    f"by {term!r}: {problem}. Keep to patients who could have had either arm."
                )
        return weights


class _Censoring:
    """Stabilised inverse probabilities of being still followed, from a Cox model of censoring."""

    def __init__(self, table: CovariateTable, model: str) -> None:
        follow_up, terms = table.follow_up, _plain_terms(table, model, baseline=False)
        patient, start, stop = follow_up.span_patient, follow_up.span_start, follow_up.span_stop
        # The last time of all ends everyone's follow-up, whatever their covariates.
        left = (
            (stop == follow_up.last[patient])
            & ~follow_up.died[patient]
            & (stop < stop.max() - follow_up.grace)
        )
        span = np.arange(len(stop))
        exits = Histories(
            len(follow_up.last), patient, span, start, stop, stop, np.ones(len(stop)), 1.0 * left
        )
        try:
            times, hazard, relative = baseline_hazard(exits, terms.covariates)
        except NoEstimateError as error:
            cause = f"{listed(np.array(terms.design.names)[list(error.columns)])} settles who is censored"
            raise InputError(
                f"Censoring weights cannot be fitted to {model!r}: "
                f"{cause if left.any() else 'nobody is censored before the last time'}."
            ) from None
        self.cuts = np.unique(stop[left])
        if len(self.cuts) > BANDS:
            self.cuts = np.unique(np.quantile(stop[left], np.arange(1, BANDS + 1) / BANDS, method="higher"))
        # The hazard so far is the patient's own in the denominator, and everyone's in the numerator.
        self._patient, self._start, self._stop, self._times = patient, start, stop, times
        self._own = self._accrual(hazard, relative[terms.covariates.unit_of_span])
        self._overall = self._accrual(cumulative_hazard(exits), np.ones(len(stop)))
        closing = stop == follow_up.last[patient]
        if problem := _extreme(self.at(span[closing], stop[closing])):
            x = terms.design.matrix
            strength = np.abs(np.log(relative) @ (x - x.mean(axis=0))) / x.std(axis=0)
            raise InputError(
                f"The censoring weights are extreme, mostly by {terms.design.names[strength.argmax()]!r}: "
                f"{problem}. End follow-up earlier, or simplify the model."
            )

    def at(self, span: Ints, time: Floats) -> Floats:
        band = np.searchsorted(self.cuts, time)
        own, overall = (
            earlier[span] + relative[span] * np.maximum(in_band[band] - at_start[span], 0)
            for earlier, relative, at_start, in_band in (self._own, self._overall)
        )
        return np.exp(own - overall)

    def _accrual(self, hazard: Floats, relative: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Each span's earlier hazard, relative hazard and baseline at its start, and each band's baseline."""
        steps = np.r_[0.0, hazard]
        at_start, at_stop, opening = (
            steps[np.searchsorted(self._times, times, side="right")]
            for times in (self._start, self._stop, np.r_[-np.inf, self.cuts])
        )
        # Those censored at a band's end were followed through it.
        closing = steps[np.searchsorted(self._times, np.r_[self.cuts, np.inf])]
        closing[-1] = opening[-1]
        own = relative * (at_stop - at_start)
        earlier = pd.Series(own).groupby(self._patient).cumsum().to_numpy() - own
        return earlier, relative, at_start, (opening + closing) / 2


def effective_size(weights: Floats) -> float:
    """How many equally weighted patients would be as precise, by Kish's formula."""
    return float(weights.sum() ** 2 / (weights @ weights)) if len(weights) else 0.0


def _plain_terms(table: CovariateTable, model: str, baseline: bool) -> Terms:
    formula = table.formula(model)
    if formula.strata or not formula.terms:
        raise InputError(f"A model for weights needs covariates and takes no strata(), unlike {model!r}.")
    return table.terms(formula, table.everyone, baseline)


def _arm_chances(arm: Ints, x: Floats) -> tuple[Floats, int]:
    """Patients by arms, and the column that tells the arms apart most."""
    from statsmodels.discrete.discrete_model import MNLogit

    design = np.column_stack([np.ones(len(x)), x])
    # Arms that a covariate separates make the fit diverge, and the caller finds that in the chances.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        fit = MNLogit(arm, design).fit(maxiter=12, disp=False, skip_hessian=True)
        return fit.predict(design), int(np.abs(np.nan_to_num(fit.params[1:])).max(axis=1).argmax())


def _extreme(weights: Floats) -> str | None:
    """What makes these weights extreme, if they are."""
    largest, worth = weights.max(), effective_size(weights)
    dominant = largest > LARGEST_MULTIPLE * weights.mean() and largest > LARGEST_SHARE * weights.sum()
    if dominant or not worth >= LEAST_EFFECTIVE_SHARE * len(weights):
        return (
            f"one patient has {largest / weights.sum():.0%} of the total, and {len(weights):,} patients "
            f"are worth {worth:,.0f}"
        )
    return None
