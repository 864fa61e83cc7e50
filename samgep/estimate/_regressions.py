"""Hazard ratios, rate ratios and annual rates, and the refusals that name a term."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from samgep._arrays import Floats
from samgep._errors import InputError, listed
from samgep.estimate._correction import Estimate, Limits
from samgep.estimate._covariates import Group, Terms
from samgep.estimate._sample import FEWEST_IN_A_GROUP, Sample, Target, too_few_charts
from samgep.estimate.estimators import CountModel, Covariates, Fit, Histories, NoEstimateError, cox

EVENTS_PER_COEFFICIENT, FEWEST_EVENTS = 3, 6
TROUBLES = {
    "no events": "there is no event",
    "collinear": "{} is constant where events happen, or repeats the other terms or the strata",
    "separated": "{} puts every event on one side, so its ratio is 0 or infinite",
}


class Regression(Target):
    """A model's coefficients, on the log scale."""

    def __init__(self, sample: Sample, terms: Terms, model: str) -> None:
        self.sample, self.covariates, self.names = sample, terms.covariates, terms.design.names
        self.model = f"{model} of {listed(self.names)}" if self.names else model
        self.index = {"term": self.names}
        self._require_levels(terms)
        sample.require_events(max(FEWEST_EVENTS, EVENTS_PER_COEFFICIENT * len(self.names)), self.model)

    def fit(self, histories: Histories, weights: Floats) -> Fit:
        try:
            return self._fit(histories, weights)
        except NoEstimateError as error:
            trouble = TROUBLES[error.trouble].format(listed(np.array(self.names)[list(error.columns)]))
            opening = f"In {self.sample.name}, {self.model} cannot be estimated"
            if histories is self.sample.observed:
                raise InputError(
                    f"{opening}: among the reviewed charts {trouble}. Use fewer terms, or review more charts."
                ) from None
            raise InputError(
                f"{opening} with these predictions: in them {trouble}. Give probabilities from a better "
                "classifier, or give no model, to use the reviewed charts alone."
            ) from None

    def check(self, labels: Fit) -> None:
        if labels.fragile is not None:
            raise InputError(
                f"In {self.sample.name}, {self.names[labels.fragile]!r} rests on so few reviewed patients "
                "that its interval would be far too narrow. Merge rare levels, cap extreme values, or "
                "review more charts."
            )

    @abstractmethod
    def _fit(self, histories: Histories, weights: Floats) -> Fit: ...

    def _require_levels(self, terms: Terms) -> None:
        """Every level of a category needs charts, and an event."""
        sample, observed = self.sample, self.sample.observed
        unit = self.covariates.unit_of_span[observed.span]
        weights = sample.weights[observed.patient] * observed.weight
        for name in dict.fromkeys(label for term in terms.formula.terms for label in term):
            values = terms.frame.get(name)
            if values is None or (values.dtype.kind in "iuf" and values.nunique() > 2):
                continue
            codes, levels = values.factorize()
            for code, level in enumerate(levels):
                rows = codes[unit] == code
                own = weights[rows][np.unique(observed.patient[rows], return_index=True)[1]]
                events = len(np.unique(observed.patient[rows & (observed.events > 0)]))
                worth = None if sample.complete else too_few_charts(own, FEWEST_IN_A_GROUP)
                if events == 0 or worth is not None:
                    needs = "an event" if sample.complete else f"at least {FEWEST_IN_A_GROUP}, and an event,"
                    raise InputError(
                        f"In {sample.name}, {name} = {level} has {len(own)} reviewed charts{worth or ''}, "
                        f"{events} with an event. A ratio needs {needs} at every level: review more charts, "
                        "or merge levels."
                    )


class HazardRatios(Regression):
    """Cox regression of first events or of all episodes, or Fine and Gray's of the subdistribution."""

    def __init__(self, sample: Sample, terms: Terms, fine_gray: bool = False) -> None:
        if fine_gray and terms.vary_in_time:
            raise InputError(
                "Fine-Gray regression keeps the dead at risk, and covariates that vary in time have no "
                "value after death. Use baseline covariates, or the cause-specific hazard ratio."
            )
        super().__init__(sample, terms, "a Cox model")
        self._fine_gray = fine_gray

    def _fit(self, histories: Histories, weights: Floats) -> Fit:
        fit = cox(histories, weights, self.covariates, self._fine_gray)
        # With at most one event each, no patient's residual is large enough for leverage to matter.
        return replace(fit, leverage=0.0) if self.sample.outcome == "first_event" else fit


class HazardRatioChanges(Regression):
    """Each term's hazard ratio after a time over that up to it, with the other terms' free to change too."""

    def __init__(self, sample: Sample, terms: Terms) -> None:
        super().__init__(sample, terms, "a check of proportional hazards")
        sample.require_events(2 * max(FEWEST_EVENTS, EVENTS_PER_COEFFICIENT * len(self.names)), self.model)
        times = sample.observed.stop[sample.observed.events > 0]
        earlier = times[times < times.max()]
        if not len(earlier):
            raise InputError(
                f"In {sample.name}, all reviewed events are at one time, so no ratio can change."
            )
        self.cuts = np.array([min(np.quantile(times, 0.5, method="lower"), earlier.max())])
        self.index = {"term": self.names, "time": self.cuts[0]}
        # Each unit comes twice, before the time and after it.
        x, units = self.covariates.matrix, self.covariates.unit_of_span
        self._doubled = Covariates(
            np.r_[units, units + len(x)], np.block([[x, 0 * x], [x, x]]), np.tile(self.covariates.stratum, 2)
        )

    def _fit(self, histories: Histories, weights: Floats) -> Fit:
        histories, count = histories.split(self.cuts), len(self.names)
        span = histories.span + len(self.covariates.unit_of_span) * (histories.stop > self.cuts[0])
        try:
            fit = cox(replace(histories, span=span), weights, self._doubled)
        except NoEstimateError as error:
            raise NoEstimateError(error.trouble, np.unique(np.array(error.columns, int) % count)) from None
        fragile = None if fit.fragile is None else fit.fragile % count
        return Fit(fit.value[count:], "log", fit.influence[:, count:].__getitem__, fit.step[count:], fragile)


class RateRatios(Regression):
    """Poisson or negative binomial regression of the number of episodes, with person-time as the offset."""

    def __init__(self, sample: Sample, terms: Terms, negative_binomial: bool) -> None:
        super().__init__(sample, terms, f"a {'negative binomial' if negative_binomial else 'Poisson'} model")
        self.dispersion = None if negative_binomial else 0.0

    def _fit(self, histories: Histories, weights: Floats) -> Fit:
        return self._count_model(histories, weights).ratios()

    def _count_model(self, histories: Histories, weights: Floats) -> CountModel:
        # The labels are fitted first. Expected counts vary less than real ones, so they borrow the labels'
        # dispersion, and each patient weighs the same in both.
        model = CountModel(histories, weights, self.covariates, self.dispersion)
        self.dispersion = model.dispersion
        return model


class AnnualRates(RateRatios):
    """Each group's rate per year by negative binomial regression, at the mean of the other columns."""

    def __init__(self, sample: Sample, terms: Terms, groups: list[Group], periods_per_year: float) -> None:
        super().__init__(sample, terms, negative_binomial=True)
        self.index = {name: [group.values[name] for group in groups] for name in groups[0].values}
        self._periods_per_year = periods_per_year
        self._rows = np.array([self._mean_row(terms, group) for group in groups])

    def _fit(self, histories: Histories, weights: Floats) -> Fit:
        return self._count_model(histories, weights).rates(self._rows)

    def limits(self, estimate: Estimate, tail: float) -> Limits:
        rate, se, low, high = estimate.interval(tail)
        return Limits(*(self._periods_per_year * column for column in (rate, rate * se, low, high)))

    @staticmethod
    def _mean_row(terms: Terms, group: Group) -> Floats:
        """The columns' means if every patient, as at baseline, were in this group."""
        frame = terms.frame[np.diff(terms.patient, prepend=-1) != 0].assign(**group.values)
        return terms.design.encoder.encode(frame.astype(terms.frame.dtypes))[0].mean(axis=0)
