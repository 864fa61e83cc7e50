"""A cohort from a file, whose features are never dense all at once."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
from scipy import sparse

from samgep._errors import InputError
from samgep.data.cohort._cohort import Cohort
from samgep.data.cohort._fact_columns import CHART_LABEL, FACT_COLUMNS, START, STOP
from samgep.data.cohort._from_table import refuse_lost_facts, vet_features
from samgep.data.cohort._study import STUDY, Study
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

    Args:
        source: The file. One that samgep wrote records its covariates, and needs no other argument.
        patient: The column of ids.
        time: The column of numbers or dates.
        label: The column of 1, 0 or missing. Left at its default, it may be absent.
        utilization: The column of healthcare utilization. Left at its default, it may be absent.
        covariates: Columns that describe the patient, besides any that the table records.
        features: The columns of counts. By default all the remaining ones, as for `Cohort`.

    Returns:
        The cohort, with its features as a sparse matrix.
    """
    covariates = [covariates] if isinstance(covariates, str) else list(covariates)
    roles: list[tuple[str, Kind]] = [
        (patient, "id"),
        (time, "time"),
        *((name, "auto") for name in covariates),
    ]
    optional: dict[str, Kind] = {}
    for name, default in ((label, "label"), (utilization, "utilization"), (CHART_LABEL, CHART_LABEL)):
        if name and name != default:
            roles.append((name, "number"))
        if (not name or name == default) and default not in (fold(name) for name, _ in roles):
            optional[default] = "number" if name else "text"
    named = [*roles, *((name, "number") for name in features or ())]
    if len(dict(named)) < len(named):
        raise InputError(
            "A column is given for two purposes: check the patient, time, label and other names."
        )
    optional |= {name: "number" if name in (START, STOP) else "text" for name in FACT_COLUMNS}
    others: Kind | None = "number" if features is None else None
    reader = Reader(source, dict(named), optional, others)
    study = Study()
    if STUDY in reader.kinds:
        study, spoken_for = _study_in(source), {fold(name) for name, _ in named}
        optional |= {name: "auto" for name in study.covariates if fold(name) not in spoken_for}
        reader = Reader(source, dict(named), optional, others)
    refuse_lost_facts([*reader.kinds, *reader.unused], study)
    described = [name for name in reader.kinds if name in optional or name in dict(roles)]
    names = [name for name in reader.kinds if name not in described]
    if features is None:
        advice = " If this column is not a feature, remove it or name it as a covariate."
        reader.advice = dict.fromkeys(names, advice)
    frame, counts = _read(reader, described, names)
    if len(frame) and frame[time].dtype.kind == "i" and frame[time].between(*_SPREADSHEET_DAYS).all():
        raise InputError(
            f"{reader.title}, column {time!r}, looks like a spreadsheet's day numbers. "
            "Save dates as YYYY-MM-DD, or count time from each patient's start."
        )
    cohort = Cohort.from_sparse(frame, counts, names, patient, time, label, utilization, covariates)
    if features is None:
        vet_features(cohort, study)
    return cohort


def _study_in(source: Source) -> Study:
    """What the table records, which says how its other columns are to be read."""
    chunks = Reader(source, {STUDY: "text"}, {}).chunks()
    return Study.parse(next(chunks)[1][STUDY].unique().drop_null().to_pylist())


def _read(reader: Reader, described: list[str], features: list[str]) -> tuple[pd.DataFrame, sparse.csr_array]:
    chunks, blocks = [], []
    for rows, table, counts in reader.blocks(features):
        # The facts are long texts that repeat.
        repetitive = {name for name in described if name in FACT_COLUMNS and reader.kinds[name] == "text"}
        kept = {
            name: table[name].dictionary_encode() if name in repetitive else table[name] for name in described
        }
        chunks.append((rows, pa.table(kept)))
        blocks.append(counts)
    counts = sparse.vstack(blocks, format="csr")
    del blocks
    return reader.settle(chunks).reset_index(drop=True), counts
