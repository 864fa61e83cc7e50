"""A hash of a cohort's content, by which a result can be reused."""

import hashlib
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from samgep.data.cohort._cohort import Cohort


def fingerprint_of(cohort: "Cohort") -> str:
    digest = hashlib.sha1(repr((cohort.features, cohort.phenotype)).encode(), usedforsecurity=False)
    tables = [pd.DataFrame({"patient": cohort.patients}), cohort.baseline, cohort.review_log]
    if (observation := cohort.observation) is not None:
        digest.update(str(observation.period).encode())
        tables += [observation.patients, observation.pieces, observation.varying, observation.events]
    for table in tables:
        if table is not None and table.size:
            digest.update(
                pd.util.hash_pandas_object(table.sort_index(axis=1), index=False).to_numpy().tobytes()
            )
    counts = cohort.counts if cohort.counts.has_sorted_indices else cohort.counts.sorted_indices()
    arrays = (cohort.offsets, cohort.time, cohort.labels, cohort.chart_labels, cohort.utilization)
    for array in (*arrays, counts.indptr, counts.indices):
        digest.update(b"none" if array is None else np.nan_to_num(array.astype(np.float64), nan=-1).data)
    digest.update(np.ascontiguousarray(counts.data).data)
    return digest.hexdigest()
