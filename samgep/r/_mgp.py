"""The supervised Markov Gaussian process with R's estimates in place of ours."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep.data import Cohort
from samgep.model import SAMGEP, Regression, predict_with_fits, regressions
from samgep.r._bridge import run, start_r
from samgep.r._refits import of_regression
from samgep.stats import GLSData, GLSFit, LogisticFit

MEMBER = "supervised"
NO_REGRESSIONS = "R has nothing to repeat: this model had too few labels to fit its regressions."
Answers = Mapping[str, Mapping[str, float]]


def predict(model: SAMGEP, cohort: Cohort, new_cohort: Cohort | None = None) -> pd.DataFrame:
    """Predictions of the supervised MGP, fitted by R's `glm` and `gls` and passed through our E-step.

    They stand beside `model.predict(new_cohort, member="supervised")`. The feature weights and the tuned
    settings are the model's own.

    Args:
        model: A fitted or loaded model.
        cohort: The cohort that it was fitted on.
        new_cohort: The patients to score; by default, `cohort`.

    Returns:
        A table like that of `model.predict`.
    """
    start_r()
    found = regressions(model, cohort)
    answers = {
        refit.block: run(refit) for one in found if one.member == MEMBER for refit in of_regression(one)
    }
    return predict_from(answers, model, found, cohort if new_cohort is None else new_cohort)


def predict_from(
    answers: Answers, model: SAMGEP, found: Sequence[Regression], cohort: Cohort
) -> pd.DataFrame:
    """`answers` has R's values for each block of the supervised member."""
    if not any(one.member == MEMBER for one in found):
        raise InputError(NO_REGRESSIONS)
    initial, transition, emission = (one for one in found if one.member == MEMBER)
    assert isinstance(emission.fit, GLSFit) and isinstance(emission.data, GLSData)

    def coefficients(block: str, regression: Regression) -> Floats:
        return np.array([answers[block][f"x{j + 1}"] for j in range(len(regression.terms))])

    def logistic(regression: Regression) -> LogisticFit:
        assert isinstance(regression.fit, LogisticFit)
        return replace(regression.fit, coefficients=coefficients(regression.block, regression))

    blocks = [f"emission_{k + 1}" for k in range(len(emission.fit.sigma))]
    sigma, phi, power = ([answers[block][name] for block in blocks] for name in ("sigma", "phi", "power"))
    gls = replace(
        emission.fit,
        coefficients=np.array([coefficients(block, emission) for block in blocks]),
        sigma=np.array(sigma),
        phi=np.array(phi),
        power=np.array(power),
    )
    states = logistic(initial), logistic(transition)
    return predict_with_fits(model, cohort, MEMBER, states, (gls, emission.data))
