"""What labels imply: around an onset, and for a chart as a whole."""

import numpy as np

from samgep._arrays import Bools, Floats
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


def one_answer_each(cohort: Cohort, labels: Floats, asked: Bools) -> Floats:
    """Whether each patient had the phenotype in the `asked` rows: 1, 0, or NaN if the chart does not say."""

    def in_any(rows: Bools) -> Bools:
        return np.logical_or.reduceat(rows, cohort.offsets[:-1])

    yes, clear = in_any(asked & (labels == 1)), labels == 0
    if cohort.chart_labels is not None:
        somewhere = cohort.chart_labels == 1
        yes |= in_any(somewhere) & ~in_any(somewhere & ~asked)
        clear |= cohort.chart_labels == 0
    return np.where(yes, 1.0, np.where(in_any(asked & ~clear), np.nan, 0.0))
