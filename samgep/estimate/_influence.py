"""How uncertain each patient's influence on an estimate is, given the record. It needs no labels.

An estimate's variance is least when charts are drawn in proportion to that standard deviation (Neyman's
allocation, patient by patient). It is found here for any estimand, from `Question.influences` alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats
from samgep._errors import InputError
from samgep.estimate._covariates import Names
from samgep.estimate._estimand import Population, Question, registered
from samgep.estimate.estimators import NoEstimateError
from samgep.estimate.follow_up import FollowUp, Length, Outcome
from samgep.predictions import Predictions

Targets: TypeAlias = str | Mapping[str, Mapping[str, Any]] | Sequence[str | Mapping[str, Mapping[str, Any]]]

# A covariate with no more values than this makes groups to compare.
FEW_LEVELS = 5
# The quantile of the rows' risks that is taken as background, in predictions that only rank.
BACKGROUND = 0.25
LEAST_HAZARD = 1e-5
# The log hazard ratio, at most, between the first and the last patient of a ranking.
RANK_RANGE = 6.5
# Given any episode, the number of further ones has the variance mean + DISPERSION * mean**2.
DISPERSION = 0.25
# Three cosines carry nearly all the variance that comes from the time of a first event, and the first carries
# most. Each costs a fit, so a cohort with many rows gets one.
COSINES, MANY_ROWS = 3, 1_000_000
NUDGE = 1e-4
# Not a seed that anyone would simulate a covariate with: the nudges' signs would then copy it.
NUDGE_SEED = 0x5A36_E9D1_C47B
TINY = 1e-30


@dataclass(frozen=True)
class Aim:
    """An estimate that the review is for."""

    name: str
    question: Question

    @cached_property
    def wanted(self) -> Bools:
        """Which of the question's rows matter: in a regression, the first term's."""
        rows, question = self.question.rows(), self.question
        if question.contrast or question.formula is None or question.scale != "ratio":
            return np.ones(len(rows), dtype=bool)
        terms = {name: term.of for target in question.targets for name, term in target.terms.items()}
        return np.asarray(rows["term"].map(terms) == question.formula.term_labels[0])

    @property
    def labels(self) -> list[str]:
        """Each row in words: "hazard ratio arm[treated]", or "cumulative incidence at 12"."""

        def words(name: object, value: object) -> str:
            return (
                f"at {value:g}" if name == "time" else str(value) if name == "term" else f"({name} = {value})"
            )

        rows = self.question.rows()
        return [
            " ".join([self.name.replace("_", " "), *(words(name, rows[name].iloc[row]) for name in rows)])
            for row in range(len(rows))
        ]


def grouping_covariates(baseline: pd.DataFrame) -> list[str]:
    """Those that divide the patients into a few groups, and that everyone has."""
    return [
        str(name)
        for name, values in baseline.items()
        if 1 < values.nunique() <= FEW_LEVELS and not values.hasnans
    ]


def aims_of(population: Population, target: Targets | None, terms: Names, time: Length | None) -> list[Aim]:
    """The user's targets. `terms` and `time` go to those that take them and have none of their own."""
    follow_up = population.follow_up
    if target is None or not len(target):
        terms = terms or grouping_covariates(follow_up.cohort.baseline)[:1]
        target = ["cumulative_incidence", "episode_rate", *(["hazard_ratio", "rate_ratio"] if terms else [])]
    aims, took_terms, took_time = [], False, False
    for name, arguments in _named(target):
        estimand = registered(name)
        takes = estimand.signature.parameters
        compared = "terms" if "terms" in takes else "by" if estimand.kind == "contrast" else None
        if compared and terms:
            took_terms, arguments = True, {compared: terms} | arguments
        if compared and not arguments.keys() & {"terms", "by"}:
            raise InputError(f"The target {name} needs terms: the covariate to compare, as in '{name}: arm'.")
        for when in takes.keys() & {"times", "until"}:
            took_time = True
            if time is not None or when == "times":
                arguments = {when: median_follow_up(follow_up) if time is None else time} | arguments
        aims.append(Aim(name, population.ask(name, **arguments)))
    if terms and not took_terms:
        raise InputError("terms go with a target that compares patients, such as hazard_ratio or risk_ratio.")
    if time is not None and not took_time:
        raise InputError("time goes with a target that has one, such as cumulative_incidence.")
    return aims


def _named(target: Targets) -> Iterator[tuple[str, dict[str, Any]]]:
    """Names with arguments. Text after a colon is the estimand's first argument."""
    for each in [target] if isinstance(target, str | Mapping) else target:
        if isinstance(each, str):
            name, _, first = (part.strip() for part in each.partition(":"))
            name = name.replace("-", "_")
            yield name, {next(iter(registered(name).signature.parameters)): first} if first else {}
        elif isinstance(each, Mapping) and all(isinstance(value, Mapping) for value in each.values()):
            yield from ((name, dict(arguments)) for name, arguments in each.items())
        else:
            raise InputError(
                "A target is an estimand's name, text such as 'hazard_ratio: arm + age', or a name with its "
                f"arguments, such as {{'risk_ratio': {{'by': 'arm', 'times': 12}}}}; not {each!r}."
            )


def median_follow_up(follow_up: FollowUp) -> float:
    """The last time of a curve that half of the patients reach, or else its first after the origin."""
    times = follow_up.curve_times(np.ones(len(follow_up.last), dtype=bool))
    times = times[times > follow_up.origin] if times[-1] > follow_up.origin else times
    return float(times[max(int(np.sum(times <= np.median(follow_up.last))) - 1, 0)])


@dataclass(frozen=True)
class Forecast:
    """Predictions in a form that can be rescaled and mixed. The arrays have an entry for each row.

    Attributes:
        hazard: The cumulative hazard of a first event that the row adds.
        further: The expected number of later episodes that begin in it.
    """

    follow_up: FollowUp
    hazard: Floats
    further: Floats

    @classmethod
    def of(cls, follow_up: FollowUp, predictions: Predictions) -> "Forecast":
        so_far = predictions.cumulative_probability
        totals = (-np.log1p(-np.minimum(so_far, 1 - 1e-9)), predictions.expected_episodes - so_far)
        return cls(follow_up, *(np.maximum(total - follow_up.before(total), 0) for total in totals))

    @classmethod
    def uniform(cls, follow_up: FollowUp, risk: float) -> "Forecast":
        """Everyone has events at one steady rate."""
        none = np.zeros(len(follow_up.first))
        first = cls(follow_up, none + 1, none).with_risk(risk)
        again = follow_up.before(first.cumulative) * -np.expm1(-first.hazard) * (not follow_up.rules.onset)
        return replace(first, further=again)

    @cached_property
    def cumulative(self) -> Floats:
        return -np.expm1(-self._running(self.hazard))

    @cached_property
    def risks(self) -> Floats:
        """Each patient's chance of an event."""
        return -np.expm1(-np.bincount(self.follow_up.patient, self.hazard))

    def with_risk(self, risk: float) -> "Forecast":
        """All hazards times one factor, so that this share of the patients has an event."""
        from scipy.optimize import brentq

        patient, hazard = self.follow_up.patient, self.hazard + LEAST_HAZARD
        totals = np.bincount(patient, hazard)
        factor = np.exp(brentq(lambda log: -np.expm1(-totals * np.exp(log)).mean() - risk, -40, 40))
        change = np.expm1(-totals * factor) / np.expm1(-totals)
        return replace(self, hazard=hazard * factor, further=self.further * change[patient])

    def without_background(self, share: float) -> "Forecast":
        """Take off a share of the risk that a ranking gives even to rows with no sign of the phenotype."""
        hazard = np.maximum(self.hazard - share * np.quantile(self.hazard, BACKGROUND), 0)
        new = replace(self, hazard=hazard)
        return replace(new, further=self.further * new.cumulative / np.maximum(self.cumulative, TINY))

    @property
    def odds_by_rank(self) -> Floats:
        """Each patient's relative hazard if only the order of the records' highest rows can be believed.

        A model that has seen a few typical cases gives all other patients much the same low risk, yet still
        puts the atypical cases above the rest. The order counts as far as the risks single out a few.
        """
        peaks = pd.Series(self.hazard).groupby(self.follow_up.patient).max().round(9)
        steepness = min(self.risks.std() / max(2 * self.risks.mean(), TINY), 1)
        odds = np.exp(RANK_RANGE * steepness * peaks.rank(pct=True).to_numpy())
        return odds / odds.mean()

    def doubted(self, chance: float, odds: Floats | None = None) -> "Forecast":
        """With this chance a patient is like the average one, but for any relative hazard in `odds`."""
        follow_up = self.follow_up
        place = np.arange(len(self.hazard)) - follow_up.cohort.offsets[follow_up.patient]
        free = 1 - follow_up.before(self.cumulative)
        usual = np.bincount(place, free * -np.expm1(-self.hazard)) / np.maximum(
            np.bincount(place, free), TINY
        )
        relative = 1.0 if odds is None else odds[follow_up.patient]
        average = 1 - np.cumprod(1 - np.clip(usual, LEAST_HAZARD, 1 - LEAST_HAZARD))[place] ** relative
        further = (np.bincount(place, self.further) / np.bincount(place))[place] * relative
        total = -np.log1p(-np.minimum((1 - chance) * self.cumulative + chance * average, 1 - 1e-9))
        hazard = np.maximum(total - follow_up.before(total), 0)
        return Forecast(follow_up, hazard, (1 - chance) * self.further + chance * further)

    @cached_property
    def predictions(self) -> Predictions:
        episodes = self.cumulative + self._running(self.further)
        begins = np.minimum(episodes - self.follow_up.before(episodes), 1)
        return Predictions(begins, self.cumulative, episodes, np.zeros(len(episodes), dtype=bool))

    def _running(self, values: Floats) -> Floats:
        return pd.Series(values).groupby(self.follow_up.patient, sort=False).cumsum().to_numpy()

    def directions(self, outcome: Outcome) -> Iterator[tuple[Floats | float, Floats]]:
        """Uncorrelated ways in which a patient's true curves depart from the expected, each of variance one.

        They are whether there is an event; when the first falls, as cosines of its quantile; and how many
        follow. Each is a change in the cumulative probability, and one in the expected episodes.
        """
        last = (self.follow_up.cohort.offsets[1:] - 1)[self.follow_up.patient]
        so_far, episodes = self.cumulative, self.predictions.expected_episodes
        ever = np.maximum(so_far[last], TINY)
        yield so_far * np.sqrt(1 / ever - 1), episodes * np.sqrt(1 / ever - 1)
        # A rate does not depend on when episodes fall, unless covariates change.
        timeless = outcome == "rate" and len(self.follow_up.span_patient) == len(self.follow_up.last)
        cosines = 0 if timeless else 1 if len(so_far) > MANY_ROWS else COSINES
        for frequency in np.pi * np.arange(1, cosines + 1):
            change = np.sqrt(2 * ever) * np.sin(frequency * so_far / ever) / frequency
            yield change, change
        if outcome != "first_event" and self.further.any():
            more = np.maximum(episodes - so_far, 0)
            yield 0.0, more * np.sqrt(1 / np.maximum(more[last], 1e-9) + DISPERSION / ever)


@dataclass(frozen=True)
class Influences:
    """Patients by quantities.

    Attributes:
        mean: The influence that the record foretells.
        variance: Of the true influence about that.
        of_event: How an event would move it, times the standard deviation of having one.
    """

    mean: Floats
    variance: Floats
    of_event: Floats

    def columns(self, which: Bools) -> "Influences":
        return Influences(self.mean[:, which], self.variance[:, which], self.of_event[:, which])


def influences_of(question: Question, forecast: Forecast) -> Influences:
    """An influence is linear in its patient's history, so a nudge along each direction gives its variance.

    All patients are nudged in one fit. Half go each way, which leaves the fit itself nearly unchanged.
    """
    expected, patient = forecast.predictions, forecast.follow_up.patient
    everyone = np.ones(len(forecast.risks), dtype=bool)
    nudge = NUDGE * np.random.default_rng(NUDGE_SEED).choice([-1, 1], len(everyone))

    def fitted(first: Floats | float = 0.0, episodes: Floats | float = 0.0) -> Floats:
        nudged = replace(
            expected,
            cumulative_probability=expected.cumulative_probability + nudge[patient] * first,
            expected_episodes=expected.expected_episodes + nudge[patient] * episodes,
        )
        try:
            return question.influences(nudged, everyone)[1]
        except NoEstimateError as error:
            raise InputError(
                f"{question.title} could not be estimated even from every chart: "
                f"{question.targets[0].trouble(error)}."
            ) from None

    mean, directions = fitted(), forecast.directions(question.targets[0].outcome)
    slopes = ((fitted(*direction) - mean) / nudge[:, None] for direction in directions)
    of_event = next(slopes)
    return Influences(mean, sum((slope**2 for slope in slopes), of_event**2), of_event)


def scores_of(influences: Sequence[Influences], equal_share: float) -> Floats:
    """Relative probabilities that make the product of the targets' variances least. Their mean is 1.

    Each patient keeps `equal_share`, which bounds the weights and protects the estimates that were not named.
    """
    variances = np.hstack([each.variance for each in influences]) + TINY
    importance = np.concatenate([np.full(count := each.variance.shape[1], 1 / count) for each in influences])
    scores = np.ones(len(variances))
    # Each target counts in inverse proportion to the variance that the scores so far would give it.
    for _ in range(4):
        spread = np.sqrt(variances @ (importance / (1 / scores @ variances)))
        scores = equal_share + (1 - equal_share) * spread / spread.mean()
    return scores
