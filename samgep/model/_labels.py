"""What the labels must satisfy, and what they imply."""

import numpy as np

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep.data import Cohort


def implied_labels(cohort: Cohort, onset: bool) -> Floats:
    """For an onset phenotype, rows before a 0 are 0 and rows after a 1 are 1."""
    if not onset:
        return cohort.labels
    rows, starts, patient = np.arange(cohort.n_rows), cohort.offsets[:-1], cohort.row_patient
    first_case = np.minimum.reduceat(np.where(cohort.labels == 1, rows, cohort.n_rows), starts)[patient]
    last_control = np.maximum.reduceat(np.where(cohort.labels == 0, rows, -1), starts)[patient]
    if (returned := (cohort.labels == 0) & (rows > first_case)).any():
        raise InputError(
            f"The label returns to 0 in {cohort.describe_row(int(np.argmax(returned)))}. An onset phenotype "
            "stays 1 once it is 1: correct the label, or use the phenotype 'relapsing'."
        )
    return np.where(rows >= first_case, 1.0, np.where(rows <= last_control, 0.0, np.nan))


def require_both_classes(labels: Floats) -> None:
    if np.isnan(labels).all():
        raise InputError("No row has a label. Name the label column, with 1 or 0 where a chart was reviewed.")
    for value, kind in ((1, "cases"), (0, "controls")):
        if not (labels == value).any():
            raise InputError(f"The label column has no {kind}: no row is {value}. Review more charts.")
