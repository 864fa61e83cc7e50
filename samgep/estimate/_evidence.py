"""The path that every estimate takes: a group's reviewed charts, three fits, the correction, a table."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep.estimate import _correction as correction
from samgep.estimate._correction import MOST_DEGREES, Augmented, Charts, Estimate
from samgep.estimate._covariates import Term
from samgep.estimate._estimand import (
    FEWEST_CHARTS,
    FEWEST_IN_A_GROUP,
    Population,
    Question,
    Sample,
    Target,
    as_rows,
    too_few_charts,
)
from samgep.estimate._estimates import About, Estimates, with_interaction_tests
from samgep.estimate.estimators import Fit, Histories, NoEstimateError, sums_by
from samgep.estimate.follow_up import FollowUp
from samgep.predictions import Predictions

T = TypeVar("T")
Method = tuple[Estimate, Callable[[], Floats]]
"""An estimate, and on demand an unbiased estimate of each of the group's patients' influence on it."""

NO_ESTIMATE = {
    "labels": ": among the reviewed charts {}. Use fewer terms, or review more charts.",
    "adjudication": ": among the adjudicated charts {}. Use fewer terms, or adjudicate more charts.",
    "predictions": " with these predictions: in them {}. Give probabilities from a better classifier, or "
    "give no model, to use the reviewed charts alone.",
}


@dataclass(frozen=True)
class Result:
    """One target, by each method."""

    target: Target
    sample: Sample
    methods: dict[str, Estimate]
    totals: dict[str, Floats]
    """Each method's influences by cluster or patient, where targets share some and so are correlated."""


@dataclass(frozen=True)
class Evidence:
    """The reviewed charts and the predictions, shared by any number of estimates.

    Attributes:
        predict: Gives the held-out predictions, if there is a model.
        adjudicator: The follow-up as the adjudicator read it, if some charts were adjudicated.
        missed: For each patient, the share of episodes that the reader is supposed to have missed.
    """

    population: Population
    predict: Callable[[], Predictions] | None
    adjudicator: FollowUp | None = None
    missed: Floats | None = None

    def sample(self, target: Target) -> Sample:
        """The target's charts, if they are enough for it."""
        follow_up, group = self.population.follow_up, target.group
        design, members = follow_up.cohort.design, group.members
        design.check_log()
        complete = bool(target.settled(follow_up)[members].all())
        reviewed = members if complete else members & (design.weights > 0)
        weights = np.ones(members.sum()) if (reviewed == members).all() else design.weights[reviewed]
        fewest = FEWEST_IN_A_GROUP if group.values else FEWEST_CHARTS
        few = too_few_charts(weights * self.population.weighting.at_baseline[reviewed], fewest)
        if few is not None and not complete:
            raise InputError(
                f"In {group.name}, {len(weights)} of {members.sum():,} charts were reviewed{few}; "
                f"an estimate needs at least {fewest}. Review more charts"
                f"{' there, or make fewer groups' if group.values else ''}."
            )
        observed = target.observed(follow_up, reviewed, design.weights)
        if not len(observed.stop):
            raise InputError(f"In {group.name}, no reviewed chart has labels from its first period on.")
        sample = Sample(group, reviewed, weights * (members.sum() / weights.sum()), observed, complete)
        target.suit(sample)
        return sample

    def results(self, question: Question, compare: bool = False) -> list[Result | InputError]:
        """One for each target. A subgroup whose effect cannot be estimated gives its reason instead."""
        targets, design = question.targets, self.population.follow_up.cohort.design
        subgroups = question.scale == "ratio" and not question.contrast and len(targets) > 1
        overlap = np.sum([target.group.members for target in targets], axis=0).max() > 1

        def attempt(step: Callable[..., T], *arguments: object) -> T | InputError:
            try:
                return step(*arguments)
            except InputError as refusal:
                if subgroups:
                    return refusal
                raise

        # Every group is checked before any slow refit begins.
        samples = [attempt(self.sample, target) for target in targets]
        results: list[Result | InputError] = []
        for target, sample in zip(targets, samples, strict=True):
            if isinstance(sample, InputError):
                results.append(sample)
                continue
            design.check()
            if not sample.is_census:
                design.check(
                    self.predict() if self.predict else None, sample.group.members, sample.group.name
                )
            results.append(attempt(self._result, target, sample, compare, overlap))
        if isinstance(results[0], InputError) and all(isinstance(each, InputError) for each in results):
            raise results[0]
        return results

    def _result(self, target: Target, sample: Sample, compare: bool, overlap: bool) -> Result:
        """With `overlap`, a patient may count in several of the question's targets."""
        members, clusters = target.group.members, target.clusters
        unit = np.arange(len(members)) if clusters is None else clusters
        result = Result(target, sample, {}, {})
        for method, (estimate, influence) in self._methods(target, sample, compare).items():
            if clusters is not None or overlap:
                result.totals[method] = totals = sums_by(unit[members], own := influence(), unit.max() + 1)
            if clusters is not None:
                estimate = correction.clustered(estimate, own, totals[np.unique(clusters[members])])
            result.methods[method] = estimate
        return result

    def _methods(self, target: Target, sample: Sample, compare: bool) -> dict[str, Method]:
        members, weights, blocks = target.group.members, sample.weights, target.blocks
        patients, labels = int(members.sum()), self._labels(target, sample)

        def weighted(errors: Floats) -> Floats:
            return sums_by(np.flatnonzero(sample.reviewed[members]), weights[:, None] * errors, patients)

        def from_charts(sharpened: Augmented | None, shortfall: Floats) -> Estimate:
            estimate = correction.from_charts(labels, sharpened, self._charts(sample), blocks)
            if target.outcome == "first_event":
                return estimate
            counts = sample.observed.per_patient(sample.observed.events)
            return correction.with_heavy_tail(estimate, counts, weights, shortfall)

        def reviewed() -> Method:
            alone = correction.census(labels, patients) if sample.is_census else from_charts(None, none)
            return alone, lambda: weighted(labels.influence)

        none = np.ones(len(labels.value))
        if self.predict is None or (sample.is_census and not compare):
            return {"reviewed": reviewed()}
        everyone = _fit(target, target.expected(members, self.predict()), np.ones(patients), "predictions")
        plug_in = cache(partial(correction.census, everyone, patients))
        if sample.is_census:
            best = reviewed()
        else:
            predicted = _fit(target, target.expected(sample.reviewed, self.predict()), weights, "predictions")
            sharp = correction.augmented(labels, predicted, everyone.value, weights, blocks)
            counted = target.outcome != "first_event"
            shortfall = correction.shortfall(predicted, weights, plug_in(), blocks) if counted else none
            best = (
                from_charts(sharp, shortfall),
                lambda: sharp.k * everyone.influence + weighted(sharp.errors),
            )
        if not compare:
            return {"corrected": best}
        return {"corrected": best, "reviewed": reviewed(), "plug_in": (plug_in(), lambda: everyone.influence)}

    def _labels(self, target: Target, sample: Sample) -> Fit:
        """The fit to the reviewed charts, with whatever is known or supposed of the reader's errors."""
        labels = _fit(target, sample.observed, sample.weights, "labels")
        target.check(labels)
        if self.missed is not None:
            return _fit(target, self._with_missed(target, sample, self.missed), sample.weights, "labels")
        if self.adjudicator is not None:
            return self._adjudicated(target, sample, labels, self.adjudicator)
        return labels

    def _adjudicated(self, target: Target, sample: Sample, reader: Fit, adjudicator: FollowUp) -> Fit:
        follow_up = self.population.follow_up
        inverse = follow_up.cohort.adjudication_weights * sample.reviewed
        chosen, among = inverse > 0, inverse[sample.reviewed] > 0
        if (few := too_few_charts(inverse[chosen], FEWEST_IN_A_GROUP)) is not None:
            raise InputError(
                f"In {target.group.name}, {chosen.sum()} charts were adjudicated{few}; correcting for the "
                f"reader's errors needs at least {FEWEST_IN_A_GROUP}. Adjudicate more charts."
            )
        inverse = inverse[chosen] * sample.weights.sum() / (sample.weights[among] @ inverse[chosen])
        weights, design = sample.weights[among] * inverse, follow_up.cohort.design.weights * chosen
        second, first = (
            _fit(target, target.observed(each, chosen, design), weights, "adjudication")
            for each in (adjudicator, follow_up)
        )
        return correction.adjudicated(reader, sample.weights, among, (second, first), inverse, target.blocks)

    def _with_missed(self, target: Target, sample: Sample, missed: Floats) -> Histories:
        """Undo, on average, the loss of each episode with a known chance.

        A recorded episode stands for `found` true ones. For first events, each recorded episode multiplies
        the chance of being still at risk by `1 - found`, which is negative: that takes back the time at risk
        of the patients whose first episode went unseen.
        """
        seen, found = sample.observed, 1 / (1 - missed[sample.reviewed])
        if target.outcome != "first_event":
            return replace(seen, events=seen.events * found[seen.patient])
        follow_up, every = self.population.follow_up, copy(target)
        every.outcome = "episodes"
        rows = every.observed(follow_up, sample.reviewed, follow_up.cohort.design.weights)
        rows = rows.rows(np.isin(rows.patient, seen.patient))
        begins, found = rows.events > 0, found[rows.patient]
        free = (1 - found) ** (pd.Series(begins).groupby(rows.patient).cumsum().to_numpy() - begins)
        deaths = rows.deaths * free * (1 - found * begins)
        changed = replace(rows, at_risk=rows.at_risk * free, events=rows.events * found * free, deaths=deaths)
        return changed.rows(free != 0)

    def _charts(self, sample: Sample) -> Charts:
        design = self.population.follow_up.cohort.design
        used = design.weights > 0
        own, count, all_charts = sample.reviewed[used], len(sample.weights), int(used.sum())
        scale = sample.weights[0] / design.weights[sample.reviewed][0]
        # A group's own mean takes one of its few degrees of freedom, which strata have already given up.
        small = 1.0 if design.facts.strata else np.sqrt(count / (count - 1) * (all_charts - 1) / all_charts)

        def deviations(values: Floats) -> Floats:
            return design.deviations(sums_by(np.flatnonzero(own), values * (scale * small), all_charts))

        return Charts(sample.weights, sample.weights * scale, deviations)


def _fit(target: Target, histories: Histories, weights: Floats, source: str) -> Fit:
    try:
        return target.fit(histories, weights)
    except NoEstimateError as error:
        cause = NO_ESTIMATE[source].format(target.trouble(error))
        raise InputError(f"In {target.group.name}, the model cannot be estimated{cause}") from None


def tabulated(
    question: Question, outcomes: list[Result | InputError], about: About, compare: bool
) -> Estimates:
    """A row for each group, method and quantity."""
    results, tail = [each for each in outcomes if isinstance(each, Result)], (1 - about.confidence) / 2
    model = max(results, key=lambda result: len(result.target.terms))
    about = replace(
        about,
        by=() if question.contrast else tuple(model.target.group.values),
        terms=_contrasted(results) if question.contrast else model.target.terms,
        corrected=any("corrected" in each.methods and not each.sample.is_census for each in results),
        patients=int(np.any([each.target.group.members for each in results], axis=0).sum()),
        charts=int(np.any([each.sample.reviewed for each in results], axis=0).sum()),
        events=sum(int((each.sample.observed.events > 0).sum()) for each in results),
    )
    about = replace(about, observations=about.events if question.counts_events else about.patients)
    if question.contrast:
        parts, covariance, degrees = _contrasts(question, results, tail)
    else:
        parts, covariance, degrees = _levels(question, outcomes, model, tail)
    table = pd.concat([as_rows(part) for part in parts], ignore_index=True)
    table = table if compare else table.drop(columns="method")
    if len(results) < len(outcomes):
        table["reason"] = table.pop("reason")
    estimates = Estimates.of(table, about, covariance, np.concatenate(degrees))
    return with_interaction_tests(estimates) if about.by and about.terms else estimates


Parts = tuple[list[dict[str, object]], sparse.csr_array, list[Floats]]
"""A table's pieces, the covariance of all its rows, and their degrees of freedom."""


class _Block(NamedTuple):
    """One target's covariance by one method, and its `Result.totals`, on the scale that is reported."""

    method: str
    covariance: Floats
    totals: Floats | None = None

    @classmethod
    def of(cls, result: Result, method: str, se: Floats) -> "_Block":
        estimate = result.methods[method]
        stretch = np.divide(se, estimate.se, out=np.zeros_like(se), where=estimate.se > 0)
        totals = result.totals[method] * stretch if result.totals else None
        return cls(method, estimate.covariance * np.outer(stretch, stretch), totals)

    def with_other(self, other: "_Block") -> sparse.coo_array | None:
        if other is self:
            return sparse.coo_array(self.covariance)
        if self.totals is None or other.totals is None or self.method != other.method:
            return None
        return sparse.coo_array(self.totals.T @ other.totals)


def _covariance(blocks: list[_Block]) -> sparse.csr_array:
    return sparse.block_array([[one.with_other(other) for other in blocks] for one in blocks], format="csr")


def _levels(question: Question, outcomes: list[Result | InputError], model: Result, tail: float) -> Parts:
    parts, blocks, degrees = [], [], []
    for target, result in zip(question.targets, outcomes, strict=True):
        if isinstance(result, InputError):
            blank, method = np.full(len(model.target.terms), np.nan), next(iter(model.methods))
            numbers = dict.fromkeys(("estimate", "se", "low", "high", "p"), blank)
            parts.append(
                {
                    "method": method,
                    **target.group.values,
                    **model.target.index,
                    **numbers,
                    "reason": str(result),
                }
            )
            blocks.append(_Block(method, np.diag(blank)))
            degrees.append(blank)
            continue
        further = target.further_columns(result.sample)
        for method, estimate in result.methods.items():
            limits = target.limits(estimate, tail)
            p = {"p": estimate.p} if question.scale == "ratio" else {}
            parts.append({"method": method, **question.index_of(target), **limits._asdict(), **p, **further})
            blocks.append(_Block.of(result, method, limits.se))
            degrees.append(estimate.degrees)
    return parts, _covariance(blocks), degrees


def _contrasts(question: Question, results: list[Result], tail: float) -> Parts:
    """Each group against the first. A cohort whose charts were all read gets Wald limits, as in R."""
    ratio, wald = question.scale == "ratio", all(result.sample.is_census for result in results)
    sides, blocks = [], []
    for result in results:
        for method, estimate in result.methods.items():
            sides.append((result, method, limits := partial(result.target.limits, estimate)))
            value, se, low, _ = limits(tail)
            if ratio and (low <= 0).any():
                raise InputError(f"In {result.target.group.name}, there are too few episodes for a ratio.")
            blocks.append(_Block.of(result, method, se / value if ratio else se))
    parts, degrees, methods = [], [], len(results[0].methods)
    for place in range(methods, len(sides)):
        (result, method, own), (first, like, base) = sides[place], sides[place % methods]
        shared = blocks[place].with_other(blocks[place % methods])
        columns = correction.contrast(
            own, base, 0.0 if shared is None else shared.diagonal(), tail, ratio, wald
        )
        parts.append({"method": method, **question.index_of(result.target), **columns})
        degrees.append(np.minimum(result.methods[method].degrees + first.methods[like].degrees, MOST_DEGREES))
    others = len(results) - 1
    differences = sparse.kron(np.c_[-np.ones(others), np.eye(others)], sparse.eye_array(methods * len(value)))
    return parts, sparse.csr_array(differences @ _covariance(blocks) @ differences.T), degrees


def _contrasted(results: list[Result]) -> dict[str, Term]:
    ((name, reference),) = results[0].target.group.values.items()
    levels = [result.target.group.values[name] for result in results[1:]]
    return {f"{name}[{level}]": Term(name, {name: (str(level), str(reference))}) for level in levels}
