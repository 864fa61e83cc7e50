"""Turn a table's columns into checked arrays. Every message names the column and the row."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Bools, Floats, Ints
from samgep._columns import name_order
from samgep._errors import InputError, listed
from samgep.data.cohort._periods import DATES, DAYS_PER_MONTH
from samgep.data.cohort._placeholders import placeholders

LARGEST_VALUE = 1e15


class Rows:
    """The patient and time of each input row, for messages."""

    def __init__(self, patient: pd.Series, time: pd.Series) -> None:
        self.patient, self.time = patient, time

    def describe(self, row: int) -> str:
        return f"row {row + 1} (patient {self.patient.iloc[row]}, time {self.time.iloc[row]})"

    def refuse(self, bad: Bools, column: pd.Series, rule: str) -> None:
        if bad.any():
            row = int(np.argmax(bad))
            value = column.iloc[row]
            shown = "no value" if pd.isna(value) else repr(value) if isinstance(value, str) else value
            raise InputError(f"Column {column.name!r} has {shown} in {self.describe(row)}: {rule}.")

    def numbers(self, column: pd.Series, rule: str) -> Floats:
        """The column as floats, with NaN where it is missing."""
        if column.dtype.kind in "biuf":
            return column.to_numpy(np.float64)
        parsed = pd.to_numeric(column.astype(object), errors="coerce")
        self.refuse((parsed.isna() & column.notna()).to_numpy(), column, rule)
        return parsed.to_numpy(np.float64, na_value=np.nan)

    def finite(self, column: pd.Series, rule: str) -> Floats:
        values = self.numbers(column, rule)
        self.refuse(~(np.abs(values) <= LARGEST_VALUE), column, rule)
        return values

    def labels(self, column: pd.Series) -> Floats:
        rule = "a label is 0, 1 or missing"
        values = self.numbers(column, rule)
        self.refuse(~(np.isnan(values) | (values == 0) | (values == 1)), column, rule)
        return values

    def utilization(self, column: pd.Series) -> Floats:
        rule = "utilization is a finite number, 0 or more"
        values = self.finite(column, rule)
        self.refuse(values < 0, column, rule)
        return values

    def dates(self) -> pd.Series | None:
        """The times as timestamps, or None if they are not dates."""
        if isinstance(self.time.dtype, pd.PeriodDtype):
            return self.time.dt.to_timestamp()
        dated = self.time.dtype.kind == "M" or pd.api.types.infer_dtype(self.time) in ("date", "datetime")
        return pd.to_datetime(self.time) if dated else None

    def times(self, patient_codes: Ints) -> Floats:
        """Numbers as they are; durations in days; dates in days since the patient's first row."""
        column, rule = self.time, "a time is a finite number or a date"
        self.refuse(column.isna().to_numpy(), column, rule)
        if column.dtype.kind == "m":
            return (column / pd.Timedelta(days=1)).to_numpy(np.float64)
        if (dates := self.dates()) is None:
            return self.finite(column, rule)
        unreal = placeholders(dates.dt.tz_localize(None).to_numpy(DATES))
        self.refuse(unreal, column, "that is a placeholder, not a real date. Correct the row or remove it")
        # Clock time keeps days equal across a change to summer time; finer rows need elapsed time.
        if (dates.dt.hour == dates.dt.hour.iloc[0]).all():
            dates = dates.dt.tz_localize(None)
        day = dates.dt.day.where(~dates.dt.is_month_end, 31)
        monthly = dates.dt.day == np.minimum(
            day.groupby(patient_codes).transform("min"), dates.dt.days_in_month
        )
        months = dates.dt.year * 12 + dates.dt.month
        # Calendar months differ in length but are equal periods.
        if monthly.all() and not pd.MultiIndex.from_arrays([patient_codes, months]).has_duplicates:
            return (months - months.groupby(patient_codes).transform("min")).to_numpy() * DAYS_PER_MONTH
        elapsed = dates - dates.groupby(patient_codes).transform("min")
        return (elapsed / pd.Timedelta(days=1)).to_numpy(np.float64)

    def counts(self, frame: pd.DataFrame, features: Sequence[Hashable]) -> sparse.csc_array:
        """One column at a time, so that a sparse or narrow-typed frame is never copied as dense floats."""
        if not features:
            return sparse.csc_array((len(frame), 0))
        rows, values = zip(*(self._nonzero(frame[name]) for name in features), strict=True)
        starts = np.cumsum([0, *map(len, rows)])
        return sparse.csc_array(
            (np.concatenate(values), np.concatenate(rows), starts.astype(np.int32)),
            shape=(len(frame), len(features)),
        )

    def by_name(
        self, matrix: sparse.csr_array, features: Sequence[Hashable]
    ) -> tuple[sparse.csr_array, list[str]]:
        """A checked copy of a matrix of counts with its columns in order of name, and those names."""
        if matrix.shape != (len(self.time), len(features)):
            raise InputError(
                f"The counts have shape {matrix.shape}, for {len(self.time)} rows "
                f"and {len(features)} features."
            )
        names = [str(name) for name in features]
        if not -LARGEST_VALUE <= matrix.data.min(initial=0) <= matrix.data.max(initial=0) <= LARGEST_VALUE:
            cell = np.argmax(~(np.abs(matrix.data) <= LARGEST_VALUE))
            row = int(np.searchsorted(matrix.indptr, cell, side="right")) - 1
            raise InputError(
                f"Feature {names[matrix.indices[cell]]!r} has {matrix.data[cell]} in {self.describe(row)}: "
                "a feature is a finite number."
            )
        order = sorted(range(len(names)), key=lambda column: name_order(names[column]))
        position = np.argsort(order).astype(np.int32)
        parts = (matrix.data.astype(np.float64), position[matrix.indices], matrix.indptr.astype(np.int32))
        matrix = sparse.csr_array(parts, shape=matrix.shape)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix, [names[column] for column in order]

    def _nonzero(self, column: pd.Series) -> tuple[Ints, Floats]:
        if isinstance(column.dtype, pd.SparseDtype):
            stored, fill = column.array.sp_values, column.dtype.fill_value
            # pandas 3 marks the zeros of a SciPy matrix as NaN; truly missing data would store its zeros.
            if (fill == 0 or (pd.isna(fill) and stored.all())) and (np.abs(stored) <= LARGEST_VALUE).all():
                return column.array.sp_index.indices, stored.astype(np.float64)
            column = column.sparse.to_dense()
        rule = "a feature is a finite number (0 where nothing was recorded)"
        values = self.numbers(column, rule)
        rows = np.flatnonzero(values != 0)
        stored = values[rows]
        if not np.abs(stored).max(initial=0) <= LARGEST_VALUE:
            self.finite(column, rule)
        return rows.astype(np.int32), stored

    def varies(self, column: pd.Series, first_rows: Ints) -> Bools:
        """Check a covariate, and mark the rows that differ from `first_rows`, their patient's first."""
        self.refuse(column.isna().to_numpy(), column, "a covariate needs a value in every row")
        if column.dtype.kind == "f":
            self.finite(column, "a covariate is finite")
        codes = pd.factorize(column)[0]
        return codes != codes[first_rows]


def feature_names(columns: Sequence[Hashable]) -> tuple[str, ...]:
    names = pd.Index([str(name) for name in columns])
    if names.has_duplicates:
        raise InputError(f"Feature {listed(names[names.duplicated()])} appears twice.")
    return tuple(names)
