"""SAMGEP beside its members, cross-validated: the supplement's figure S1 for any labelled cohort."""

import pandas as pd

from samgep.data import Cohort
from samgep.model import SAMGEP


def cross_validate_members(model: SAMGEP, cohort: Cohort) -> dict[str, pd.DataFrame]:
    """Predictions for the labelled patients by the blend and by each MGP member, ready for `compare`.

    They come from the five refits behind `summary()`. Only the model's settings are used, so it may be
    fitted or not.
    """
    return model.cross_validate_members(cohort)
