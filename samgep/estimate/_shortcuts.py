"""One call for one result. Each makes its own predictions; an `Analysis` makes them once for many."""

from typing import Any

import pandas as pd

from samgep.data import Cohort
from samgep.estimate._analysis import Analysis
from samgep.estimate._covariates import Names
from samgep.estimate._effects import Competing, Events, Family
from samgep.estimate.follow_up import Times
from samgep.predictions import PredictionSource


def cumulative_incidence(
    model: PredictionSource | None,
    cohort: Cohort,
    by: Names = None,
    *,
    times: Times | None = None,
    compare: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """The share of patients whose first event has happened.

    Args:
        model: A model, a table or file of held-out predictions, or None for the reviewed charts alone.
        cohort: All patients, with labels where a chart was reviewed.
        by: One or more covariates to estimate within.
        times: By default, the end of each period.
        compare: Add the reviewed charts alone, and the predictions taken as true.
        **settings: `review_log`, and the other settings of `Analysis`.

    Returns:
        `time`, `estimate`, `se`, `low` and `high`.
    """
    return Analysis(model, cohort, **settings).cumulative_incidence(by, times=times, compare=compare)


def mean_episodes(
    model: PredictionSource | None,
    cohort: Cohort,
    by: Names = None,
    *,
    times: Times | None = None,
    compare: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """The mean number of episodes begun so far.

    Args:
        model: A model, a table or file of held-out predictions, or None for the reviewed charts alone.
        cohort: All patients, with labels where a chart was reviewed.
        by: One or more covariates to estimate within.
        times: By default, the end of each period.
        compare: Add the reviewed charts alone, and the predictions taken as true.
        **settings: `review_log`, and the other settings of `Analysis`.

    Returns:
        `time`, `estimate`, `se`, `low` and `high`.
    """
    return Analysis(model, cohort, **settings).mean_episodes(by, times=times, compare=compare)


def episode_rate(
    model: PredictionSource | None,
    cohort: Cohort,
    by: Names = None,
    *,
    compare: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Episodes begun per period of person-time.

    Args:
        model: A model, a table or file of held-out predictions, or None for the reviewed charts alone.
        cohort: All patients, with labels where a chart was reviewed.
        by: One or more covariates to estimate within.
        compare: Add the reviewed charts alone, and the predictions taken as true.
        **settings: `review_log`, and the other settings of `Analysis`.

    Returns:
        `estimate`, `se`, `low` and `high`.

    Example:
        >>> import pandas as pd, samgep
        >>> frame = pd.DataFrame({"patient": [1, 1, 1, 2], "time": [1, 2, 3, 1], "label": [0, 1, 1, 0]})
        >>> samgep.estimate.episode_rate(None, samgep.Cohort(frame.assign(code=0)))["estimate"].tolist()
        [0.25]
    """
    return Analysis(model, cohort, **settings).episode_rate(by, compare=compare)


def rate_ratio(
    model: PredictionSource | None,
    cohort: Cohort,
    terms: Names = None,
    by: Names = None,
    *,
    family: Family = "poisson",
    compare: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Ratios of episode rates: between one covariate's groups, or adjusted by a regression.

    Args:
        model: A model, a table or file of held-out predictions, or None for the reviewed charts alone.
        cohort: All patients, with labels where a chart was reviewed.
        terms: A formula's right side, such as "arm + age", or a list of names.
        by: Covariates to estimate within. Without `terms`, the one whose groups are compared.
        family: "poisson" or "negative-binomial".
        compare: Add the reviewed charts alone, and the predictions taken as true.
        **settings: `review_log`, and the other settings of `Analysis`.

    Returns:
        `term`, `estimate`, `se` on the log scale, `low`, `high` and `p`.
    """
    return Analysis(model, cohort, **settings).rate_ratio(terms, by, family=family, compare=compare)


def hazard_ratio(
    model: PredictionSource | None,
    cohort: Cohort,
    terms: Names,
    by: Names = None,
    *,
    events: Events = "first",
    competing: Competing = "cause-specific",
    compare: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Cox regression of the first event, or of all episodes.

    Args:
        model: A model, a table or file of held-out predictions, or None for the reviewed charts alone.
        cohort: All patients, with labels where a chart was reviewed.
        terms: A formula's right side, such as "arm + age + strata(site)", or a list of names.
        by: One or more covariates to estimate within.
        events: "first" or "all".
        competing: "cause-specific" or "fine-gray".
        compare: Add the reviewed charts alone, and the predictions taken as true.
        **settings: `review_log`, and the other settings of `Analysis`.

    Returns:
        `term`, `estimate`, `se` on the log scale, `low`, `high` and `p`.
    """
    analysis = Analysis(model, cohort, **settings)
    return analysis.hazard_ratio(terms, by, events=events, competing=competing, compare=compare)
