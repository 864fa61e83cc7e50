"""One call for one result. Each refits the model by folds; an `Analysis` does that once for many."""

import pandas as pd

from samgep.data import Cohort
from samgep.estimate._analysis import Analysis
from samgep.estimate._groups import Names
from samgep.estimate._sampling import LogSource
from samgep.model import SAMGEP


def cumulative_incidence(
    model: SAMGEP,
    cohort: Cohort,
    by: Names = None,
    *,
    review_log: LogSource | None = None,
    compare: bool = False,
) -> pd.DataFrame:
    """The share of patients whose first event has happened: `time`, `estimate`, `low`, `high`."""
    return Analysis(model, cohort, review_log).cumulative_incidence(by, compare=compare)


def mean_episodes(
    model: SAMGEP,
    cohort: Cohort,
    by: Names = None,
    *,
    review_log: LogSource | None = None,
    compare: bool = False,
) -> pd.DataFrame:
    """The mean number of episodes begun so far: `time`, `estimate`, `low`, `high`."""
    return Analysis(model, cohort, review_log).mean_episodes(by, compare=compare)


def episode_rate(
    model: SAMGEP,
    cohort: Cohort,
    by: Names = None,
    *,
    review_log: LogSource | None = None,
    compare: bool = False,
) -> pd.DataFrame:
    """Episodes begun per recorded period: `estimate`, `low`, `high`."""
    return Analysis(model, cohort, review_log).episode_rate(by, compare=compare)


def rate_ratio(
    model: SAMGEP, cohort: Cohort, by: str, *, review_log: LogSource | None = None, compare: bool = False
) -> pd.DataFrame:
    """Each group's episode rate over the first group's: `term`, `estimate`, `low`, `high`."""
    return Analysis(model, cohort, review_log).rate_ratio(by, compare=compare)


def hazard_ratio(
    model: SAMGEP,
    cohort: Cohort,
    terms: Names,
    by: Names = None,
    *,
    review_log: LogSource | None = None,
    compare: bool = False,
) -> pd.DataFrame:
    """Cox regression of the first event on covariates: `term`, `estimate`, `low`, `high`."""
    return Analysis(model, cohort, review_log).hazard_ratio(terms, by, compare=compare)
