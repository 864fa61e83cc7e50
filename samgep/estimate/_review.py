"""Which charts to read next."""

from dataclasses import replace
from os import PathLike
from typing import Literal, Protocol, get_args

import numpy as np
import pandas as pd

from samgep._arrays import Floats
from samgep._errors import InputError, listed, seed_of
from samgep._files import StrPath
from samgep.data import Cohort
from samgep.estimate._covariates import Names
from samgep.estimate._influence import TINY, Aim, expected_influence
from samgep.estimate.follow_up import Length
from samgep.predictions import Predictions, Predictor, match_predictions, read_predictions
from samgep.sampling import Design, LogSource, draw_round, has_event, log_of, review_design

Strategy = Literal["random", "informed"]
# Every chart keeps this share of an equal chance, which bounds its weight where the model is sure and wrong.
EQUAL_SHARE = 0.5
# Predictions whose mean is further than this factor from the labels' are taken as a ranking only.
CALIBRATED_WITHIN = 2.5
# A model that has seen few cases ranks patients better than it knows its own doubt.
CASES_FOR_HALF_TRUST = 8
# For a ranking: the quantile of patients' risks that counts as none, and the chance of the likeliest patient.
TYPICAL_RISK, RARE = 0.25, 0.1
DEFAULT_TARGETS: tuple[Aim, ...] = ("cumulative_incidence", "episode_rate")


class Model(Protocol):
    def predict(self, cohort: Cohort) -> pd.DataFrame: ...


def next_charts(
    cohort: Cohort,
    charts: int,
    strategy: Strategy = "random",
    *,
    model: Model | pd.DataFrame | StrPath | None = None,
    target: Aim | None = None,
    terms: Names = None,
    time: Length | None = None,
    review_log: LogSource | None = None,
    hand_picked: bool = False,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Draw a round of charts to review, and record each one's probability.

    Args:
        cohort: All patients, with the labels gathered so far.
        charts: How many to draw. They are listed in random order, so a reader may stop early.
        strategy: "random", or "informed" to favour the charts that would tell the most.
        model: For an informed round: a fitted model, which needs no labels if it has a `surrogate`, or any
            table or file of predictions. Any keeps the estimates valid; a good one makes them precise.
        target: The estimate that an informed round should sharpen: "cumulative_incidence", "episode_rate",
            "rate_ratio" or "hazard_ratio". By default, the first two. Every other estimate stays valid.
        terms: For a ratio, its formula, such as "arm + age". The first coefficient is the aim.
        time: For cumulative incidence, the time of interest. By default, the end of follow-up.
        review_log: The log so far; by default, the cohort's own. Without one, the charts already labelled
            become round 0.
        hand_picked: Round 0 was not a random sample: its charts stand for themselves alone.
        random_state: The seed of the draw.

    Returns:
        The review log with one more round: `patient`, `round`, `probability`, and three columns that record
        what it was drawn from.

    Example:
        >>> import pandas as pd, samgep
        >>> cohort = samgep.Cohort(pd.DataFrame({"patient": range(100), "time": 1, "code": 1}))
        >>> log = samgep.estimate.next_charts(cohort, 20)
        >>> len(log), set(log["round"]), set(log["probability"])
        (20, {1}, {0.2})
    """
    if strategy not in get_args(Strategy):
        raise InputError(f"strategy must be one of {listed(get_args(Strategy))}, not {strategy!r}.")
    if strategy == "informed" and model is None:
        raise InputError(
            "An informed round needs a model, or a table of predictions. With no labels yet, fit one to the "
            "main codes (surrogate), or draw the first round at random."
        )
    if strategy == "random" and target is not None:
        raise InputError("A random round has no target. Use the strategy 'informed', with a model.")
    if terms and target not in ("rate_ratio", "hazard_ratio"):
        raise InputError("terms go with the target rate_ratio or hazard_ratio.")
    if time is not None and target != "cumulative_incidence":
        raise InputError("time goes with the target cumulative_incidence.")
    log = log_of(cohort, review_log)

    def scores() -> Floats:
        if strategy == "random" or model is None:
            return np.ones(cohort.n_patients)
        predictions, design = _predictions(model, cohort), review_design(cohort, log)
        aims = DEFAULT_TARGETS if target is None else (target,)

        def spread(expected: Predictions) -> Floats:
            """An estimate's variance is least when charts are drawn in proportion to this. Its mean is 1."""
            deviations = [expected_influence(cohort, expected, aim, terms, time) for aim in aims]
            variances = np.square(deviations) + TINY
            combined = np.sqrt((variances / variances.mean(axis=1, keepdims=True)).sum(axis=0))
            return combined / combined.mean()

        trust = _trust(predictions, cohort, design)
        guided = trust * spread(predictions) + (1 - trust) * spread(_as_ranking(predictions, cohort))
        return EQUAL_SHARE + (1 - EQUAL_SHARE) * guided

    return draw_round(cohort, log, charts, scores, hand_picked, seed_of(random_state))


def _predictions(source: Model | pd.DataFrame | StrPath, cohort: Cohort) -> Predictions:
    """Only unread charts are drawn, so it does not matter that the others' predictions are in-sample."""
    if isinstance(source, str | PathLike):
        table = read_predictions(source)
    elif hasattr(source, "predict"):
        table = source.predict(cohort)
    else:
        table = source.held_out(cohort) if isinstance(source, Predictor) else source
    return match_predictions(table, cohort, onset=cohort.phenotype == "onset")


def _trust(predictions: Predictions, cohort: Cohort, design: Design) -> float:
    """How far the labels bear out the predictions as probabilities: from 0, as with no labels, to 1."""
    weights = design.weights[cohort.row_patient] * ~np.isnan(cohort.labels)
    labelled, predicted = weights @ (cohort.labels == 1), weights.sum() * predictions.probability.mean()
    if not labelled / CALIBRATED_WITHIN < predicted < labelled * CALIBRATED_WITHIN:
        return 0.0
    cases = has_event(cohort).sum()
    return float(cases**2 / (cases**2 + CASES_FOR_HALF_TRUST**2))


def _as_ranking(predictions: Predictions, cohort: Cohort) -> Predictions:
    """Predictions of a rare phenotype, in proportion to each patient's risk above the typical one.

    At a level that is too high, the patients who seem least sure would be those with no sign of the
    phenotype. The excess does not depend on the level. It singles out the carriers of a rare code, and
    is spread widely when a code is common.
    """
    lengths = np.diff(cohort.offsets)
    risk = np.add.reduceat(predictions.probability, cohort.offsets[:-1]) / lengths
    excess = np.maximum(risk - np.quantile(risk, TYPICAL_RISK), 0)
    hazard = (RARE * excess / (np.max(excess * lengths) + TINY))[cohort.row_patient]
    episodes = hazard * (np.arange(cohort.n_rows) - cohort.offsets[cohort.row_patient] + 1)
    return replace(
        predictions, probability=hazard, cumulative_probability=episodes, expected_episodes=episodes
    )
