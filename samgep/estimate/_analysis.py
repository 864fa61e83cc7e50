"""One cohort, its reviewed charts and one cross-fit, shared by any number of estimates."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats
from samgep._errors import InputError, listed
from samgep.chain import Posterior
from samgep.data import Cohort
from samgep.estimate._correction import Estimate, census, corrected, uncorrected
from samgep.estimate._follow_up import CLOCKS, Clock, FollowUp, Outcome
from samgep.estimate._groups import Names, covariates, describe, groups
from samgep.estimate._sampling import LogSource, chart_weights, has_labels, read_log, telltale
from samgep.estimate._targets import FEWEST_CHARTS, Curve, HazardRatios, Rate, Sample, Target
from samgep.model import SAMGEP, cross_fit


class Analysis:
    """Label-corrected estimates for one cohort. The model is refitted by folds once, when first needed.

    Each estimate takes `by`, one or more covariates to estimate within, and `compare`, which adds a
    `method` column and the rows for the reviewed charts alone and for the predictions taken as true.

    Args:
        model: Gives the settings of the refits. Which patients it was fitted on does not matter.
        cohort: All patients, with labels where a chart was reviewed.
        review_log: The log from `next_charts`, or any table or file of `patient` and `probability` of review.
            Without it, the reviewed charts must be a simple random sample.
        clock: "shared" follows everyone from the cohort's earliest time; "first_row" counts time from each
            patient's first row; "delayed_entry" keeps the cohort's times, and patients join at their
            first row. "auto" is "shared" if 90% of records begin at the earliest time, else "first_row".
        exclude_prevalent: Leave out first periods, so that only events that begin in follow-up count.
        confidence: The level of the intervals.
    """

    def __init__(
        self,
        model: SAMGEP,
        cohort: Cohort,
        review_log: LogSource | None = None,
        *,
        clock: Clock = "auto",
        exclude_prevalent: bool = False,
        confidence: float = 0.95,
    ) -> None:
        if not isinstance(cohort, Cohort):
            raise InputError(f"Estimates need a samgep.Cohort, not {type(cohort).__name__}.")
        if not 0 < confidence < 1:
            raise InputError(f"confidence must lie between 0 and 1, as 0.95 does, not {confidence!r}.")
        self.model, self.cohort, self.confidence = model, cohort, confidence
        self.log = None if review_log is None else read_log(review_log, cohort)
        self.follow_up = FollowUp(cohort, model.phenotype == "onset", clock, exclude_prevalent)

    @cached_property
    def posterior(self) -> Posterior:
        """Every patient's prediction, made without that patient's labels."""
        return cross_fit(self.model, self.cohort)

    def cumulative_incidence(self, by: Names = None, *, compare: bool = False) -> pd.DataFrame:
        """The share of patients whose first event has happened: `time`, `estimate`, `low`, `high`."""
        return self._table("first_event", self._curve, by, compare)

    def mean_episodes(self, by: Names = None, *, compare: bool = False) -> pd.DataFrame:
        """The mean number of episodes begun so far: `time`, `estimate`, `low`, `high`."""
        return self._table("episodes", self._curve, by, compare)

    def episode_rate(self, by: Names = None, *, compare: bool = False) -> pd.DataFrame:
        """Episodes begun per recorded period: `estimate`, `low`, `high`."""
        return self._table("rate", Rate, by, compare)

    def rate_ratio(self, by: str, *, compare: bool = False) -> pd.DataFrame:
        """Each group's episode rate over the first group's: `term`, `estimate`, `low`, `high`."""
        frame = covariates(self.cohort, by)
        if frame.shape[1] != 1 or frame.iloc[:, 0].nunique() < 2:
            raise InputError("A rate ratio needs one covariate that takes at least two values.")
        name = frame.columns[0]
        rates = self.episode_rate(name, compare=compare)
        if len(empty := rates[name][rates["low"] <= 0]):
            raise InputError(f"The group {name} = {empty.iloc[0]} has too few episodes for a rate ratio.")
        logs = np.log(rates[["estimate", "low", "high"]])
        base = logs.groupby(rates["method"] if compare else np.zeros(len(rates))).transform("first")
        # The groups are independent, so each limit combines the two rates' own margins on that side.
        ratio = logs["estimate"] - base["estimate"]
        below = np.hypot(logs["estimate"] - logs["low"], base["high"] - base["estimate"])
        above = np.hypot(logs["high"] - logs["estimate"], base["estimate"] - base["low"])
        table = rates.assign(estimate=np.exp(ratio), low=np.exp(ratio - below), high=np.exp(ratio + above))
        table[name] = [f"{name}[{level}]" for level in rates[name]]
        return table[rates[name] != rates[name][0]].rename(columns={name: "term"}).reset_index(drop=True)

    def hazard_ratio(self, terms: Names, by: Names = None, *, compare: bool = False) -> pd.DataFrame:
        """Cox regression of the first event on covariates: `term`, `estimate`, `low`, `high`."""
        frame = covariates(self.cohort, terms)
        return self._table("first_event", lambda sample: HazardRatios(sample, frame), by, compare)

    def projected_widths(
        self, further: Sequence[int] = (0, 50, 100, 200), terms: Names = None
    ) -> pd.DataFrame:
        """The intervals to expect after reviewing further charts, if the model gets no better.

        Returns `target`, `further`, `estimate`, `low`, `high` and `width`, for the cumulative incidence at
        the median follow-up, the episode rate and the hazard ratios of any `terms`.
        """
        if min(further, default=-1) < 0:
            raise InputError(f"further must hold numbers of charts, 0 or more, not {listed(further)}.")
        everyone = np.ones(self.cohort.n_patients, dtype=bool)
        first, episodes = (self._sample(outcome, {}, everyone) for outcome in ("first_event", "rate"))
        curve = self._curve(first)
        median = np.median(self.follow_up.last)
        curve.times = curve.times[[np.abs(curve.times - median).argmin()]]
        wanted: list[tuple[list[str], Sample, Target]] = [
            ([f"cumulative incidence at {curve.times[0]:g}"], first, curve),
            (["episode rate"], episodes, Rate(episodes)),
        ]
        if terms:
            ratios = HazardRatios(first, covariates(self.cohort, terms))
            wanted.append(([f"hazard ratio {term}" for term in ratios.terms], first, ratios))
        parts = []
        for names, sample, target in wanted:
            estimate, charts = self._estimates(sample, target, False)["corrected"], len(sample.weights)
            for more in np.minimum(further, len(everyone) - charts):
                limits = self._limits(estimate.with_charts(charts, charts + more, len(everyone)), target)
                parts.append(pd.DataFrame({"target": names, "further": more, **limits}))
        table = pd.concat(parts).drop_duplicates(["target", "further"]).sort_values("target", kind="stable")
        return table.assign(width=table["high"] - table["low"]).reset_index(drop=True)

    def describe(self) -> str:
        """What the estimates rest on, in words."""
        used = self._weights > 0
        partly = np.logical_or.reduceat(np.isnan(self.follow_up.labels), self.cohort.offsets[:-1])[used].sum()
        drawn = "taken as a simple random sample" if self.log is None else "weighted by the review log"
        sentences = [f"{used.sum():,} reviewed charts, {'the whole cohort' if used.all() else drawn}."]
        if unused := (has_labels(self.cohort) & ~used).sum():
            sentences.append(f"{unused:,} labelled charts outside the log's rounds only train the model.")
        if partly:
            sentences.append(f"{partly:,} charts were read in part, and count where they were read.")
        first = "count" if self.follow_up.counted.all() else "are left out"
        sentences += [
            CLOCKS[self.follow_up.clock],
            f"Events in a patient's first period {first}.",
            f"Intervals are {100 * self.confidence:g}%.",
        ]
        return " ".join(sentences)

    def landmarks(self, curves: pd.DataFrame) -> pd.DataFrame:
        """The rows of each curve that hold at the quartiles of follow-up, or at its end."""
        keys = [name for name in curves if name not in ("time", "estimate", "low", "high")]
        wanted = np.quantile(self.follow_up.last, (0.25, 0.5, 0.75), method="lower")
        parts = [part for _, part in curves.groupby(keys, sort=False, observed=True)] if keys else [curves]
        rows = [
            part.iloc[np.unique(part["time"].searchsorted(wanted, "right").clip(1) - 1)] for part in parts
        ]
        return pd.concat(rows, ignore_index=True)

    def _telltale(self, members: Bools, reviewed: Bools) -> str | None:
        """What shows that the reviewed among these patients are not a random sample, if anything does."""
        cohort, starts = self.cohort, self.cohort.offsets[:-1]
        periods = np.diff(cohort.offsets)
        use = cohort.counts.sum(axis=1) if cohort.utilization is None else cohort.utilization
        traits = {
            "predicted chance of an event": self.posterior.cumulative_probability[starts + periods - 1],
            "length of record": periods,
            "healthcare utilization": np.add.reduceat(use, starts) / periods,
        }
        frame = cohort.baseline.rename(columns=lambda name: f"covariate {name!r}").assign(**traits)
        return telltale(frame[members], reviewed[members])

    @cached_property
    def _weights(self) -> Floats:
        read, log = has_labels(self.cohort), self.log
        if not read.any():
            raise InputError(
                "No chart in this cohort has labels, so the model's errors here cannot be measured. "
                "Draw charts with `samgep review`, and add their labels."
            )
        if log is None or read.all():
            return read.astype(float)
        # Round 0 is only presumed random. If it was not, its charts stand for themselves alone.
        presumed = log["round"] == 0
        opening = np.isin(np.arange(len(read)), log.index[presumed])
        if opening.any() and self._telltale(np.ones_like(read), opening):
            log = log.assign(probability=log["probability"].mask(presumed, 1.0))
        return chart_weights(log, read)

    def _sample(self, outcome: Outcome, group: dict[str, object], members: Bools) -> Sample:
        reviewed = members & (self._weights > 0)
        complete = not np.isnan(self.follow_up.labels[members[self.follow_up.patient]]).any()
        if complete or (reviewed == members).all():
            reviewed, weights = members, np.ones(members.sum())
        else:
            weights = self._weights[reviewed]
        effective = weights.sum() ** 2 / (weights @ weights) if len(weights) else 0
        if not complete and effective < FEWEST_CHARTS - 1e-9:
            worth = f", worth {effective:.1f} random ones" if effective < len(weights) - 0.1 else ""
            raise InputError(
                f"In {describe(group)}, {len(weights)} of {members.sum():,} charts were reviewed{worth}; "
                f"an estimate needs at least {FEWEST_CHARTS}. Review more charts there."
            )
        observed = self.follow_up.observed(outcome, self._weights).take(reviewed)
        if not len(observed.stop):
            raise InputError(f"In {describe(group)}, no reviewed chart has labels from its first period on.")
        weights = weights * (members.sum() / weights.sum())
        return Sample(describe(group), outcome, members, reviewed, weights, observed, complete)

    def _curve(self, sample: Sample) -> Curve:
        rows = sample.members[self.follow_up.patient] & self.follow_up.counted
        return Curve(sample, np.unique(self.follow_up.stop[rows]))

    def _table(
        self, outcome: Outcome, prepare: Callable[[Sample], Target], by: Names, compare: bool
    ) -> pd.DataFrame:
        # Every group is checked before the slow refits begin.
        samples = [
            (group, self._sample(outcome, group, members)) for group, members in groups(self.cohort, by)
        ]
        targets = [prepare(sample) for _, sample in samples]
        parts = [
            pd.DataFrame({"method": method, **group, **target.index, **self._limits(estimate, target)})
            for (group, sample), target in zip(samples, targets, strict=True)
            for method, estimate in self._estimates(sample, target, compare).items()
        ]
        table = pd.concat(parts, ignore_index=True)
        return table if compare else table.drop(columns="method")

    def _limits(self, estimate: Estimate, target: Target) -> dict[str, Floats]:
        return dict(
            zip(("estimate", "low", "high"), estimate.interval(target.scale, self.confidence), strict=True)
        )

    def _estimates(self, sample: Sample, target: Target, compare: bool) -> dict[str, Estimate]:
        labels = target.fit(sample.observed, sample.weights, sample.reviewed)
        patients = int(sample.members.sum())
        sampled = len(sample.weights) < patients
        alone = uncorrected(labels, sample.weights) if sampled else census(labels, patients)
        if not sampled and not compare:
            return {"corrected": alone}
        if self.log is None and (trait := self._telltale(sample.members, sample.reviewed)):
            raise InputError(
                f"In {sample.name}, the reviewed patients differ from the others in {trait}, so they are not "
                "a random sample. Give each chart's probability of review in a review log, or draw "
                "a fresh sample with `samgep review`."
            )
        expected = self.follow_up.expected(sample.outcome, self.posterior)
        estimates = {"corrected": alone, "reviewed": alone}
        # Predictions that have no Cox fit of their own add nothing, and the charts' estimate stands.
        with suppress(InputError):
            everyone = target.fit(expected.take(sample.members), np.ones(patients), sample.members)
            if compare:
                estimates["plug_in"] = census(everyone, patients)
            if sampled:
                predicted = target.fit(expected.take(sample.reviewed), sample.weights, sample.reviewed)
                estimates["corrected"] = corrected(labels, predicted, everyone.value, sample.weights)
        return estimates if compare else {"corrected": estimates["corrected"]}
