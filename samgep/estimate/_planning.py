"""How many charts a review needs for a width or a power, and when it can stop."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep.data import Cohort
from samgep.estimate import _correction as correction
from samgep.estimate._analysis import Analysis
from samgep.estimate._correction import Estimate
from samgep.estimate._covariates import Names
from samgep.estimate._estimand import Question, Target
from samgep.estimate._influence import TINY, Aim, Forecast, Influences, Targets, aims_of, influences_of
from samgep.estimate._projection import limits_of
from samgep.estimate._review import (
    Guide,
    GuideSource,
    Strata,
    Strategy,
    check_strategy,
    guiding_predictions,
    with_phenotype,
)
from samgep.estimate.follow_up import Length
from samgep.sampling import LogSource, round_probabilities

FURTHER = (0, 50, 100, 200, 400)
FEWEST_CHARTS = 20
# The chance that a record tells nothing, for predictions that only rank and for ones that the labels bear
# out. A plan doubts them more than a draw does, since here hope costs a study its power.
DOUBT = (0.6, 0.1)
# The variance of a guided estimate has about a degree of freedom for this many charts.
CHARTS_PER_DEGREE = 4


def plan_review(
    cohort: Cohort,
    model: GuideSource | None = None,
    *,
    target: Targets | None = None,
    terms: Names = None,
    time: Length | None = None,
    width: float | None = None,
    effect: float | None = None,
    power: float = 0.8,
    risk: float | None = None,
    further: Sequence[int] = FURTHER,
    strategy: Strategy | None = None,
    strata: Names = None,
    review_log: LogSource | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """The intervals to expect from further charts, and how many reach a width or a power.

    Once the reviewed charts support an estimate, the plan starts from its variance. Until then it rests on
    the predictions and on `risk`. It assumes that the model gets no better.

    Args:
        cohort: All patients, with any labels gathered so far.
        model: As for `next_charts`. Without one, the plan is for the reviewed charts alone.
        target: As for `next_charts`.
        terms: As for `next_charts`.
        time: As for `next_charts`.
        width: The widest interval that will do for the targets: `high - low`, or for a ratio `high / low`.
        effect: A ratio or difference that the targets which compare patients should detect.
        power: The chance of detecting it, by a two-sided test at the intervals' level.
        risk: Before there is an estimate: the share of patients expected to have an event in their
            follow-up. By default, what the labels or else the predictions suggest.
        further: Numbers of further charts to show.
        strategy: How they will be drawn. By default "informed" with a model, and "random" without.
        strata: As for `next_charts`.
        review_log: The log so far, if the cohort does not have it.
        **settings: Those of `Analysis`, such as `confidence` or `treatment_weights`.

    Returns:
        `target`, `charts` in all, `further`, `estimate`, `low`, `high`, `width`, and with an effect `power`.
        With a goal, `enough` marks the rows that meet it, and the fewest charts that do so for all targets
        get rows of their own. `attrs["description"]` has the advice, and `attrs["needed"]` that number of
        further charts: 0 to stop, and None if all the charts would not do.

    Example:
        >>> import pandas as pd, samgep
        >>> cohort = samgep.Cohort(pd.DataFrame({"patient": range(5000), "time": 1, "code": 1}))
        >>> plan = samgep.estimate.plan_review(cohort, target="share_with_event", risk=0.5, width=0.2)
        >>> 90 <= plan.attrs["needed"] <= 100
        True
    """
    strategy = strategy or ("random" if model is None else "informed")
    check_strategy(cohort, strategy, model)
    further = np.atleast_1d(further).tolist()
    if not all(isinstance(count, int | float) and count >= 0 and count % 1 == 0 for count in further):
        raise InputError(f"further must hold whole numbers of charts, 0 or more, not {further!r}.")
    analysis = Analysis(None, cohort, review_log, **with_phenotype(settings, model))
    aims = aims_of(analysis._population, target, terms, time)
    goal = Goal(width, effect, power)
    goal.check(aims, named=bool(target))
    plan = Plan(analysis, aims, model, risk, strategy, strata)
    left = cohort.n_patients - plan.charts
    fewest = 0 if plan.is_measured else min(max(FEWEST_CHARTS - plan.charts, 1), left)

    @cache
    def rows(more: int) -> pd.DataFrame:
        return goal.judged(plan.table(more))

    shown = {max(min(int(count), left), fewest) for count in further if count or not fewest}
    advice, needed = "", None
    if width is not None or effect is not None:
        counts = range(fewest, left + 1)
        place = bisect_left(counts, True, key=lambda more: bool(rows(more)["enough"].all()))
        needed = counts[place] if place < len(counts) else None
        shown.add(left if needed is None else needed)
        advice = _advice(needed, plan.charts)
    table = pd.concat([rows(more) for more in sorted(shown or {fewest})]).sort_index(kind="stable")
    table = table.drop(columns=["se", "scale"]).reset_index(drop=True)
    table.attrs = {"description": f"{advice}{plan.describe()}", "needed": needed}
    return table


def _advice(needed: int | None, read: int) -> str:
    if needed is None:
        return "Even every chart would not meet the goal: it needs a larger cohort or longer follow-up. "
    if needed == 0:
        return f"Stop: the {read:,} charts that were read meet the goal. "
    more = f"{needed:,} more charts, {needed + read:,} in all" if read else f"{needed:,} charts"
    return f"The goal needs about {more}. Plan again after each round. "


@dataclass(frozen=True)
class Goal:
    """A width, a power against an effect, both or neither."""

    width: float | None
    effect: float | None
    power: float

    def check(self, aims: list[Aim], named: bool) -> None:
        scales = {aim.question.scale for aim in aims}
        if not 0 < self.power < 1:
            raise InputError(f"power must lie between 0 and 1, as 0.8 does, not {self.power!r}.")
        if self.width is not None:
            if not named or ("ratio" in scales and len(scales) > 1):
                raise InputError("A width needs a target, or several that are all ratios or all not.")
            if not self.width > ("ratio" in scales):
                rule = "high / low for a ratio, so above 1" if "ratio" in scales else "above 0"
                raise InputError(f"width must be {rule}, not {self.width!r}.")
        if self.effect is not None:
            if len(compared := scales - {"level"}) != 1:
                raise InputError("An effect needs targets that are ratios, or else differences, with terms.")
            if not (0 < self.effect != 1 if "ratio" in compared else abs(self.effect) > 0):
                rule = "a ratio above 0 other than 1" if "ratio" in compared else "a difference other than 0"
                raise InputError(f"effect must be {rule}, not {self.effect!r}.")

    def judged(self, table: pd.DataFrame) -> pd.DataFrame:
        ratio, enough = table["scale"] == "ratio", pd.Series(True, table.index)
        with np.errstate(divide="ignore", invalid="ignore"):
            table["width"] = (table["high"] / table["low"]).where(ratio, table["high"] - table["low"])
            if self.width is not None:
                enough &= table["width"] <= self.width
            if self.effect is not None:
                distance = np.abs(np.where(ratio, np.log(abs(self.effect)), self.effect))
                margin = np.where(ratio, np.log(table["width"]), table["width"]) / 2
                sides = (special.ndtr((side * distance - margin) / table["se"]) for side in (-1, 1))
                table["power"] = np.where(table["scale"] == "level", np.nan, sum(sides))
                enough &= (table["power"] >= self.power) | (table["scale"] == "level")
        return table if self.width is None and self.effect is None else table.assign(enough=enough)


class Plan:
    """Some estimates' variances, as functions of the number of further charts."""

    def __init__(
        self,
        analysis: Analysis,
        aims: list[Aim],
        model: GuideSource | None,
        risk: float | None,
        strategy: Strategy,
        strata: Names,
    ) -> None:
        if risk is not None and not 0 < risk < 1:
            raise InputError(f"risk must lie between 0 and 1, as 0.2 does, not {risk!r}.")
        self._analysis, self._aims, self._strategy, self._strata = analysis, aims, strategy, strata
        self._guide = None if model is None else Guide(analysis, aims, *guiding_predictions(model, analysis))
        self.charts = int((analysis.design.weights > 0).sum())
        self._measured = [self._measure(aim.question) for aim in aims]
        self.is_measured = all(self._measured)
        self._forecast = self._assumed(None if self.is_measured else risk)
        self._scores: Floats = np.ones(analysis.cohort.n_patients)
        if self._guide and strategy == "informed":
            self._scores = self._guide.scores
        self._expected = [
            [self._expect(aim.question, target) for target in aim.question.targets] for aim in aims
        ]

    def table(self, more: int) -> pd.DataFrame:
        """A row for each quantity, after `more` charts."""
        before, after = self._probabilities(more)
        parts, tail = [], (1 - self._analysis.confidence) / 2
        for aim, measured, expected in zip(self._aims, self._measured, self._expected, strict=True):
            if measured:
                estimates = [
                    self._projected(now, own.variance, before, after)
                    for now, (_, own) in zip(measured, expected, strict=True)
                ]
            else:
                estimates = [self._foreseen(*each, after) for each in expected]
            limits = limits_of(aim.question, estimates, tail)
            named = {"target": aim.labels, "charts": self.charts + more, "further": more}
            parts.append(pd.DataFrame(named).join(limits).assign(scale=aim.question.scale)[aim.wanted])
        return pd.concat(parts, ignore_index=True)

    def describe(self) -> str:
        confidence = f"{100 * self._analysis.confidence:g}%"
        text = f"These are the {confidence} intervals to expect from {self._strategy} rounds"
        text += ", with no model. " if self._guide is None else ", if the model gets no better. "
        if self.is_measured:
            return text + f"They start from the estimates of the {self.charts:,} reviewed charts."
        return text + (
            f"The charts do not yet support {'every' if any(self._measured) else 'an'} estimate, so the plan "
            f"assumes that {self._forecast.risks.mean():.0%} of patients have an event; `risk` changes that."
        )

    def _measure(self, question: Question) -> list[Estimate] | None:
        """Each group's estimate so far, or None if the charts are too few."""
        cohort, evidence, guide = self._analysis.cohort, self._analysis._evidence, self._guide
        if not cohort.has_event.any():
            return None
        cohort.design.check(None if guide is None else guide.predictions)
        if guide is not None:
            if guide.predictions.in_sample[cohort.reviewed[cohort.row_patient]].any():
                raise InputError("A plan needs held-out predictions, and these are marked in-sample.")
            evidence = replace(evidence, predict=lambda: guide.predictions)
        try:
            results = evidence.results(question)
        except InputError:
            return None
        found = [next(iter(each.methods.values())) for each in results if not isinstance(each, InputError)]
        return found if len(found) == len(results) else None

    def _assumed(self, risk: float | None) -> Forecast:
        cohort, weights, guide = self._analysis.cohort, self._analysis.design.weights, self._guide
        if risk is None and weights @ cohort.has_event > 0:
            risk = min(float(np.average(cohort.has_event, weights=weights)), 1 - 0.5 / self.charts)
        if guide is None:
            if risk is None:
                raise InputError(
                    "With no model and no event in the labels, a plan needs `risk`: the share of patients "
                    "that you expect to have an event, such as 0.2."
                )
            return Forecast.uniform(self._analysis._population.follow_up, risk)
        forecast = guide.believed.doubted(float(np.interp(guide.trust, (0, 1), DOUBT)))
        if risk is None:
            return forecast
        forecast = forecast.with_risk(risk)
        if guide.trust:
            return forecast
        # A ranking takes each return of a code for a new episode, so their number is that of a steady rate.
        steady = Forecast.uniform(forecast.follow_up, risk).further.sum()
        return replace(forecast, further=forecast.further * steady / max(forecast.further.sum(), TINY))

    def _expect(self, question: Question, target: Target) -> tuple[Estimate, Influences]:
        """The estimate that the forecast expects from every chart, and all patients' influences on it."""
        members, alone = target.group.members, replace(question, targets=[target], contrast=False)
        own = influences_of(alone, self._forecast)
        fit = target.fit(target.expected(members, self._forecast.predictions), np.ones(members.sum()))
        whole = correction.census(fit, int(members.sum()))
        return replace(whole, cohort=whole.cohort + np.diag(own.variance.sum(axis=0))), own

    def _probabilities(self, more: int) -> tuple[Floats, Floats]:
        """Every patient's overall probability of review, now and after `more` charts."""
        weights = self._analysis.design.weights
        strata = Strata.of(self._analysis, self._strata, more).codes
        count = more if more >= strata.max() + 1 else np.zeros(strata.max() + 1, dtype=int)
        earlier, added = round_probabilities(count, weights == 0, strata, self._scores, weights)
        # A stratum that was read whole has no charts left to draw, and hand-picked ones count for little.
        done = (np.bincount(strata, weights == 0) == 0)[strata]
        least = np.where(done, 1, max(self.charts, 1) / len(weights) / 100)
        return np.maximum(earlier, least), np.maximum(earlier + (1 - earlier) * added, least)

    def _projected(self, now: Estimate, variance: Floats, before: Floats, after: Floats) -> Estimate:
        """The forecast says only by what factor the measured variance will fall."""
        then = now.with_charts(self.charts, round(self.charts * after.sum() / before.sum()), len(after))
        was, will_be = ((1 / each - 1) @ variance for each in (before, after))
        left = np.sqrt(np.divide(will_be, was, out=np.ones_like(was), where=was > 0))
        return replace(then, review=now.review * np.outer(left, left))

    def _foreseen(self, whole: Estimate, own: Influences, probability: Floats) -> Estimate:
        cohort, odds = np.diag(whole.cohort), 1 / probability - 1
        alone = odds @ (own.variance + own.mean**2)
        review = alone if self._guide is None else odds @ own.variance
        step = whole.step * np.average(1 / probability, weights=own.variance.sum(axis=1) + TINY)
        gain = (alone - review) / (cohort + alone + TINY)
        degrees = probability.sum() / CHARTS_PER_DEGREE * (1 + cohort / (review + TINY)) ** 2
        unseen = np.diag(correction.UNSEEN_EVENTS * gain * step**2)
        degrees = np.minimum(degrees, correction.MOST_DEGREES)
        return replace(whole, review=np.diag(review), unseen=unseen, step=step, gain=gain, degrees=degrees)
