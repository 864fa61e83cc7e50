"""Which charts to read next."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any, Literal, Protocol, TypeAlias, get_args

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep._errors import InputError, listed, seed_of
from samgep._files import StrPath
from samgep.data import Cohort
from samgep.estimate._analysis import Analysis
from samgep.estimate._covariates import Names, as_list, refuse_many_levels
from samgep.estimate._estimand import require_choice
from samgep.estimate._influence import (
    TINY,
    Aim,
    Forecast,
    Influences,
    Targets,
    aims_of,
    grouping_covariates,
    influences_of,
    scores_of,
)
from samgep.estimate.follow_up import Length
from samgep.predictions import Predictions, held_out_predictions, match_predictions, read_predictions
from samgep.sampling import LogSource, draw_round, least_in_a_stratum

Strategy = Literal["random", "informed"]

# Each pair has the value for predictions that only rank, and that for ones which the labels bear out.
EQUAL_SHARE, DOUBT = (0.35, 0.05), (0.5, 0.1)
# Predictions whose mean is further than this factor from the labels' are taken as a ranking only.
CALIBRATED_WITHIN = 2.5
# A model that has seen few cases ranks patients better than it knows its own uncertainty.
CASES_FOR_HALF_TRUST = 4
# A model must learn from cases. Where a ranking would find this many times as many as chance, they are rare,
# and up to this share of the charts goes to the likeliest patients.
ENRICHMENT, SHARE_FOR_CASES = (3.0, 6.0), (0.0, 0.35)
# A group gets a stratum unasked if it would have less than this share of a stratum's minimum.
SHORT_OF_CHARTS, MOST_SMALL_GROUPS = 0.6, 3
COVARIATES_TO_SPREAD, QUANTITIES_TO_SPREAD = 8, 8


class Model(Protocol):
    def predict(self, cohort: Cohort) -> pd.DataFrame: ...


GuideSource: TypeAlias = Model | pd.DataFrame | StrPath


def next_charts(
    cohort: Cohort,
    charts: int | Mapping[Any, int],
    strategy: Strategy = "random",
    *,
    model: GuideSource | None = None,
    target: Targets | None = None,
    terms: Names = None,
    time: Length | None = None,
    strata: Names = None,
    review_log: LogSource | None = None,
    hand_picked: bool = False,
    random_state: int | None = 0,
    **settings: Any,
) -> pd.DataFrame:
    """Draw a round of charts to review, and record each one's probability.

    Args:
        cohort: All patients, with the labels gathered so far.
        charts: How many to draw, or how many from each of some `strata`: `{"treated": 30}`. They are listed
            in random order, so a reader may stop early.
        strategy: "random", or "informed" to favour the charts that would tell the most.
        model: For an informed round: a fitted model, which needs no labels if it has a `surrogate`, or any
            table or file of predictions. Any keeps the estimates valid; a good one makes them precise.
        target: The estimates that an informed round should sharpen, one or a list. Each is a method of
            `Analysis` by name, as "episode_rate"; or with its first argument, as "hazard_ratio: arm + age";
            or with any, as `{"risk_ratio": {"by": "arm", "times": 12}}`. By default: cumulative incidence,
            the episode rate, and the hazard and rate ratios of the first covariate that makes a few groups.
        terms: The formula or covariate of the targets that compare patients. Its first term is the aim.
        time: The time of the targets that have one. By default, the median follow-up.
        strata: Covariates whose groups each get a fixed number of charts, and enough to be compared. By
            default, the groups that equal probabilities would leave with too few; `[]` for none.
        review_log: The log so far, if the cohort does not have it. Without one, the charts already labelled
            become round 0.
        hand_picked: Round 0 was not a random sample: its charts represent only themselves.
        random_state: The seed of the draw.
        **settings: Those of `Analysis` that the targets depend on, such as `treatment_weights`.

    Returns:
        The review log with one more round: `patient`, `round`, `probability`, and columns that record
        what it was drawn from.

    Example:
        >>> import pandas as pd, samgep
        >>> frame = pd.DataFrame({"patient": range(500), "time": 1, "code": 1})
        >>> log = samgep.estimate.next_charts(samgep.Cohort(frame), 100)
        >>> len(log), set(log["round"]), set(log["probability"])
        (100, {1}, {0.2})
        >>> cohort = samgep.Cohort(frame.assign(arm=["new"] * 30 + ["usual"] * 470), covariates=["arm"])
        >>> samgep.estimate.next_charts(cohort, 100, strata="arm")["stratum"].value_counts().to_dict()
        {'usual': 75, 'new': 25}
    """
    check_strategy(cohort, strategy, model)
    if strategy == "random" and (target or terms or time is not None):
        raise InputError("A random round has no target. Use the strategy 'informed', with a model.")
    analysis = Analysis(None, cohort, review_log, **with_phenotype(settings, model))
    cohort, design = analysis.cohort, analysis.design
    total = _checked_total(cohort, charts, strata)
    groups = Strata.of(analysis, strata, total)
    counts = groups.counts(charts, design.undrawn)
    scores: Floats = np.ones(cohort.n_patients)
    totals: Floats = np.empty((cohort.n_patients, 0))
    weights = None
    if strategy == "informed" and model is not None:
        aims = aims_of(analysis._population, target, terms, time)
        guide = Guide(analysis, aims, *guiding_predictions(model, analysis))
        scores, totals = guide.scores, guide.totals
        weights = design.weights if guide.held_out and not hand_picked else None
    rounds = 0 if design.log is None else int(np.max(design.log["round"].to_numpy(), initial=0))
    rng = np.random.default_rng([seed_of(random_state), rounds + 1])
    draw = draw_round(counts, design.undrawn, groups.codes, scores, (totals, _traits(cohort)), weights, rng)
    labels = groups.names[groups.codes] if len(groups.names) > 1 else None
    return design.with_round(draw.positions, draw.probability, labels, draw.shares, hand_picked)


def check_strategy(cohort: Cohort, strategy: str, model: object) -> None:
    if not isinstance(cohort, Cohort):
        raise InputError(
            f"Expected a Cohort, not {type(cohort).__name__}. Make one with samgep.Cohort(frame)."
        )
    require_choice("strategy", strategy, get_args(Strategy))
    if strategy == "informed" and model is None:
        raise InputError(
            "An informed round needs a model, or a table of predictions. With no labels yet, fit one to the "
            "main codes (surrogate), or draw the first round at random."
        )


def with_phenotype(settings: dict[str, Any], model: object) -> dict[str, Any]:
    onset = not isinstance(model, pd.DataFrame) and getattr(model, "phenotype", None) == "onset"
    return {"phenotype": "onset"} | settings if onset else settings


def _checked_total(cohort: Cohort, charts: int | Mapping[Any, int], strata: Names) -> int:
    """The round's size, if the round can be drawn."""
    log, left = cohort.design.log, int(cohort.design.undrawn.sum())
    if not left:
        raise InputError("Every chart is labelled or in the review log already.")
    if isinstance(charts, Mapping) and not strata:
        raise InputError("Numbers of charts by stratum need `strata`, the covariate whose levels they name.")
    counts = list(charts.values()) if isinstance(charts, Mapping) else [charts]
    if (
        not all(isinstance(count, Integral) and count >= 0 for count in counts)
        or not 1 <= sum(counts) <= left
    ):
        raise InputError(f"charts must be from 1 to {left:,}, the number left to review, not {charts!r}.")
    if log is not None and len(log):
        last = log[log["round"] == log["round"].max()]
        if not cohort.design.read[last.index].any():
            raise InputError(
                f"No chart of review round {last['round'].iloc[0]} has a label yet. Add its labels first, as "
                "with `samgep review --filled`, and draw from the labelled table. Or delete that round's "
                "rows from the review log."
            )
    return int(sum(counts))


@dataclass(frozen=True)
class Strata:
    """Each patient's stratum by number, and the strata's names. A round without strata has one."""

    codes: Ints
    names: np.ndarray

    @classmethod
    def of(cls, analysis: Analysis, strata: Names, charts: int) -> "Strata":
        cohort = analysis.cohort
        if strata is None:
            frame = _small_groups(cohort.baseline, charts + int((~analysis.design.undrawn).sum()))
        else:
            frame = analysis._population.covariates.at_baseline([name for name in as_list(strata) if name])
        if frame.empty:
            return cls(np.zeros(cohort.n_patients, dtype=int), np.array([""], dtype=object))
        codes, levels = pd.MultiIndex.from_frame(frame).factorize()
        refuse_many_levels(list(frame), len(levels))
        texts, merged = np.unique([_stratum_name(level) for level in levels], return_inverse=True)
        return cls(merged[codes], texts.astype(object))

    def counts(self, charts: int | Mapping[Any, int], undrawn: Bools) -> int | Ints:
        """The user's numbers of charts, once the strata are known to allow them."""
        left, names = np.bincount(self.codes, undrawn).astype(int), self.names.tolist()
        if not isinstance(charts, Mapping):
            if (unseen := int((left == np.bincount(self.codes)).sum())) > charts:
                raise InputError(f"{unseen} strata need a chart each, and the round has only {charts}.")
            return int(charts)
        counts = np.zeros(len(names), dtype=int)
        for level, count in charts.items():
            if (name := _stratum_name(level if isinstance(level, tuple) else (level,))) not in names:
                raise InputError(f"There is no stratum {name!r}. The strata are {listed(names, 20)}.")
            counts[names.index(name)] += count
        for name, count, most in zip(names, counts, left, strict=True):
            if count > most:
                raise InputError(f"Stratum {name!r} has {most:,} charts left to review, not {count:,}.")
        return counts


def _stratum_name(level: tuple[object, ...]) -> str:
    def text(value: Any) -> str:
        whole = isinstance(value, float) and value.is_integer()
        return "missing" if pd.isna(value) else str(int(value) if whole else value)

    return ", ".join(map(text, level))


def _small_groups(baseline: pd.DataFrame, charts: int) -> pd.DataFrame:
    """A column that sets apart the groups which equal probabilities would all but miss, if there are any."""
    small = []
    for name in grouping_covariates(baseline):
        sizes = baseline[name].astype(object).value_counts()
        least = np.minimum(least_in_a_stratum(charts, len(sizes)), sizes)
        short = (least > 1) & (charts * sizes / len(baseline) < SHORT_OF_CHARTS * least)
        small += [(name, level) for level in sizes.index[short]]
    if len(names := {name for name, _ in small}) < 2:
        return baseline[list(names)]
    # Crossed, rare covariates would make many tiny strata. A patient in several groups counts in the first.
    labels = pd.Series("other", baseline.index)
    for name, level in reversed(small[:MOST_SMALL_GROUPS]):
        labels = labels.mask(baseline[name] == level, f"{name} = {_stratum_name((level,))}")
    return labels.to_frame()


def _traits(cohort: Cohort) -> Floats:
    """What a sample is spread over without any model: the record's length and use of care, and covariates."""
    columns = [pd.Series(cohort.record_lengths)]
    if cohort.utilization is not None:
        columns.append(pd.Series(cohort.utilization).groupby(cohort.row_patient).mean())
    for _, values in cohort.baseline.iloc[:, :COVARIATES_TO_SPREAD].items():
        if values.dtype.kind in "biufM":
            columns.append(values)
        else:
            columns += [values.isin([level]) for level in values.value_counts().index[:3]]
    return np.column_stack([column.rank(pct=True).to_numpy(float, na_value=0.5) for column in columns])


def guiding_predictions(source: GuideSource, analysis: Analysis) -> tuple[Predictions, bool]:
    """Predictions, and whether those of the reviewed patients are known to be made without their labels."""
    cohort, read = analysis.cohort, analysis.design.read
    can_predict = not isinstance(source, pd.DataFrame) and hasattr(source, "predict")
    if (
        not isinstance(source, pd.DataFrame)
        and hasattr(source, "held_out")
        and (read.any() or not can_predict)
    ):
        try:
            return held_out_predictions(source, cohort, analysis.phenotype), True
        except InputError:
            # The labels are too few for refits, but a model that was fitted elsewhere can still guide.
            if not can_predict or not getattr(source, "__sklearn_is_fitted__", lambda: True)():
                raise
    table: Any = read_predictions(source) if isinstance(source, str | PathLike) else source
    table = table.predict(cohort) if can_predict else table
    predictions = match_predictions(table, cohort, onset=analysis.phenotype == "onset")
    says = table.attrs.get("held_out") or {"in_sample", "held_out_probability"} & set(table)
    return predictions, bool(says) and not predictions.in_sample[read[cohort.row_patient]].any()


@dataclass(frozen=True)
class Guide:
    """What predictions say of each chart's value to some estimates."""

    analysis: Analysis
    aims: list[Aim]
    predictions: Predictions
    held_out: bool

    @cached_property
    def trust(self) -> float:
        """How far the labels bear out the predictions as probabilities: from 0, as with no labels, to 1."""
        cohort, weights = self.analysis.cohort, self.analysis.design.weights
        ever = self.predictions.cumulative_probability[cohort.offsets[1:] - 1]
        labelled, predicted = weights @ cohort.has_event, weights.sum() * ever.mean()
        if not labelled / CALIBRATED_WITHIN < predicted < labelled * CALIBRATED_WITHIN:
            return 0.0
        cases = cohort.has_event.sum()
        return float(cases**2 / (cases**2 + CASES_FOR_HALF_TRUST**2))

    @cached_property
    def believed(self) -> Forecast:
        forecast = Forecast.of(self.analysis._population.follow_up, self.predictions)
        return forecast.without_background(1 - self.trust)

    @cached_property
    def forecast(self) -> Forecast:
        return self.believed.doubted(float(np.interp(self.trust, (0, 1), DOUBT)), self.believed.odds_by_rank)

    @cached_property
    def influences(self) -> list[Influences]:
        return [influences_of(aim.question, self.forecast).columns(aim.wanted) for aim in self.aims]

    @property
    def scores(self) -> Floats:
        scores = scores_of(self.influences, float(np.interp(self.trust, (0, 1), EQUAL_SHARE)))
        risk = self.believed.risks / max(self.believed.risks.mean(), TINY)
        for_cases = (1 - self.trust) * np.interp(np.mean(risk**2), ENRICHMENT, SHARE_FOR_CASES)
        return (1 - for_cases) * scores + for_cases * risk

    @property
    def totals(self) -> Floats:
        """Columns whose weighted totals the sample should get right."""
        each = max(1, QUANTITIES_TO_SPREAD // len(self.aims))
        return np.hstack([part[:, :each] for own in self.influences for part in (own.mean, own.of_event)])
