"""A cohort from a file, whose features are never dense all at once."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from samgep._errors import InputError
from samgep.data.cohort._cohort import Cohort
from samgep.data.tables import Kind, Reader, Source, fold

_SPREADSHEET_DAYS = (30_000, 55_000)  # 1982 to 2050


def read_cohort(
    source: Source,
    patient: str = "patient",
    time: str = "time",
    label: str | None = "label",
    utilization: str | None = "utilization",
    covariates: Sequence[str] = (),
    features: Sequence[str] | None = None,
) -> Cohort:
    """Read a table with one row per patient and period, in any format that `read_table` knows.

    The arguments are those of `Cohort`. The label and utilization columns may be absent
    when they are left at their default names.
    """
    covariates = [covariates] if isinstance(covariates, str) else list(covariates)
    roles: list[tuple[str, Kind]] = [
        (patient, "id"),
        (time, "time"),
        *((name, "auto") for name in covariates),
    ]
    optional: dict[str, Kind] = {}
    for name, default in ((label, "label"), (utilization, "utilization")):
        if name and name != default:
            roles.append((name, "number"))
        elif default not in (fold(name) for name, _ in roles):
            optional[default] = "number" if name else "text"
    named = [*roles, *((name, "number") for name in features or ())]
    if len(dict(named)) < len(named):
        raise InputError(
            "A column is given for two purposes: check the patient, time, label and other names."
        )
    reader = Reader(source, dict(named), optional, "number" if features is None else None)
    described = [name for name in reader.kinds if name in optional or name in dict(roles)]
    names = [name for name in reader.kinds if name not in described]
    if features is None:
        advice = " If this column is not a feature, remove it or name it as a covariate."
        reader.advice = dict.fromkeys(names, advice)
    chunks, blocks = [], []
    for rows, table in reader.chunks():
        chunks.append((rows, table.select(described)))
        blocks.append(_nonzero(table.select(names), len(rows)))
    counts = sparse.vstack(blocks, format="csr")
    del blocks
    frame = reader.settle(chunks).reset_index(drop=True)
    if len(frame) and frame[time].dtype.kind == "i" and frame[time].between(*_SPREADSHEET_DAYS).all():
        raise InputError(
            f"{reader.title}, column {time!r}, looks like a spreadsheet's day numbers. "
            "Save dates as YYYY-MM-DD, or count time from each patient's start."
        )
    return Cohort.from_sparse(frame, counts, names, patient, time, label, utilization, covariates)


def _nonzero(table: pa.Table, n_rows: int) -> sparse.csr_array:
    """Missing cells are kept, as NaN, for the cohort to name."""
    rows, values = [np.empty(0, np.int32)], [np.empty(0)]
    for column in table.columns:
        dense = column.to_numpy()
        rows.append(np.flatnonzero(dense != 0).astype(np.int32))
        values.append(dense[rows[-1]])
    starts = np.cumsum([len(part) for part in rows], dtype=np.int32)
    parts = (np.concatenate(values), np.concatenate(rows), starts)
    return sparse.csc_array(parts, shape=(n_rows, table.num_columns)).tocsr()
