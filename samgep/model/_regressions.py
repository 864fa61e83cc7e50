"""The regressions inside a fitted model, with their data. A model keeps no rows, so its fit is run again."""

from dataclasses import replace

import numpy as np
import pandas as pd

from samgep._errors import InputError
from samgep.data import Cohort
from samgep.model._estimator import SAMGEP
from samgep.model.fitted import prediction_table
from samgep.model.members import Emission, GaussianProcess, Regression
from samgep.stats import GLSData, GLSFit, LogisticFit

SAME_FIT_TOLERANCE = 1e-6


def regressions(model: SAMGEP, cohort: Cohort) -> list[Regression]:
    """Those of every member. One that several members share is listed under the first."""
    fitted, again = model.fitted_, model._study(cohort).blend()
    covariates = fitted.encoding.covariate_terms
    _require(again.named.keys() == fitted.blend.named.keys())
    found: dict[int, Regression] = {}
    for name, member in again.named.items():
        held, repeated = (
            np.array([estimate for *_, estimate in one.coefficients(covariates)])
            for one in (fitted.blend.named[name], member)
        )
        tolerance = SAME_FIT_TOLERANCE * np.abs(held).max(initial=0)
        _require(held.shape == repeated.shape and np.allclose(held, repeated, rtol=0, atol=tolerance))
        for regression in member.regressions(name, covariates):
            found.setdefault(id(regression.data), regression)
    return list(found.values())


def predict_with_fits(
    model: SAMGEP,
    cohort: Cohort,
    member: str,
    states: tuple[LogisticFit, LogisticFit],
    emission: tuple[GLSFit, GLSData],
) -> pd.DataFrame:
    """A Gaussian member's predictions with other estimates of its initial, transition and emission models."""
    fitted = model.fitted_
    ours = fitted.blend.named[member]
    assert isinstance(ours, GaussianProcess)
    ar_scale = next((setting.value for setting in fitted.blend.settings if setting.name == "ar_scale"), 1.0)
    theirs = replace(
        ours,
        states=replace(ours.states, initial=states[0], transition=states[1]),
        emission=Emission.of(*emission),
    )
    return prediction_table(
        cohort, theirs.with_ar_scale(ar_scale).posterior(fitted.records(fitted.codes.aligned(cohort))).outputs
    )


def _require(same: bool) -> None:
    if not same:
        raise InputError(
            "Fitting this cohort does not give this model. Give the rows and labels that the model was "
            "fitted on; if another release of samgep fitted it, fit it again."
        )
