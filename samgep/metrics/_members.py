"""A blend beside its members, cross-validated: the supplement's figure S1 for any labelled cohort."""

from typing import Protocol

import pandas as pd

from samgep.data import Cohort


class Blend(Protocol):
    def cross_validate_members(self, cohort: Cohort) -> dict[str, pd.DataFrame]: ...


def cross_validate_members(model: Blend, cohort: Cohort) -> dict[str, pd.DataFrame]:
    """Held-out predictions for the labelled patients, by the blend and by its members.

    Args:
        model: A `SAMGEP`. Only its settings are used, so it may be fitted or not.
        cohort: Patients, with labels where a chart was reviewed.

    Returns:
        The tables by name, ready for `compare`. They come from the five refits behind `summary()`.
    """
    return model.cross_validate_members(cohort)
