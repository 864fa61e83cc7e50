"""A cohort from a file, with its features read straight into a sparse matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Self

import pandas as pd
import pyarrow as pa
from scipy import sparse

from samgep._errors import InputError
from samgep.data.cohort import _from_table
from samgep.data.cohort._cohort import Cohort, within_memory
from samgep.data.cohort._facts import CHART_LABEL, FACT_COLUMNS, START, STOP, STUDY, TableFacts
from samgep.data.cohort._log import log_beside
from samgep.data.tables import Kind, Reader, Source, fold

_SPREADSHEET_DAYS = (30_000, 55_000)  # 1982 to 2050


@within_memory()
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

    A review log that lies beside it, as `cohort.review.csv` beside `cohort.parquet`, is read too.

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
    rows = StoredRows.read(source, patient, time, label, utilization, covariates, features)
    return with_log_beside(rows.cohort(), source)


def with_log_beside(cohort: Cohort, source: Source) -> Cohort:
    if (
        cohort.columns["label"]
        and isinstance(source, str | PathLike)
        and (log := log_beside(source)).is_file()
    ):
        return cohort.with_review_log(log if log.stat().st_size else None)
    return cohort


@dataclass(frozen=True)
class StoredRows:
    """A table as it was read, with its features apart. Those that were not `named` are yet to be judged."""

    frame: pd.DataFrame
    counts: sparse.csr_array
    features: list[str]
    roles: dict[str, Any]
    named: bool = True
    study: TableFacts = field(default_factory=TableFacts)

    @classmethod
    def read(
        cls,
        source: Source,
        patient: str = "patient",
        time: str = "time",
        label: str | None = "label",
        utilization: str | None = "utilization",
        covariates: Sequence[str] = (),
        features: Sequence[str] | None = None,
    ) -> Self:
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
        study = TableFacts()
        if STUDY in reader.kinds:
            study, spoken_for = _study_in(source), {fold(name) for name, _ in named}
            optional |= {name: "auto" for name in study.covariates if fold(name) not in spoken_for}
            reader = Reader(source, dict(named), optional, others)
        _from_table.refuse_lost_facts([*reader.kinds, *reader.unused], study)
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
        given = {"patient": patient, "time": time, "label": label, "utilization": utilization}
        return cls(frame, counts, names, given | {"covariates": covariates}, features is not None, study)

    def cohort(self) -> Cohort:
        cohort = Cohort.from_sparse(self.frame, self.counts, self.features, **self.roles)
        if not self.named:
            _from_table.vet_features(cohort, self.study)
        return cohort


def _study_in(source: Source) -> TableFacts:
    """What the table records, which says how its other columns are to be read."""
    chunks = Reader(source, {STUDY: "text"}, {}).chunks()
    return TableFacts.parse(next(chunks)[1][STUDY].unique().drop_null().to_pylist())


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
