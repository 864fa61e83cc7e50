"""The public face of the estimates: one cohort, its reviewed charts and one set of predictions."""

from collections.abc import Mapping, Sequence
from typing import Literal

import pandas as pd

from samgep._errors import InputError
from samgep.data import Cohort
from samgep.estimate import _descriptive, _effects, _projection, _table_one
from samgep.estimate._covariates import CovariateTable, Names
from samgep.estimate._effects import Competing, Events, Family
from samgep.estimate._study import Study
from samgep.estimate._targets import Curve, Rate, RestrictedMean
from samgep.estimate._weights import GivenWeights, Weighting
from samgep.estimate.follow_up import Clock, Length, Rules, Times, follow_up_of
from samgep.predictions import Predictions, PredictionSource
from samgep.sampling import LogSource, review_design


class Analysis:
    """Label-corrected estimates for one cohort. The predictions are made once, when first needed.

    Every estimate is a table with `estimate`, `se`, `low` and `high`, and a heading in
    `table.attrs["description"]`. A ratio or difference adds `p`. A ratio's `se` is on the log scale, as is
    the covariance of its rows, `table.attrs["covariance"]`. The methods share these arguments:

    - `by`: one or more covariates to estimate within.
    - `times`: numbers of periods, or with dates also lengths such as "2 years".
    - `terms`: a formula's right side, such as "arm * sex + ns(age, 3) + strata(site)", or a list of names.
    - `compare`: adds a `method` column, and rows for the reviewed charts alone and for the predictions
      taken as true.

    Args:
        model: A model, or any classifier's table or file of `patient`, `time` and `probability`, made for
            each patient without that patient's labels. None uses the reviewed charts alone.
        cohort: All patients, with labels where a chart was reviewed.
        review_log: The log from `next_charts`, or any table or file of `patient` and `probability` of review.
            By default it is the cohort's own. Without one, the charts must be a simple random sample.
        clock: "delayed_entry" puts patients on one time axis, which they join when their follow-up starts.
            Otherwise a cohort built from events counts time from each patient's index. In a plain table,
            "shared" follows everyone from the earliest time, "first_row" counts from each patient's first
            row, and "auto" is "shared" if 90% of records begin at the earliest time.
        exclude_prevalent: Leave out events at the index, or in a plain table first periods.
        confidence: The level of the intervals.
        phenotype: "relapsing" or "onset". By default it is "onset" if the model or the cohort says so.
        competing_exits: Whether death competes with the phenotype. If not, it counts as censoring.
        episode_gap: An event that begins less than this after another ends is part of the same episode:
            a length such as "30 days", or a number of days or of the times' own unit.
        exclude_episode_time: Leave time within an episode out of the time at risk of another.
        reference: The level that others are compared with, by covariate: `{"arm": "placebo"}`.
        weights: Your own weights: a covariate's name, or a Series indexed by patient.
        treatment_weights: Weight by the inverse chance of each patient's arm: "arm ~ age + sex".
        censoring_weights: Weight by the inverse chance of being still followed: "age + sex".

    Attributes:
        design: How the charts were drawn, and what each stands for.
        phenotype: "relapsing" or "onset".
        treatment: The covariate that `treatment_weights` are for, or None.

    Example:
        >>> import pandas as pd, samgep
        >>> frame = pd.DataFrame({"patient": [1, 1, 2, 2, 3, 3, 4, 4], "time": [1, 2] * 4, "code": 0})
        >>> cohort = samgep.Cohort(frame.assign(label=[1, 0, 0, 1, 0, 0, 0, 0]))
        >>> samgep.estimate.Analysis(None, cohort).cumulative_incidence().round(2)
           time  estimate    se   low  high
        0   1.0      0.25  0.22  0.05  0.70
        1   2.0      0.50  0.25  0.15  0.85
    """

    def __init__(
        self,
        model: PredictionSource | None,
        cohort: Cohort,
        review_log: LogSource | None = None,
        *,
        clock: Clock = "auto",
        exclude_prevalent: bool = False,
        confidence: float = 0.95,
        phenotype: Literal["relapsing", "onset"] | None = None,
        competing_exits: bool = True,
        episode_gap: Length | None = None,
        exclude_episode_time: bool = False,
        reference: Mapping[str, object] | None = None,
        weights: GivenWeights | None = None,
        treatment_weights: str | None = None,
        censoring_weights: str | None = None,
    ) -> None:
        if not isinstance(cohort, Cohort):
            raise InputError(f"Estimates need a samgep.Cohort, not {type(cohort).__name__}.")
        if not 0 < confidence < 1:
            raise InputError(f"confidence must lie between 0 and 1, as 0.95 does, not {confidence!r}.")
        self.model, self.cohort, self.confidence = model, cohort, confidence
        of_model = None if isinstance(model, pd.DataFrame) else getattr(model, "phenotype", None)
        self.phenotype = phenotype or ("onset" if "onset" in (of_model, cohort.phenotype) else "relapsing")
        self.design = review_design(cohort, review_log)
        rules = Rules(
            self.phenotype, clock, exclude_prevalent, competing_exits, episode_gap, exclude_episode_time
        )
        covariates = CovariateTable(follow_up_of(cohort, rules), reference)
        weighting = Weighting(covariates, weights, treatment_weights, censoring_weights)
        self.treatment = weighting.treatment
        self._study = Study(model, self.design, covariates, weighting, confidence)

    @property
    def posterior(self) -> Predictions:
        """Every patient's prediction, made without that patient's labels."""
        return self._study.predictions

    def cumulative_incidence(
        self, by: Names = None, *, times: Times | None = None, compare: bool = False
    ) -> pd.DataFrame:
        """The share of patients whose first event has happened, by Aalen and Johansen's estimator.

        Returns:
            A row for each group and `time`: by default, the end of each period.
        """
        results = self._study.curves("first_event", Curve, by, times, compare)
        return self._study.table(results, compare, "Cumulative incidence" + self._study.at_index(by))

    def mean_episodes(
        self, by: Names = None, *, times: Times | None = None, compare: bool = False
    ) -> pd.DataFrame:
        """The mean number of episodes begun so far, by Ghosh and Lin's estimator.

        Returns:
            A row for each group and `time`: by default, the end of each period.
        """
        results = self._study.curves("episodes", Curve, by, times, compare)
        return self._study.table(results, compare, "Mean episodes" + self._study.at_index(by))

    def restricted_mean(self, by: Names = None, *, times: Times, compare: bool = False) -> pd.DataFrame:
        """The mean time alive and free of a first event, up to each of `times`.

        Returns:
            A row for each group and `time`.
        """
        results = self._study.curves("first_event", RestrictedMean, by, times, compare)
        return self._study.table(
            results, compare, "Restricted mean event-free time" + self._study.at_index(by)
        )

    def share_with_event(
        self, by: Names = None, *, until: Length | None = None, compare: bool = False
    ) -> pd.DataFrame:
        """The share of patients with an event in their own follow-up, however long that was.

        It is the one estimate that charts with a single label each support.

        Args:
            until: Count only the periods up to this time.

        Returns:
            A row for each group.
        """
        results = self._study.shares(by, until, compare)
        return self._study.table(results, compare, "Share with an event during follow-up")

    def episode_rate(self, by: Names = None, *, compare: bool = False) -> pd.DataFrame:
        """Episodes begun per period of person-time. Time counts in the group that the patient was in then.

        Returns:
            A row for each group.
        """
        groups = self._study.covariates.groups(by, current=True)
        results = self._study.results("rate", Rate, groups, compare)
        unit = self.cohort.timeline and self.cohort.timeline.unit
        return self._study.table(results, compare, f"Episode rate per {unit or 'period'}")

    def annual_rate(
        self,
        by: Names = None,
        *,
        adjust: Names = None,
        periods_per_year: float | None = None,
        compare: bool = False,
    ) -> pd.DataFrame:
        """The annualised rate of episodes, from one negative binomial regression on the groups.

        Args:
            adjust: Further terms. Each group's rate is given at their mean in the whole cohort.
            periods_per_year: Needed where the cohort has no dates.

        Returns:
            A row for each group.
        """
        return _effects.annual_rate(self._study, by, adjust, periods_per_year, compare)

    def risk_difference(self, by: str, *, times: Times, compare: bool = False) -> pd.DataFrame:
        """Each group's cumulative incidence less the first group's.

        Returns:
            A row for each `term` and `time`.
        """
        return _effects.between_curves(self._study, "Risk difference", Curve, by, times, compare)

    def risk_ratio(self, by: str, *, times: Times, compare: bool = False) -> pd.DataFrame:
        """Each group's cumulative incidence over the first group's.

        Returns:
            A row for each `term` and `time`.
        """
        return _effects.between_curves(self._study, "Risk ratio", Curve, by, times, compare, ratio=True)

    def restricted_mean_difference(self, by: str, *, times: Times, compare: bool = False) -> pd.DataFrame:
        """Each group's restricted mean event-free time less the first group's.

        Returns:
            A row for each `term` and `time`.
        """
        name = "Difference in restricted mean event-free time"
        return _effects.between_curves(self._study, name, RestrictedMean, by, times, compare)

    def rate_ratio(
        self, terms: Names = None, by: Names = None, *, family: Family = "poisson", compare: bool = False
    ) -> pd.DataFrame:
        """Ratios of episode rates, by regression on person-time with errors that are robust by patient.

        One covariate alone, with up to ten values, gives each of its groups' rate over the first group's.
        So does `by` without `terms`.

        Args:
            family: "poisson" or "negative-binomial".

        Returns:
            A row for each group and `term`.
        """
        return _effects.rate_ratio(self._study, terms, by, family, compare)

    def hazard_ratio(
        self,
        terms: Names,
        by: Names = None,
        *,
        events: Events = "first",
        competing: Competing = "cause-specific",
        compare: bool = False,
    ) -> pd.DataFrame:
        """Cox regression, with Breslow's ties and errors that are robust by patient.

        Args:
            events: "first", or "all" episodes, as Andersen and Gill count them.
            competing: "cause-specific" censors at death. "fine-gray" gives subdistribution hazard ratios,
                which compare cumulative incidences.

        Returns:
            A row for each group and `term`.
        """
        return _effects.hazard_ratio(self._study, terms, by, events, competing, compare)

    def proportional_hazards(
        self, terms: Names, *, events: Events = "first", compare: bool = False
    ) -> pd.DataFrame:
        """A check of the Cox model: each term's hazard ratio after the median event, over that up to it.

        Returns:
            A row for each `term`, with the dividing `time`. A small `p` speaks against proportional hazards.
            `schoenfeld_p` is lifelines' test on the reviewed charts alone. It is empty unless they are
            equally weighted first events, followed from one start with fixed covariates.
        """
        return _effects.proportional_hazards(self._study, terms, events, compare)

    def baseline_table(self, by: Names = None) -> pd.DataFrame:
        """Table 1: all patients' covariates at their index, and their follow-up. It needs no labels.

        Returns:
            `variable`, `level`, text for all patients and for each group, and with groups `smd`, the largest
            standardised mean difference from the first.
        """
        return _table_one.baseline_table(self._study, by)

    def balance(self, by: str | None = None, terms: Names = None) -> pd.DataFrame:
        """How alike the weights make the groups. By default, the treatment model's arms and terms.

        Returns:
            Each `term` with its largest standardised mean difference from the first group, `before` and
            `after` weighting. Below 0.1 in size is usually called balanced.
        """
        return _table_one.balance(self._study, by, terms)

    def totals(self, by: Names = None) -> pd.DataFrame:
        """What each group contributes, without treatment or censoring weights.

        Returns:
            `patients`, `person_time` in periods, `deaths` and the label-corrected number of `events`; then
            the reviewed `charts`, with their `reviewed_person_time` at risk and `reviewed_events`.
        """
        return _descriptive.totals(self._study, by)

    def at_risk(self, by: Names = None, *, times: Times | None = None) -> pd.DataFrame:
        """The numbers to print under a curve of first events.

        Returns:
            For each group and `time`: the patients still `followed`, the corrected number `at_risk`, and the
            reviewed `charts_at_risk` and `charts_with_event` so far.
        """
        return _descriptive.at_risk(self._study, by, times)

    def patient_weights(self) -> pd.DataFrame:
        """The weights for treatment and censoring.

        Returns:
            `patient`, and the `weight` from `start` to `stop`.
        """
        return _descriptive.patient_weights(self._study)

    def counting_process(self, events: Events = "first") -> pd.DataFrame:
        """The reviewed charts as R's `Surv(start, stop, event)` takes them.

        Returns:
            `patient`, `start`, `stop`, `event`, `death`, `person_time`, the `weight` for treatment and
            censoring, and the covariates.
        """
        return _descriptive.counting_process(self._study, _effects.outcome_of(events))

    def projected_widths(
        self, further: Sequence[int] = (0, 50, 100, 200), terms: Names = None
    ) -> pd.DataFrame:
        """The intervals to expect after reviewing `further` charts, if the model gets no better.

        Returns:
            `target`, `further`, `estimate`, `low`, `high` and `width`, for the cumulative incidence at the
            median follow-up, the episode rate and the hazard ratios of any `terms`.
        """
        return _projection.projected_widths(self._study, further, terms)

    def describe(self) -> str:
        """What the estimates rest on, in words."""
        return f"{_descriptive.describe(self._study)} Intervals are {100 * self.confidence:g}%."

    def landmarks(self, curves: pd.DataFrame) -> pd.DataFrame:
        """The rows of each curve that hold at the quartiles of follow-up, or at its end."""
        return _descriptive.landmarks(self._study, curves)
