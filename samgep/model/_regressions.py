"""The data of each regression inside a fitted model. A model keeps none, so its fit is run again."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from samgep._errors import InputError
from samgep.data import Cohort
from samgep.model._emission import emission_terms
from samgep.model._estimator import SAMGEP, _check_size
from samgep.model._labels import require_both_classes
from samgep.model._mgp import MGP
from samgep.model._threads import one_thread
from samgep.stats import GLSFit, LogisticFit, recording


@dataclass(frozen=True)
class Regression:
    """A fit that the model holds, with the arguments of the `fit_logistic` or `fit_gls` call behind it."""

    member: str
    block: str
    terms: list[str]
    fit: Any
    arguments: dict[str, Any]


def regressions(model: SAMGEP, cohort: Cohort) -> list[Regression]:
    """Those of the Gaussian members. One that several members share is listed under the first."""
    check_is_fitted(model)
    _check_size(cohort)
    require_both_classes(cohort.labels)
    covariates = model.encoding_.covariate_terms
    found = []
    with recording() as calls, one_thread():
        refit = model._prepare(cohort, model.encoding_, model.vectors_)
        again = refit.method.fit(refit.records, np.random.default_rng(model.random_state))
        for name, member in model.blend_.members.items():
            if not isinstance(member, MGP):
                continue
            twin, form = again.members[name], member.states.form
            assert isinstance(twin, MGP)
            blocks: list[tuple[str, list[str], LogisticFit | GLSFit, LogisticFit | GLSFit]] = [
                ("initial", form.initial_terms(covariates), member.states.initial, twin.states.initial),
                (
                    "transition",
                    form.transition_terms(covariates),
                    member.states.transition,
                    twin.states.transition,
                ),
                ("emission", emission_terms(covariates), member.emission.gls, twin.emission.gls),
            ]
            for block, terms, held, repeated in blocks:
                _require_same(held, repeated)
                marker = repeated.covariance if isinstance(repeated, GLSFit) else repeated.standard_errors
                if arguments := calls.pop(id(marker), None):
                    found.append(Regression(name, block, terms, held, arguments))
    return found


def _require_same(held: LogisticFit | GLSFit, repeated: LogisticFit | GLSFit) -> None:
    ours, theirs = held.coefficients, repeated.coefficients
    if ours.shape != theirs.shape or np.abs(ours - theirs).max() > 1e-6 * np.abs(ours).max():
        raise InputError(
            "Fitting this cohort does not give this model. Give the rows and labels that the model was "
            "fitted on; if another release of samgep fitted it, fit it again."
        )
