"""The public face of the estimates: one cohort, its reviewed charts and one set of predictions."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial, wraps
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep.data.cohort import Cohort, LogSource
from samgep.estimate import _descriptive, _projection
from samgep.estimate._covariates import ByPatient, CovariateTable, Names
from samgep.estimate._estimand import (
    ESTIMANDS,
    EstimandMethods,
    Population,
    Question,
    registered,
    with_signature,
)
from samgep.estimate._estimates import About, Estimates
from samgep.estimate._evidence import Evidence, tabulated
from samgep.estimate._weights import Effect, GivenWeights, Weighting
from samgep.estimate.estimands.hazards import Events, outcome_of
from samgep.estimate.follow_up import Clock, Length, Rules, Times, follow_up_of
from samgep.predictions import Predictions, PredictionSource, held_out_predictions

# Undoing a larger share of missed episodes takes ever larger terms of alternating sign.
MOST_MISSED = 0.5


class Analysis(EstimandMethods):
    """Label-corrected estimates for one cohort. The predictions are made once, when first needed.

    Each estimand, such as `cumulative_incidence` or `hazard_ratio`, is a method that returns `Estimates`.
    They share these arguments:

    - `by`: one or more covariates to estimate within. A curve or a rate also takes "arm + cluster(site)".
    - `times`: numbers of periods, or with dates also lengths such as "2 years".
    - `terms`: a formula's right side, such as "arm * sex + ns(age, 3) + cluster(site)", or a list of names.
    - `compare`: adds a `method` column, and rows for the reviewed charts alone and for the predictions
      taken as true.

    Args:
        model: A model, or any classifier's table or file of `patient`, `time` and `probability`, made for
            each patient without that patient's labels. None uses the reviewed charts alone.
        cohort: All patients, with labels where a chart was reviewed.
        review_log: A table or file of `patient` and `probability` of review, if the cohort does not have it.
            Without any, the charts must be a simple random sample.
        clock: "delayed_entry" puts patients on one time axis, which they join when their follow-up starts.
            Otherwise a cohort built from events counts time from each patient's index. In a plain table,
            "shared" follows everyone from the earliest time, "first_row" counts from each patient's first
            row, and "auto" is "shared" if 90% of records begin at the earliest time.
        exclude_prevalent: Leave out events at the index, or in a plain table first periods. Events at
            a delayed entry, or at an index inferred from the first code, are always left out.
        confidence: The level of the intervals.
        phenotype: "relapsing" or "onset". By default it is "onset" if the model or the cohort says so.
        competing_exits: Whether death competes with the phenotype. If not, it counts as censoring.
        episode_gap: An event that begins less than this after another ends is part of the same episode:
            a length such as "30 days", or a number of days or of the times' own unit.
        exclude_episode_time: Leave time within an episode out of the time at risk of another.
        reference: The level that others are compared with, by covariate: `{"arm": "placebo"}`.
        covariates: A table by `patient` that adds or replaces covariates, such as an imputed one.
        weights: Your own weights, which may be 0: a covariate's name, or a Series or table by patient.
        treatment_weights: Weight by a logistic model of each patient's arm: "arm ~ age + sex".
        estimand: Whom those weights make the effect about: everyone ("ATE"), the treated ("ATT"), or those
            who could have had either arm ("ATO"). The treated are the arm that is not the reference, unless
            names such as "placebo" say otherwise and no `reference` is given.
        trim: Leave out the patients whose chance of any arm is below this.
        censoring_weights: Weight by the inverse chance of being still followed: "age + sex".

    Attributes:
        design: How the charts were sampled.
        phenotype: "relapsing" or "onset".
        treatment: The covariate that `treatment_weights` are for, or None.
        arguments: The settings above that were given.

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
        covariates: ByPatient | None = None,
        weights: GivenWeights | None = None,
        treatment_weights: str | None = None,
        estimand: Effect = "ATE",
        trim: float = 0.0,
        censoring_weights: str | None = None,
    ) -> None:
        given = locals()
        self.arguments = {
            name: given[name]
            for name, default in (Analysis.__init__.__kwdefaults__ or {}).items()
            if given[name] is not None and (default is None or given[name] != default)
        }
        if not isinstance(cohort, Cohort):
            raise InputError(f"Estimates need a samgep.Cohort, not {type(cohort).__name__}.")
        if not 0 < confidence < 1:
            raise InputError(f"confidence must lie between 0 and 1, as 0.95 does, not {confidence!r}.")
        cohort = cohort.with_review_log(review_log)
        self.model, self.cohort, self.design, self.confidence = model, cohort, cohort.design, confidence
        of_model = None if isinstance(model, pd.DataFrame) else getattr(model, "phenotype", None)
        self.phenotype = phenotype or ("onset" if "onset" in (of_model, cohort.phenotype) else "relapsing")
        rules = Rules(
            self.phenotype, clock, exclude_prevalent, competing_exits, episode_gap, exclude_episode_time
        )
        table = CovariateTable(follow_up_of(cohort, rules), reference, covariates)
        weighting = Weighting(table, weights, treatment_weights, censoring_weights, estimand, trim)
        self.treatment = weighting.treatment
        self._population = Population(table.follow_up, table.within(weighting.by_span > 0), weighting)
        predict = (
            None if model is None else cache(partial(held_out_predictions, model, cohort, self.phenotype))
        )
        adjudicator = None if (second := cohort.adjudicated) is None else follow_up_of(second, rules)
        self._evidence = Evidence(self._population, predict, adjudicator)

    @property
    def posterior(self) -> Predictions:
        """Every patient's prediction, made without that patient's labels."""
        if self._evidence.predict is None:
            raise InputError("This analysis was given no model and no predictions.")
        return self._evidence.predict()

    @property
    def usual(self) -> list[str]:
        """The estimands that suit this cohort, which the command and the report show unasked."""
        return [name for name, entry in ESTIMANDS.items() if entry.usual(self._population)]

    @property
    def covariate_names(self) -> list[str]:
        """What a formula may name."""
        return list(self._population.covariates.header)

    def covariate_values(self, names: Names = None) -> pd.DataFrame:
        """The covariates as the estimates see them, by patient, with a further row wherever one changes."""
        table = self._population.covariates
        return table.frame(names or list(table.known))[table.everyone.spans]

    def times(self, times: Times) -> Floats:
        """Times as the estimates have them: in order, with lengths such as "2 years" as numbers."""
        return self._population.follow_up.times(times)

    def check(self, target: str, /, *arguments: Any, **named: Any) -> None:
        """Raise `InputError` if the reviewed charts are too few for an estimate. It makes no predictions."""
        for each in self._population.ask(target, *arguments, **named).targets:
            self._evidence.sample(each)

    def estimate(self, target: str, /, *arguments: Any, compare: bool = False, **named: Any) -> Estimates:
        """Any estimand by its name: `estimate("hazard_ratio", "arm")` is `hazard_ratio("arm")`."""
        return self.at_any_confidence(target, *arguments, compare=compare, **named)(self.confidence)

    def at_any_confidence(
        self, target: str, /, *arguments: Any, compare: bool = False, **named: Any
    ) -> Callable[[float], Estimates]:
        """`estimate` as a function of the intervals' level. The fits are done once."""
        question, about = self._asked(target, *arguments, **named)
        results = self._evidence.results(question, compare)
        return lambda level: tabulated(question, results, replace(about, confidence=level), compare)

    def reader_sensitivity(
        self, target: str, /, *arguments: Any, miss_rates: Sequence[float] = (0, 0.1, 0.2, 0.3), **named: Any
    ) -> Estimates:
        """How an estimate would move if the reader had missed some episodes, each with the same chance.

        Args:
            target: An estimand's name. Its own arguments follow.
            miss_rates: The chances, each below a half.

        Returns:
            The estimand's rows for each `miss_rate`. `missed_in` is "all charts" or, where groups are
            compared, each group alone: a ratio hardly moves unless the reader errs more in one of them.
        """
        rates = pd.to_numeric(np.atleast_1d(miss_rates), errors="coerce").astype(float)
        if not len(rates) or not ((rates >= 0) & (rates < MOST_MISSED)).all():
            raise InputError(f"miss_rates must be chances from 0 to under {MOST_MISSED}, not {miss_rates!r}.")
        if self._evidence.adjudicator is not None:
            raise InputError(
                "Some charts were adjudicated, so the estimates already allow for missed episodes."
            )
        table, tables = self._population.covariates, {}
        question, about = self._asked(target, *arguments, **named)
        groups = [table.everyone]
        if about.scale != "level" and about.exposure in table.header:
            groups += (
                table.groups(about.exposure) if table.frame(about.exposure).nunique().item() <= 4 else []
            )
        for group in groups:
            for rate in rates if group is table.everyone else rates[rates > 0]:
                results = replace(self._evidence, missed=rate * group.members).results(question)
                tables[group.title or "all charts", rate] = last = tabulated(question, results, about, False)
        whole = pd.concat(
            map(pd.DataFrame, tables.values()), keys=list(tables), names=["missed_in", "miss_rate", None]
        )
        about = replace(last.about, description=f"{about.description}, if the reader missed episodes")
        covariance = sparse.block_diag([each.covariance.to_numpy() for each in tables.values()])
        degrees = np.concatenate([each.degrees for each in tables.values()])
        return Estimates.of(whole.reset_index([0, 1]).reset_index(drop=True), about, covariance, degrees)

    def baseline_table(self, by: Names = None) -> Estimates:
        """Table 1: the patients' covariates at their index, and their follow-up. It needs no labels.

        Returns:
            `variable`, `level`, text for all patients and for each group, and with groups `smd`, the largest
            standardised mean difference from the first. Summaries follow the weights.
        """
        cells, patients = _descriptive.baseline_table(self._population, by)
        table = self._described(cells, "baseline_table", "Patients at their index", by)
        table.attrs["patients"] = patients
        return table

    def balance(self, by: str | None = None, terms: Names = None) -> Estimates:
        """How alike the weights make the groups. By default, the treatment model's arms and terms.

        Returns:
            Each `term` with its largest standardised mean difference from the first group, `before` and
            `after` weighting. Below 0.1 in size is usually called balanced.
        """
        table, meanings = _descriptive.balance(self._population, by, terms)
        title = "Standardised mean differences before and after weighting"
        about = replace(self._about("balance", title, {"by": by, "terms": terms}), description=title)
        return Estimates.of(table, replace(about, exposure=by or self.treatment, terms=meanings))

    def totals(self, by: Names = None) -> Estimates:
        """What each group contributes.

        Returns:
            The number of `patients`. Following any weights: `weighted_patients`, `person_time` in periods,
            `deaths` and the label-corrected number of `events`. Then, unweighted, the reviewed `charts` with
            their `reviewed_person_time` at risk and `reviewed_events`.
        """
        table = _descriptive.totals(self._evidence, by)
        return self._described(table, "totals", "Patients, person-time and events", by)

    def at_risk(self, by: Names = None, *, times: Times | None = None) -> Estimates:
        """The numbers to print under a curve of first events.

        Returns:
            For each group and `time`: the patients still `followed`, the corrected number `at_risk`, which
            follows any weights, and the reviewed `charts_at_risk` and `charts_with_event` so far.
        """
        table = _descriptive.at_risk(self._evidence, by, times)
        return self._described(table, "at_risk", "Numbers at risk", by, times=times)

    def patient_weights(self) -> pd.DataFrame:
        """The weights for treatment and censoring.

        Returns:
            `patient`, and the `weight` from `start` to `stop`.
        """
        return _descriptive.patient_weights(self._population)

    def counting_process(self, events: Events = "first") -> pd.DataFrame:
        """The reviewed charts as R's `Surv(start, stop, event)` takes them.

        Returns:
            `patient`, `start`, `stop`, `event`, `death`, `person_time`, the `weight` for treatment and
            censoring, and the covariates.
        """
        return _descriptive.counting_process(self._population, outcome_of(events))

    def projected_widths(
        self, further: Sequence[int] = (0, 50, 100, 200), terms: Names = None
    ) -> pd.DataFrame:
        """The intervals to expect after reviewing `further` charts, if the model gets no better.

        Returns:
            `target`, `further`, `estimate`, `low`, `high` and `width`, for the cumulative incidence at the
            median follow-up, the episode rate and the hazard ratios of any `terms`.
        """
        return _projection.projected_widths(self._evidence, (1 - self.confidence) / 2, further, terms)

    def describe(self) -> str:
        """What the estimates rest on, in words."""
        follow_up, weighting, design = self._population.follow_up, self._population.weighting, self.design
        rules = follow_up.rules
        design.check_log()
        sentences = [design.describe()]
        has_rows = np.logical_or.reduceat(follow_up.read, self.cohort.offsets[:-1])
        if partly := (has_rows & ~follow_up.fully_read & (design.weights > 0)).sum():
            sentences.append(f"{partly:,} charts were read in part, and count where they were read.")
        if self.model is None and not design.read.all():
            sentences.append("No predictions were given, so the estimates are those of the charts alone.")
        sentences += follow_up.describe()
        if rules.episode_gap is not None:
            sentences.append(f"Events less than {rules.episode_gap} apart are one episode.")
        if rules.exclude_episode_time:
            sentences.append("Time within an episode is not at risk.")
        if weighting.kinds:
            sentences.append(f"Estimates are weighted for {' and '.join(weighting.kinds)}.")
        if left_out := (~self._population.covariates.everyone.members).sum():
            sentences.append(f"{left_out:,} patients have a weight of 0, and are left out.")
        return " ".join([*sentences, f"Intervals are {100 * self.confidence:g}%."])

    def landmarks(self, curves: pd.DataFrame) -> pd.DataFrame:
        """The rows of each curve that hold at the quartiles of follow-up, or at its end."""
        follow_up = self._population.follow_up
        keys = [name for name in curves if name not in ("time", "estimate", "se", "low", "high")]
        wanted = np.quantile(follow_up.last, (0.25, 0.5, 0.75), method="lower") + follow_up.grace
        parts = [part for _, part in curves.groupby(keys, sort=False, observed=True)] if keys else [curves]
        rows = [
            part.index[np.unique(part["time"].searchsorted(wanted, "right").clip(1) - 1)] for part in parts
        ]
        return curves.loc[np.concatenate(rows)].reset_index(drop=True)

    def _asked(self, target: str, /, *arguments: Any, **named: Any) -> tuple[Question, About]:
        given = registered(target).bind(*arguments, **named)
        question = self._population.ask(target, **given)
        formula, exposure = question.formula, None
        others = (
            [] if formula is None else [*formula.term_labels, *(f"strata({x.label})" for x in formula.strata)]
        )
        if question.contrast:
            (exposure,), others = question.targets[0].group.values, []
        elif formula is not None and question.scale != "level":
            exposure = str(self._population.covariates.formula(others.pop(0)).columns[0])
        words = [question.title, question.remark]
        if question.unit == "rate":
            words[0] += f" per {getattr(self.cohort.timeline, 'unit', None) or 'period'}"
        if others and formula is not None:
            words.append(f"adjusted{':' if exposure else ' for'} {formula.text}")
        elif exposure and ESTIMANDS[target].kind != "check":
            words.append("not otherwise adjusted" if self._population.weighting.phrases else "crude")
        return question, replace(
            self._about(target, question.title, given, ", ".join(filter(None, words))),
            scale=question.scale,
            unit=question.unit,
            estimator=question.estimator,
            exposure=exposure,
            adjusted_for=tuple(others),
            cluster=formula.cluster.label if formula and formula.cluster else None,
            design=self.design.describe(),
        )

    def _about(self, name: str, title: str, arguments: Mapping[str, Any], heading: str = "") -> About:
        weighting, timeline = self._population.weighting, self.cohort.timeline
        weighted = f", weighted for {' and '.join(weighting.kinds)}" if weighting.kinds else ""
        return About(
            name,
            title,
            (heading or title) + weighted,
            {key: value for key, value in arguments.items() if value is not None},
            self.arguments,
            time_unit=timeline.unit if timeline else None,
            weights=tuple(weighting.phrases),
            confidence=self.confidence,
            patients=int(self._population.covariates.everyone.members.sum()),
        )

    def _described(self, table: pd.DataFrame, name: str, title: str, by: Names, **more: Any) -> Estimates:
        about = self._about(name, title, {"by": by, **more})
        return Estimates.of(table, replace(about, by=tuple(map(str, self._population.covariates.frame(by)))))


def shortcut(name: str) -> Callable[..., Estimates]:
    """An estimand as a function of a model and a cohort, which also takes the settings of `Analysis`."""
    entry, settings = ESTIMANDS[name], inspect.signature(Analysis).parameters

    @wraps(entry.ask)
    def function(model: PredictionSource | None, cohort: Cohort, *arguments: Any, **named: Any) -> Estimates:
        shared = {key: named.pop(key) for key in settings if key in named}
        return Analysis(model, cohort, **shared).estimate(name, *arguments, **named)

    function.__doc__ = inspect.cleandoc(entry.ask.__doc__ or "").replace(
        "Args:\n",
        "Args:\n    model: A model, a table or file of held-out predictions, or None for the charts alone.\n"
        "    cohort: All patients, with labels where a chart was reviewed.\n"
        "    compare: Add the reviewed charts alone, and the predictions taken as true.\n"
        "    **settings: Those of `Analysis`, which makes the predictions once for many estimates.\n",
    )
    return with_signature(function, entry, "model", "cohort", rest="settings")
