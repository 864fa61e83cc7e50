"""SAMGEP beside its members, cross-validated: the supplement's figure S1 for any labelled cohort."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from samgep._arrays import Floats, Ints
from samgep._errors import InputError
from samgep._progress import quiet, track
from samgep.data import Cohort
from samgep.model import SAMGEP

FOLDS = 5
MEMBERS = {"SAMGEP": None, "Supervised MGP": "supervised", "Semi-supervised MGP": "semi_supervised"}


def cross_validate_members(model: SAMGEP, cohort: Cohort) -> dict[str, pd.DataFrame]:
    """Predictions for the labelled patients by the blend and by each MGP member, ready for `compare`.

    The model is refitted five times, each time without a fifth of the patients' labels. Only its
    settings are used, so it may be fitted or not.
    """
    labelled = ~np.isnan(cohort.labels)
    patient = cohort.row_patient[labelled]
    fold = patient_folds(patient, cohort.labels[labelled], FOLDS)
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in MEMBERS}
    for number in track(np.unique(fold), "Folds"):
        held = cohort.patients[np.unique(patient[fold == number])]
        with quiet():
            fitted = clone(model).fit(cohort.keep_labels(cohort.patients.difference(held)))
        unseen = cohort.select(held)
        for name, member in MEMBERS.items():
            parts[name].append(fitted.predict(unseen, member=member))
    return {name: pd.concat(tables) for name, tables in parts.items()}


def patient_folds(patient: Ints, labels: Floats, folds: int) -> Ints:
    """A fold for each labelled row. Patients are dealt out in order of their cases, so folds share those."""
    if min(len(np.unique(patient[labels == label])) for label in (0, 1)) < 2:
        raise InputError(
            "Cross-validation needs cases and controls, each from at least two labelled patients."
        )
    codes = np.unique(patient, return_inverse=True)[1]
    return np.argsort(np.argsort(-np.bincount(codes, labels), kind="stable"))[codes] % folds
