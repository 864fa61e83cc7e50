"""The supervised Markov Gaussian process with R's estimates in place of ours."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from samgep._arrays import Floats
from samgep.data import Cohort
from samgep.model import SAMGEP
from samgep.model._emission import Emission, Series
from samgep.model._estimator import _table
from samgep.model._mgp import MGP
from samgep.model._regressions import Regression, regressions
from samgep.r._bridge import run, start_r
from samgep.r._refits import of_regression

MEMBER = "supervised"
Answers = Mapping[str, Mapping[str, float]]


def predict(model: SAMGEP, cohort: Cohort, new_cohort: Cohort | None = None) -> pd.DataFrame:
    """Predictions of the supervised MGP, fitted by R's `glm` and `gls` and passed through our E-step.

    They stand beside `model.predict(new_cohort, member="supervised")`. The feature weights and the tuned
    settings are the model's own.

    Args:
        model: A fitted or loaded model.
        cohort: The cohort that it was fitted on.
        new_cohort: The patients to score; by default, `cohort`.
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
    initial, transition, emission = (one for one in found if one.member == MEMBER)
    ours = model.blend_.members[MEMBER]
    assert isinstance(ours, MGP)

    def coefficients(block: str, regression: Regression) -> Floats:
        return np.array([answers[block][f"x{j + 1}"] for j in range(len(regression.terms))])

    states = replace(
        ours.states,
        initial=replace(initial.fit, coefficients=coefficients("initial", initial)),
        transition=replace(transition.fit, coefficients=coefficients("transition", transition)),
    )
    blocks = [f"emission_{k + 1}" for k in range(len(emission.fit.sigma))]
    gls = replace(
        emission.fit,
        coefficients=np.array([coefficients(block, emission) for block in blocks]),
        **{name: np.array([answers[block][name] for block in blocks]) for name in ("sigma", "phi", "power")},
    )
    names = "design", "responses", "gap", "log_scale", "pair_weights"
    theirs = Emission.of(gls, Series(*(emission.arguments[name] for name in names)))
    ar_scale = next((setting.value for setting in model.blend_.settings if setting.name == "ar_scale"), 1.0)
    theirs = replace(theirs, autocorrelation=ar_scale * theirs.autocorrelation)
    blend = replace(model.blend_, members={MEMBER: replace(ours, states=states, emission=theirs)})
    return _table(cohort, blend.posterior(model._records(cohort, given_labels=False), MEMBER))
