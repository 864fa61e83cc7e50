"""How much reading each chart is expected to tell about a target. It needs predictions, and no labels."""

from typing import Literal, get_args

import numpy as np

from samgep._arrays import Floats
from samgep._errors import InputError, listed
from samgep.data import Cohort
from samgep.estimate._covariates import CovariateTable, Names
from samgep.estimate.follow_up import Length, Rules, follow_up_of
from samgep.predictions import Predictions

Aim = Literal["cumulative_incidence", "episode_rate", "rate_ratio", "hazard_ratio"]
TINY = 1e-12


def expected_influence(
    cohort: Cohort, predictions: Predictions, target: Aim, terms: Names = None, time: Length | None = None
) -> Floats:
    """The standard deviation of each chart's influence if the predictions are right, up to a common factor.

    An estimate's variance is least when charts are drawn in proportion to it.

    Args:
        cohort: All patients.
        predictions: For every row.
        target: The estimate that the review is for.
        terms: For a ratio, its formula. The first coefficient is the aim.
        time: For cumulative incidence. By default, the end of each patient's follow-up.
    """
    if target not in get_args(Aim):
        raise InputError(f"target must be one of {listed(get_args(Aim))}, not {target!r}.")
    follow_up, starts = follow_up_of(cohort, Rules()), cohort.offsets[:-1]
    counted = follow_up.row_time <= (np.inf if time is None else follow_up.times(time)[0])
    ever = np.maximum.reduceat(predictions.cumulative_probability * counted, starts)
    expected, variance = ever, ever * (1 - ever)
    if target in ("episode_rate", "rate_ratio"):
        begins = np.clip(
            predictions.expected_episodes - follow_up.before(predictions.expected_episodes), 0, 1
        )
        expected = np.add.reduceat(begins, starts)
        # Doubt whether there was any episode puts all of them in doubt; doubt by period adds to it.
        all_or_none = variance * (expected / np.maximum(ever, TINY)) ** 2
        variance = all_or_none + np.maximum(np.add.reduceat(begins * (1 - begins), starts) - variance, 0)
    if not target.endswith("ratio"):
        return np.sqrt(variance)
    table = CovariateTable(follow_up, None)
    x = table.terms(table.formula(terms), table.everyone, baseline=True).design.matrix
    if not x.shape[1]:
        raise InputError(f"The target {target} needs terms, such as 'arm + age'.")
    # An event moves a coefficient as far as its covariate lies from what the other covariates foretell.
    others, root = np.column_stack([np.ones(len(x)), x[:, 1:]]), np.sqrt(expected + TINY)
    fitted = others @ np.linalg.lstsq(others * root[:, None], x[:, 0] * root, rcond=None)[0]
    return np.sqrt(variance) * np.abs(x[:, 0] - fitted)
