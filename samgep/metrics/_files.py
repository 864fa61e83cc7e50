"""Labels and predictions from files."""

import pandas as pd
from scipy import sparse

from samgep._errors import InputError
from samgep._files import StrPath
from samgep.data import Cohort, read_table
from samgep.metrics._matching import HELD_OUT, LARGEST


def read_for_scoring(
    labels: StrPath, predictions: dict[str, StrPath], patient: str, time: str, label: str
) -> tuple[Cohort, dict[str, pd.DataFrame]]:
    """A cohort of labels alone, so that its file needs no features, and each table of predictions."""
    if len({patient, time, label}) < 3:
        raise InputError("The patient, time and label columns must be three different columns.")
    truth = read_table(labels, {patient: "id", time: "time", label: "number"}, others=None)
    tables = {
        name: read_table(
            path,
            {("patient", patient): "id", ("time", time): "time", "probability": "number"},
            optional={prefix + column: "number" for prefix in ("", HELD_OUT) for column in LARGEST},
            others=None,
        )
        for name, path in predictions.items()
    }
    # One lettered id makes a whole file's ids text, and 7 must still match "7".
    if any(table["patient"].dtype.kind != truth[patient].dtype.kind for table in tables.values()):
        for table, column in ((truth, patient), *((table, "patient") for table in tables.values())):
            table[column] = table[column].astype("string")
    cohort = Cohort.from_sparse(
        truth, sparse.csr_array((len(truth), 1)), ["none"], patient, time, label, None
    )
    return cohort, tables
