"""One call for one result. Each refits the model by folds; an `Analysis` does that once for many."""

from typing import TYPE_CHECKING

import pandas as pd

from samgep.data import Cohort
from samgep.estimate._analysis import Analysis
from samgep.estimate._groups import Names
from samgep.estimate._review import Strategy, extend_log
from samgep.estimate._sampling import LogSource, read_log

if TYPE_CHECKING:
    from samgep.model import SAMGEP


def cumulative_incidence(
    model: "SAMGEP",
    cohort: Cohort,
    by: Names = None,
    *,
    review_log: LogSource | None = None,
    compare: bool = False,
) -> pd.DataFrame:
    """The share of patients whose first event has happened: `time`, `estimate`, `low`, `high`."""
    return Analysis(model, cohort, review_log).cumulative_incidence(by, compare=compare)


def mean_episodes(
    model: "SAMGEP",
    cohort: Cohort,
    by: Names = None,
    *,
    review_log: LogSource | None = None,
    compare: bool = False,
) -> pd.DataFrame:
    """The mean number of episodes begun so far: `time`, `estimate`, `low`, `high`."""
    return Analysis(model, cohort, review_log).mean_episodes(by, compare=compare)


def episode_rate(
    model: "SAMGEP",
    cohort: Cohort,
    by: Names = None,
    *,
    review_log: LogSource | None = None,
    compare: bool = False,
) -> pd.DataFrame:
    """Episodes begun per recorded period: `estimate`, `low`, `high`."""
    return Analysis(model, cohort, review_log).episode_rate(by, compare=compare)


def rate_ratio(
    model: "SAMGEP", cohort: Cohort, by: str, *, review_log: LogSource | None = None, compare: bool = False
) -> pd.DataFrame:
    """Each group's episode rate over the first group's: `term`, `estimate`, `low`, `high`."""
    return Analysis(model, cohort, review_log).rate_ratio(by, compare=compare)


def hazard_ratio(
    model: "SAMGEP",
    cohort: Cohort,
    terms: Names,
    by: Names = None,
    *,
    review_log: LogSource | None = None,
    compare: bool = False,
) -> pd.DataFrame:
    """Cox regression of the first event on covariates: `term`, `estimate`, `low`, `high`."""
    return Analysis(model, cohort, review_log).hazard_ratio(terms, by, compare=compare)


def next_charts(
    cohort: Cohort,
    charts: int,
    strategy: Strategy = "random",
    *,
    model: "SAMGEP | None" = None,
    review_log: LogSource | None = None,
    hand_picked: bool = False,
    random_state: int = 0,
) -> pd.DataFrame:
    """The review log with one more round: `patient`, `round`, `probability`.

    Args:
        cohort: All patients, with the labels gathered so far.
        charts: How many to draw. They are listed in random order, so a reader may stop early.
        strategy: "random", or "informed" to favour the charts that `model` is least sure of.
        model: Needed only for an informed round.
        review_log: The log so far. Without one, the charts already labelled become round 0.
        hand_picked: Round 0 was not a random sample: its charts stand for themselves alone.
        random_state: The seed of the draw.
    """
    log = None if review_log is None else read_log(review_log, cohort)
    predict = None if model is None else lambda: Analysis(model, cohort).posterior
    return extend_log(cohort, log, charts, strategy, predict, hand_picked, random_state)
