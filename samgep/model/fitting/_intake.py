"""What a fit refuses, whom it learns from, and what each chart counts for."""

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats
from samgep._errors import InputError
from samgep.data import Cohort
from samgep.model.fitted import check_cohort
from samgep.sampling import Design

MAX_FEATURES = 5_000
MAX_LEVELS = 30
DATE = r"\d{4}-\d\d-\d\d|\d\d?[/.-]\d\d?[/.-]\d{4}"
# Even a tiny cohort may have this many categories without their being ids.
FEW_LEVELS = 5


def unusable_covariates(cohort: Cohort) -> tuple[str, ...]:
    """Categories too many to learn from, and ids and dates, whose levels would go into the model file.

    The model leaves them out. They stay in the cohort, where estimates can group or stratify by them.
    """
    most = min(MAX_LEVELS, max(cohort.n_patients / 2, FEW_LEVELS))

    def unusable(column: pd.Series) -> bool:
        levels = pd.Series(column.unique()).astype(str)
        return len(levels) > most or column.dtype.kind == "M" or levels.str.match(DATE).all()

    baseline = cohort.baseline
    return tuple(
        name for name in baseline if baseline[name].dtype.kind not in "biuf" and unusable(baseline[name])
    )


def sampled_patients(cohort: Cohort, reviewed: Bools, most_rows: int, seed: int) -> Bools:
    """The `reviewed` patients, and others with about `most_rows` rows between them."""
    others = np.diff(cohort.offsets)[~reviewed].sum()
    if others <= most_rows:
        return np.ones(cohort.n_patients, dtype=bool)
    return reviewed | (np.random.default_rng([seed, 2]).random(cohort.n_patients) < most_rows / others)


def chart_weights(design: Design) -> Floats:
    """With a mean of 1 over the charts that were drawn; exactly 1 where their chances were equal."""
    drawn = design.weights[design.weights > 0]
    if len(np.unique(drawn)) <= 1:
        return (design.weights > 0).astype(float)
    return design.weights / drawn.mean()


def check_size(cohort: Cohort) -> None:
    check_cohort(cohort)
    if len(cohort.features) > MAX_FEATURES:
        raise InputError(
            f"The cohort has {len(cohort.features):,} features, and the limit is {MAX_FEATURES:,}. "
            "Choose fewer, for example with `samgep mce recommend`."
        )
