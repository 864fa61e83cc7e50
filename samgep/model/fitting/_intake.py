"""What a fit refuses, whom it learns from, and what each chart counts for."""

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats
from samgep._errors import InputError
from samgep.data import Cohort
from samgep.model.fitted import check_cohort
from samgep.sampling import Design

MAX_FEATURES = 5_000
DATE = r"\d{4}-\d\d-\d\d|\d\d?[/.-]\d\d?[/.-]\d{4}"
# Even a tiny cohort may have this many categories without their being ids.
FEW_LEVELS = 5


def refuse_identifying_covariates(cohort: Cohort) -> None:
    """A category's levels go into the model file."""
    for name, column in cohort.baseline.items():
        if column.dtype.kind in "biuf":
            continue
        levels = pd.Series(column.unique()).astype(str)
        dates = column.dtype.kind == "M" or levels.str.match(DATE).all()
        if dates or len(levels) > max(cohort.n_patients / 2, FEW_LEVELS):
            raise InputError(
                f"Covariate {name!r} looks like {'a date' if dates else 'an id'}, and its values would be "
                "stored in the model. Leave it out, or give a number such as the age in its place."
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
