"""The checked, sorted form of a table with one row per patient and period."""

import copy
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Bools, Floats, Ints
from samgep._columns import find_columns, name_order
from samgep._errors import InputError, listed
from samgep.data.cohort._cohort_columns import LARGEST_VALUE, Rows


class Cohort:
    """Longitudinal counts, with labels where a chart was reviewed.

    Args:
        frame: One row per patient and period, in any order. Periods may be skipped.
        patient: The column of ids.
        time: The column of numbers or dates.
        label: The column of 1, 0 or missing. Left at its default, it may be absent.
        utilization: The column of healthcare utilization. Left at its default, it may be absent.
        features: The columns of counts, dense or sparse. By default, all the remaining ones.
        covariates: Columns that are constant within a patient, numbers or categories.

    Attributes:
        patients: The sorted ids. Row arrays are sorted by patient, then time.
        offsets: Patient `i` has rows `offsets[i]` to `offsets[i + 1]`.
        time: Each row's time. Dates become days since the patient's first row.
        labels: 1, 0 or NaN for each row.
        utilization: For each row, or None.
        features: The sorted feature names.
        counts: A CSR matrix of rows by features.
        baseline: The covariates, one row per patient.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        patient: str = "patient",
        time: str = "time",
        label: str | None = "label",
        utilization: str | None = "utilization",
        features: Sequence[Hashable] | None = None,
        covariates: Sequence[str] = (),
    ) -> None:
        rows, taken = self._read_rows(frame, patient, time, label, utilization, covariates)
        if features is None:
            columns = [name for name in frame.columns if name not in taken]
        else:
            columns = find_columns(frame, [features] if isinstance(features, str) else list(features))
        if reused := [name for name in columns if name in taken]:
            raise InputError(f"Column {listed(reused)} has another role and cannot also be a feature.")
        columns.sort(key=name_order)
        self.features = _feature_names(columns)
        self.counts = self._in_row_order(rows.counts(frame, columns).tocsr())

    @classmethod
    def from_sparse(
        cls,
        frame: pd.DataFrame,
        counts: Any,
        features: Sequence[Hashable],
        patient: str = "patient",
        time: str = "time",
        label: str | None = "label",
        utilization: str | None = "utilization",
        covariates: Sequence[str] = (),
    ) -> Self:
        """A cohort whose features are a SciPy matrix, with one row for each row of `frame`."""
        cohort = cls.__new__(cls)
        rows, _ = cohort._read_rows(frame, patient, time, label, utilization, covariates)
        matrix = sparse.csr_array(counts)
        if matrix.shape != (len(frame), len(features)):
            raise InputError(
                f"The counts have shape {matrix.shape}, for {len(frame)} rows and {len(features)} features."
            )
        names = np.array([str(name) for name in features], dtype=object)
        if (bad := ~(np.abs(matrix.data) <= LARGEST_VALUE)).any():
            cell = np.argmax(bad)
            row = int(np.searchsorted(matrix.indptr, cell, side="right")) - 1
            raise InputError(
                f"Feature {names[matrix.indices[cell]]!r} has {matrix.data[cell]} in {rows.describe(row)}: "
                "a feature is a finite number."
            )
        by_name = sorted(range(len(names)), key=lambda column: name_order(names[column]))
        cohort.features = _feature_names(names[by_name])
        position = np.argsort(by_name).astype(np.int32)
        matrix = sparse.csr_array(
            (matrix.data.astype(np.float64), position[matrix.indices], matrix.indptr.astype(np.int32)),
            shape=matrix.shape,
        )
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        cohort.counts = cohort._in_row_order(matrix)
        return cohort

    def _read_rows(
        self,
        frame: pd.DataFrame,
        patient: str,
        time: str,
        label: str | None,
        utilization: str | None,
        covariates: Sequence[str],
    ) -> tuple[Rows, list[Hashable]]:
        """Set everything but the features; return the row namer and the columns that are spoken for."""
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"A cohort is made from a DataFrame, not {type(frame).__name__}.")
        if frame.columns.has_duplicates:
            raise InputError(f"Column {listed(frame.columns[frame.columns.duplicated()])} appears twice.")
        keys = find_columns(frame, [patient, time])
        # A column under its default name is never a feature, even when it is switched off with None.
        labelled = find_columns(frame, [label or "label"], required=label not in (None, "label"))
        used = find_columns(frame, [utilization or "utilization"], utilization not in (None, "utilization"))
        baseline = find_columns(frame, [covariates] if isinstance(covariates, str) else list(covariates))
        taken = [*keys, *labelled, *used, *baseline]
        if twice := {name for name in taken if taken.count(name) > 1}:
            raise InputError(f"Column {listed(twice)} is given two roles.")
        if len(frame) == 0:
            raise InputError("The table has no rows.")

        self._keys = frame[keys].set_axis(["patient", "time"], axis=1).copy()
        rows = Rows(frame[keys[0]], frame[keys[1]])
        ids = rows.patient
        rows.refuse(ids.isna().to_numpy(), ids, "every row needs a patient id")
        if isinstance(ids.dtype, pd.CategoricalDtype):
            ids = ids.astype(ids.dtype.categories.dtype)
        if ids.dtype.kind == "f":
            rows.refuse((ids.abs() > 2**53).to_numpy(), ids, "ids this long lose digits as decimal numbers")
        codes, self.patients = pd.factorize(ids, sort=True)
        times = rows.times(codes)
        self._order = np.lexsort((times, codes))
        self.offsets = np.concatenate([[0], np.cumsum(np.bincount(codes))])
        self.time = times[self._order]
        if (repeated := (self.steps == 0) & ~self.is_first).any():
            earlier, later = self._order[np.argmax(repeated) - np.array([1, 0])]
            raise InputError(
                f"Duplicate patient and time: {rows.describe(later)} repeats row {earlier + 1}. "
                "Add the counts up, or drop one of the rows."
            )
        self.labels = np.full(len(frame), np.nan)
        if label and labelled:
            self.labels = rows.labels(frame[labelled[0]])[self._order]
        self.utilization = rows.utilization(frame[used[0]])[self._order] if utilization and used else None
        first_rows = self._order[self.offsets[:-1]]
        self.baseline = pd.DataFrame(
            {str(name): rows.baseline(frame[name], first_rows, codes) for name in baseline},
            index=range(self.n_patients),
        ).set_axis(self.patients)
        return rows, taken

    def _in_row_order(self, matrix: sparse.csr_array) -> sparse.csr_array:
        return matrix if (np.diff(self._order) > 0).all() else matrix[self._order]

    @property
    def n_patients(self) -> int:
        return len(self.patients)

    @property
    def n_rows(self) -> int:
        return len(self.time)

    @property
    def row_patient(self) -> Ints:
        """Each row's position in `patients`."""
        return np.repeat(np.arange(self.n_patients), np.diff(self.offsets))

    @property
    def is_first(self) -> Bools:
        """Whether each row opens its patient's record."""
        first = np.zeros(self.n_rows, dtype=bool)
        first[self.offsets[:-1]] = True
        return first

    @property
    def steps(self) -> Floats:
        """Each row's time since the patient's previous row; 0 for a first row."""
        return np.where(self.is_first, 0.0, np.diff(self.time, prepend=0.0))

    @property
    def period(self) -> float:
        """The commonest step between a patient's rows; the median one where no step is common."""
        steps = np.sort(self.steps[~self.is_first])
        if len(steps) == 0:
            return 1.0
        # Steps that differ only by rounding, such as twelfths of a year, are one step.
        starts = np.flatnonzero(np.diff(steps, prepend=-np.inf) > 1e-6 * steps)
        sizes = np.diff(starts, append=len(steps))
        common = sizes.max() >= 0.1 * len(steps)
        return float(steps[starts[np.argmax(sizes)] if common else (len(steps) - 1) // 2])

    def table(self, **columns: Any) -> pd.DataFrame:
        """Row arrays as a table in the input's order, with its index, patients and times."""
        position = np.empty_like(self._order)
        position[self._order] = np.arange(self.n_rows)
        ordered = {name: np.asarray(values)[position] for name, values in columns.items()}
        return pd.concat([self._keys, pd.DataFrame(ordered, index=self._keys.index)], axis=1)

    def align(self, table: pd.DataFrame) -> Ints:
        """For each of the cohort's rows, its position in `table` by patient and time, or -1."""
        theirs = pd.MultiIndex.from_frame(table[find_columns(table, ["patient", "time"])])
        if theirs.has_duplicates:
            patient, time = theirs[theirs.duplicated()][0]
            raise InputError(f"The table has patient {patient} at time {time} twice.")
        return theirs.get_indexer(pd.MultiIndex.from_frame(self._keys))[self._order]

    def to_frame(self) -> pd.DataFrame:
        """The table in the input's order, with the default column names and dense features."""
        columns = {"label": self.labels}
        if self.utilization is not None:
            columns["utilization"] = self.utilization
        position = np.argsort(self._order)
        parts = [
            self.baseline.iloc[self.row_patient[position]],
            pd.DataFrame(self.counts[position].toarray(), columns=list(self.features)),
        ]
        return pd.concat(
            [self.table(**columns), *(part.set_axis(self._keys.index) for part in parts)], axis=1
        )

    def select(self, patients: Iterable[Hashable]) -> Self:
        """The cohort of these patients alone."""
        chosen = self._among(patients)
        if not chosen.any():
            raise InputError("No patient was selected.")
        rows = np.flatnonzero(chosen[self.row_patient])
        part = copy.copy(self)
        part.patients, part.baseline = self.patients[chosen], self.baseline[chosen]
        part.offsets = np.concatenate([[0], np.cumsum(np.diff(self.offsets)[chosen])])
        part.time, part.labels, part.counts = self.time[rows], self.labels[rows], self.counts[rows]
        part.utilization = None if self.utilization is None else self.utilization[rows]
        input_rows, part._order = np.unique(self._order[rows], return_inverse=True)
        part._keys = self._keys.iloc[input_rows]
        return part

    def keep_labels(self, patients: Iterable[Hashable]) -> Self:
        """The same cohort, as if only these patients' charts had been reviewed."""
        return self.with_labels(np.where(self._among(patients)[self.row_patient], self.labels, np.nan))

    def with_labels(self, labels: Floats) -> Self:
        """The same cohort with other labels, given in the order of `labels`."""
        values = np.array(labels, dtype=np.float64)
        if values.shape != self.labels.shape or not np.isin(values[~np.isnan(values)], (0, 1)).all():
            raise InputError(f"Labels must be {self.n_rows} values, each 0, 1 or missing.")
        relabelled = copy.copy(self)
        relabelled.labels = values
        return relabelled

    def describe_row(self, row: int) -> str:
        """Name a sorted row as the user knows it, for a message."""
        return Rows(self._keys["patient"], self._keys["time"]).describe(int(self._order[row]))

    def _among(self, patients: Iterable[Hashable]) -> Bools:
        wanted = pd.Index(list(patients))
        if len(unknown := wanted[~wanted.isin(self.patients)]):
            raise InputError(f"The cohort has no patient {listed(unknown)}.")
        return self.patients.isin(wanted)

    def __repr__(self) -> str:
        reviewed = len(np.unique(self.row_patient[~np.isnan(self.labels)]))
        return (
            f"Cohort({self.n_patients:,} patients, {reviewed:,} with labels, "
            f"{self.n_rows:,} rows, {len(self.features):,} features)"
        )


def _feature_names(columns: Iterable[Hashable]) -> tuple[str, ...]:
    names = pd.Index([str(name) for name in columns])
    if names.empty:
        raise InputError("The table has no feature columns.")
    if names.has_duplicates:
        raise InputError(f"Feature {listed(names[names.duplicated()])} appears twice.")
    return tuple(names)
