"""The estimator as published."""

from numbers import Real

import pandas as pd

from samgep._errors import InputError
from samgep.data import Cohort
from samgep.embeddings import Embedding
from samgep.model._estimator import SAMGEP
from samgep.model.encoding import Encoding
from samgep.model.members import EStep, Problem, Records
from samgep.model.recipes import Paper

HIGHEST = {"l1": 1e6, "ar_scale": 1, "blend": 1}


class PaperSAMGEP(SAMGEP):
    """SAMGEP as published. Cross-validation over patients chooses the settings that are left at None.

    Args:
        phenotype: As for `SAMGEP`.
        embeddings: As for `SAMGEP`.
        random_state: As for `SAMGEP`.
        log_counts: As for `SAMGEP`.
        e_step: As for `SAMGEP`.
        l1: The penalty on the feature weights, 0 or more.
        ar_scale: The factor on the residuals' autocorrelation, from 0 to 1.
        blend: The share of the semi-supervised member, from 0 to 1.
        surrogate: The feature whose weight is 1. By default, the one that best separates the labels.
    """

    _published = True
    # Its EM runs on every unlabelled row that it is given.
    _unlabelled_rows = 2_000_000

    def __init__(
        self,
        phenotype: str = "relapsing",
        embeddings: Embedding | pd.DataFrame | None = None,
        random_state: int | None = 0,
        log_counts: bool | None = None,
        e_step: EStep = "window",
        l1: float | None = None,
        ar_scale: float | None = None,
        blend: float | None = None,
        surrogate: str | None = None,
    ) -> None:
        super().__init__(phenotype, embeddings, random_state, log_counts, e_step, surrogate)
        self.l1 = l1
        self.ar_scale = ar_scale
        self.blend = blend

    @property
    def _needs_both_classes(self) -> bool:
        return True

    def _check_settings(self) -> None:
        super()._check_settings()
        for name, highest in HIGHEST.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= highest):
                raise InputError(f"{name} is {value!r}; it must be a number from 0 to {highest:g}, or None.")
        if len(self._surrogates) > 1:
            raise InputError("The estimator as published takes one surrogate. The default takes several.")

    def _encoding(self, cohort: Cohort) -> Encoding:
        return Encoding.fit(cohort, self.log_counts)

    def _recipe(self, problem: Problem, records: Records) -> Paper:
        return Paper(problem, {name: getattr(self, name) for name in HIGHEST})
