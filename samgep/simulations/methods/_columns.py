"""A cohort as the columns of an ordinary classifier."""

import numpy as np
from scipy import sparse

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep.data import Cohort
from samgep.sampling import has_labels


def reviewed_part(cohort: Cohort) -> Cohort:
    return cohort.select(cohort.patients[has_labels(cohort)])


def log_features(cohort: Cohort, train: Cohort, precision: type = np.float64) -> sparse.csr_array:
    """log(1 + x) of each feature, but for those that are ever negative in `train`."""
    if cohort.features != train.features:
        raise InputError("The training and test cohorts have different features.")
    signed = np.zeros(len(train.features), dtype=bool)
    signed[train.counts.indices[train.counts.data < 0]] = True
    logs = cohort.counts.astype(precision)
    logs.data = np.where(signed[logs.indices], logs.data, np.log1p(np.maximum(logs.data, 0)))
    return logs


def covariate_columns(cohort: Cohort, train: Cohort) -> list[Floats]:
    """Each covariate by row: a number as it is, and a category as indicators of the levels of `train`."""
    from samgep.formula import Categories

    columns = []
    for name, known in train.baseline.items():
        own = cohort.baseline[name]
        values = own.to_numpy(float) if known.dtype.kind in "biuf" else Categories.fit(known).indicators(own)
        columns.append(values[cohort.row_patient])
    return columns
