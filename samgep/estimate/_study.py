"""The path that every estimate takes: a group's sample, three fits, the correction, a table."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats
from samgep._errors import InputError, listed
from samgep.estimate._contrasts import contrast
from samgep.estimate._correction import Estimate, census, corrected, uncorrected
from samgep.estimate._covariates import CovariateTable, Group, Names, as_list
from samgep.estimate._sample import FEWEST_CHARTS, FEWEST_IN_A_GROUP, Sample, Target, too_few_charts
from samgep.estimate._targets import Curve, PerPatient, one_row_each
from samgep.estimate._weights import Weighting
from samgep.estimate.estimators import Histories
from samgep.estimate.follow_up import Length, Outcome, Times, one_answer_each
from samgep.predictions import Predictions, PredictionSource, held_out_predictions
from samgep.sampling import Design


@dataclass(frozen=True)
class Result:
    """One target in one group, by each method."""

    sample: Sample
    target: Target
    methods: dict[str, Estimate]


class Study:
    """A cohort's follow-up, review design, weights and predictions, shared by any number of estimates."""

    def __init__(
        self,
        source: PredictionSource | None,
        design: Design,
        covariates: CovariateTable,
        weighting: Weighting,
        confidence: float,
    ) -> None:
        self.source, self.design, self.covariates, self.weighting = source, design, covariates, weighting
        self.follow_up, self.cohort = covariates.follow_up, covariates.cohort
        self.confidence, self.tail = confidence, (1 - confidence) / 2
        self._predictions: list[Predictions] = []

    @property
    def predictions(self) -> Predictions:
        """Made once. The list that keeps them is shared with any copy of the study."""
        if not self._predictions:
            self._predictions.append(self._held_out())
        return self._predictions[0]

    def unweighted(self) -> "Study":
        """The same study without treatment or censoring weights."""
        plain = copy(self)
        plain.weighting = Weighting(self.covariates, None, None, None)
        return plain

    def _held_out(self) -> Predictions:
        if self.source is None:
            raise InputError("This analysis was given no model and no predictions.")
        cohort = self.cohort if self.design.log is None else self.cohort.with_review_log(self.design.log)
        return held_out_predictions(self.source, cohort, self.follow_up.rules.phenotype)

    def results(
        self, outcome: Outcome, prepare: Callable[[Sample], Target], groups: list[Group], compare: bool
    ) -> list[Result]:
        # Every group is checked before any slow refit begins.
        samples = [self.sample(outcome, group) for group in groups]
        targets = [prepare(sample) for sample in samples]
        return [
            self.result(sample, target, partial(self._expected, sample, target), compare)
            for sample, target in zip(samples, targets, strict=True)
        ]

    def curves(
        self, outcome: Outcome, kind: type[Curve], by: Names, times: Times | None, compare: bool
    ) -> list[Result]:
        wanted = None if times is None else self.follow_up.times(times)
        groups = self.covariates.groups(by)
        return self.results(outcome, lambda sample: kind(sample, self.follow_up, wanted), groups, compare)

    def shares(self, by: Names, until: Length | None, compare: bool) -> list[Result]:
        """The share with an event in the rows up to a time, which needs only one answer from each chart."""
        follow_up = self.follow_up
        if follow_up.rules.exclude_prevalent or self.weighting.censoring:
            raise InputError("The share with an event takes neither exclude_prevalent nor censoring weights.")
        asked = follow_up.row_time <= (np.inf if until is None else follow_up.periods(until, "until"))
        answers = one_answer_each(self.cohort, follow_up.labels, asked)
        if (unsettled := np.isnan(answers) & (self.design.weights > 0)).any():
            raise InputError(
                f"The labels of {unsettled.sum():,} reviewed charts do not say whether "
                f"there was an event {'in all of follow-up' if until is None else f'by time {until}'}. "
                "Every chart must answer the same question: give the time that they were read to as `until`, "
                "or end the cohort's follow-up on that date."
                f"\nOne is patient {listed(self.cohort.patients[unsettled][:1])}."
            )

        def histories(had: Floats, chosen: Bools) -> Histories:
            return self.weighting.applied_to(one_row_each(follow_up, chosen, had))

        def expected(chosen: Bools) -> Histories:
            so_far = self.predictions.cumulative_probability * asked
            return histories(np.maximum.reduceat(so_far, self.cohort.offsets[:-1]), chosen)

        samples = []
        for group in self.covariates.groups(by):
            reviewed, weights, complete = self._charts(group, ~np.isnan(answers))
            samples.append(
                Sample(group, "first_event", reviewed, weights, histories(answers, reviewed), complete)
            )
        return [self.result(sample, PerPatient("proportion"), expected, compare) for sample in samples]

    def sample(self, outcome: Outcome, group: Group) -> Sample:
        if self.cohort.chart_labels is not None:
            undated = np.logical_or.reduceat(~np.isnan(self.cohort.chart_labels), self.cohort.offsets[:-1])
            if (undated := undated & group.members & (self.design.weights > 0)).any():
                raise InputError(
                    f"{undated.sum():,} reviewed charts have one label each, which does not say when or how "
                    "often. They support share_with_event only: curves, rates and ratios need the events' "
                    f"dates.\nOne is patient {listed(self.cohort.patients[undated][:1])}."
                )
        reviewed, weights, complete = self._charts(group, self.follow_up.fully_read)
        observed = self.observed(outcome, group, reviewed)
        if not len(observed.stop):
            raise InputError(f"In {group.name}, no reviewed chart has labels from its first period on.")
        return Sample(group, outcome, reviewed, weights, observed, complete)

    def observed(self, outcome: Outcome, group: Group, chosen: Bools) -> Histories:
        histories = self.follow_up.observed(outcome, chosen, self.design.weights, self.weighting.cuts)
        return self._of_group(histories, group)

    def result(
        self, sample: Sample, target: Target, expected: Callable[[Bools], Histories], compare: bool
    ) -> Result:
        """`expected` gives the histories that the predictions expect of some of the patients."""
        self.design.check()
        labels, members = target.fit(sample.observed, sample.weights), sample.group.members
        target.check(labels)
        patients = int(members.sum())
        alone = census(labels, patients) if sample.is_census else uncorrected(labels, sample.weights)
        if not sample.is_census:
            self.design.check(None if self.source is None else self.predictions, members, sample.name)
        methods = {"reviewed": alone}
        if self.source is not None and (compare or not sample.is_census):
            everyone = target.fit(expected(members), np.ones(patients))
            methods = {"corrected": alone}
            if not sample.is_census:
                predicted = target.fit(expected(sample.reviewed), sample.weights)
                methods["corrected"] = corrected(labels, predicted, everyone.value, sample.weights)
            if compare:
                methods |= {"reviewed": alone, "plug_in": census(everyone, patients)}
        # Rows allow one episode in two periods at most. Exact dates and weights set no such bound.
        if labels.scale == "count" and (self.cohort.timeline is not None or self.weighting.kinds):
            methods = {method: replace(estimate, long_tailed=True) for method, estimate in methods.items()}
        return Result(sample, target, methods)

    def table(self, results: list[Result], compare: bool, description: str) -> pd.DataFrame:
        """A row for each group, method and estimate. A regression's terms add `p` and their covariance."""
        parts, blocks = [], []
        for result in results:
            for method, estimate in result.methods.items():
                columns = result.target.limits(estimate, self.tail)._asdict()
                if "term" in result.target.index:
                    columns["p"] = estimate.p
                    blocks.append(estimate.full_covariance)
                parts.append(
                    {"method": method, **result.sample.group.values, **result.target.index, **columns}
                )
        table = self._finished(parts, compare, description)
        if blocks:
            from scipy.linalg import block_diag

            table.attrs["covariance"] = block_diag(*blocks).tolist()
        return table

    def contrasts(
        self, results: list[Result], compare: bool, description: str, ratio: bool, wald: bool = True
    ) -> pd.DataFrame:
        """Each group against the first. With `wald`, a cohort whose charts were all read gets R's limits."""
        wald = wald and all(result.sample.is_census for result in results)
        methods = {}
        for result in results:
            intervals = [partial(result.target.limits, estimate) for estimate in result.methods.values()]
            if ratio and any((interval(self.tail).low <= 0).any() for interval in intervals):
                raise InputError(f"In {result.sample.name}, there are too few episodes for a ratio.")
            methods[result.sample.name] = intervals
        base, parts = methods[results[0].sample.name], []
        for result in results[1:]:
            ((name, level),) = result.sample.group.values.items()
            for method, own, other in zip(result.methods, methods[result.sample.name], base, strict=True):
                columns = contrast(own, other, self.tail, ratio, wald)
                parts.append({"method": method, "term": f"{name}[{level}]", **result.target.index, **columns})
        table = self._finished(parts, compare, description)
        if ratio and "time" not in table:
            # Ratios to one group share that group's error.
            shared = [(limits.se / limits.estimate)[0] ** 2 for limits in (each(self.tail) for each in base)]
            covariance = np.tile(np.diag(shared), (len(results) - 1,) * 2)
            np.fill_diagonal(covariance, table["se"] ** 2)
            table.attrs["covariance"] = covariance.tolist()
        return table

    def _finished(self, parts: list[dict[str, object]], compare: bool, description: str) -> pd.DataFrame:
        table = pd.concat([pd.DataFrame(part) for part in parts], ignore_index=True)
        table = table if compare else table.drop(columns="method")
        weighted = f", weighted for {' and '.join(self.weighting.kinds)}" if self.weighting.kinds else ""
        return self.headed(table, description + weighted)

    def at_index(self, by: Names) -> str:
        """For a curve's description, where its groups' covariates change later."""
        return f", by {' and '.join(as_list(by))} at the index" if self.covariates.varies(by) else ""

    def headed(self, table: pd.DataFrame, description: str) -> pd.DataFrame:
        """The table, knowing what it holds, the period that its times are in, and its intervals' level."""
        unit = self.cohort.timeline and self.cohort.timeline.unit
        table.attrs |= {"description": description, "unit": unit, "confidence": self.confidence}
        return table

    def _charts(self, group: Group, settled: Bools) -> tuple[Bools, Floats, bool]:
        """The group's reviewed patients, their weights, and whether that is all of it, read in full."""
        self.design.check_log()
        members, complete = group.members, bool(settled[group.members].all())
        reviewed = members if complete else members & (self.design.weights > 0)
        weights = np.ones(members.sum()) if (reviewed == members).all() else self.design.weights[reviewed]
        fewest = FEWEST_IN_A_GROUP if group.values else FEWEST_CHARTS
        worth = None if complete else too_few_charts(weights * self.weighting.at_baseline[reviewed], fewest)
        if worth is not None:
            raise InputError(
                f"In {group.name}, {len(weights)} of {members.sum():,} charts were reviewed{worth}; "
                f"an estimate needs at least {fewest}. Review more charts"
                f"{' there, or make fewer groups' if group.values else ''}."
            )
        return reviewed, weights * (members.sum() / weights.sum()), complete

    def _expected(self, sample: Sample, target: Target, chosen: Bools) -> Histories:
        cuts = np.union1d(target.cuts, self.weighting.cuts)
        return self._of_group(
            self.follow_up.expected(sample.outcome, chosen, self.predictions, cuts), sample.group
        )

    def _of_group(self, histories: Histories, group: Group) -> Histories:
        return self.weighting.applied_to(histories.rows(group.spans[histories.span]))
