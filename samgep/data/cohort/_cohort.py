"""The checked, sorted form of a table with one row per patient and period."""

import copy
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Bools, Floats, Ints
from samgep._columns import Header, find_columns, name_order
from samgep._errors import InputError, listed
from samgep._files import StrPath
from samgep.data.cohort import _from_table, _write
from samgep.data.cohort._cohort_columns import Rows, feature_names
from samgep.data.cohort._dates import follow_up_of
from samgep.data.cohort._fingerprint import fingerprint_of
from samgep.data.cohort._observation import Observation
from samgep.data.cohort._periods import DATES, Moments
from samgep.data.cohort._timeline import Timeline, timeline_of
from samgep.data.tables import read_table


class Cohort:
    """A study: longitudinal counts, labels where a chart was reviewed, and the facts that go with them.

    A table that samgep wrote has those facts in its `samgep_` columns, and needs no other argument.

    Args:
        frame: One row per patient and period, in any order. Periods may be skipped.
        patient: The column of ids.
        time: The column of numbers or dates.
        label: The column of 1, 0 or missing. Left at its default, it may be absent.
        utilization: The column of healthcare utilization. Left at its default, it may be absent.
        features: The columns of counts, dense or sparse. By default all the remaining ones, of which any
            that looks like an id, a date or a copy of the label is refused.
        covariates: Columns that describe the patient, as numbers or categories, besides any that the
            table records. In a plain table they are constant within a patient.

    Attributes:
        patients: The sorted ids. Row arrays are sorted by patient, then time.
        offsets: Patient `i` has rows `offsets[i]` to `offsets[i + 1]`.
        time: Each row's time. Dates become days since the patient's first row.
        labels: 1, 0 or NaN for each row.
        chart_labels: For charts with one answer, such as "ever", that answer on each row that it covers,
            and NaN elsewhere; 1 says that at least one of those rows has the phenotype. Or None.
        utilization: For each row, or None.
        features: The sorted feature names.
        names: What each feature is called in words, where that is known.
        counts: A CSR matrix of rows by features.
        baseline: The covariates when follow-up starts, one row per patient.
        phenotype: "relapsing" or "onset" if the labels came from a review sheet, else None.
        review_log: How the charts were drawn, or None.
        agreement: If some charts had two reviewers: their number (`charts`), the number on which all
            dates `agreed`, and Cohen's `kappa` for having any event. Else None.
        columns: What the table called its `patient`, `time`, `label` and `utilization`.

    Example:
        >>> import pandas as pd, samgep
        >>> frame = pd.DataFrame({"patient": [1, 1, 2], "time": [0, 1, 0], "G35": [0, 2, 1]})
        >>> samgep.Cohort(frame.assign(label=[0, 1, None]))
        Cohort(2 patients, 1 with labels, 3 rows, 1 features)
    """

    patients: pd.Index
    offsets: Ints
    time: Floats
    labels: Floats
    chart_labels: Floats | None
    utilization: Floats | None
    names: dict[str, str]
    baseline: pd.DataFrame
    phenotype: str | None
    review_log: pd.DataFrame | None
    agreement: dict[str, float] | None
    observation: Observation | None
    features_vouched = False  # True if samgep counted them itself, so that none can be an id or a date
    _order: Ints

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
        features = [features] if isinstance(features, str) else features
        rows, layout = self._read_rows(frame, patient, time, label, utilization, covariates, features)
        taken = set(layout.taken)
        if features is None:
            columns = [name for name in frame.columns if name not in taken]
        else:
            columns = find_columns(frame, list(features))
        if reused := [name for name in columns if name in taken]:
            raise InputError(f"Column {listed(reused)} has another role and cannot also be a feature.")
        columns.sort(key=name_order)
        self._set_counts(rows.counts(frame, columns).tocsr(), columns)
        if features is None:
            _from_table.vet_features(self, layout.study)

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
        """A cohort whose features are a SciPy matrix.

        Args:
            frame: The other columns, which the remaining arguments name as for `Cohort`.
            counts: One row for each row of `frame`.
            features: The name of each column of `counts`.
        """
        cohort = cls.__new__(cls)
        rows, _ = cohort._read_rows(frame, patient, time, label, utilization, covariates, features)
        cohort._set_counts(*rows.by_name(sparse.csr_array(counts), features))
        return cohort

    def _read_rows(
        self,
        frame: pd.DataFrame,
        patient: str,
        time: str,
        label: str | None,
        utilization: str | None,
        covariates: Sequence[str],
        features: Sequence[Hashable] | None,
    ) -> tuple[Rows, _from_table.Layout]:
        layout = _from_table.find_layout(frame, patient, time, label, utilization, covariates, features)
        self.columns = {"patient": patient, "time": time, "label": label, "utilization": utilization}
        self._keys = frame[layout.keys].set_axis(["patient", "time"], axis=1).copy()
        return _from_table.fill(self, frame, layout, bool(label), bool(utilization)), layout

    def _set_counts(self, matrix: sparse.csr_array, columns: Sequence[Hashable]) -> None:
        self.features = feature_names(columns)
        self.counts = matrix if (np.diff(self._order) > 0).all() else matrix[self._order]
        codes, words = Header(self.names), list(self.names.values())
        self.names = {
            code: words[found[0]] for code in self.features if words and (found := codes.find(code))
        }

    @cached_property
    def timeline(self) -> Timeline | None:
        """Exact follow-up and reviewed events, for a cohort that was built from events. Else None."""
        if self.observation is None:
            return None
        onset = self.phenotype == "onset"
        return timeline_of(self.observation, self.row_patient, self.time, self.labels, self.baseline, onset)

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

    def follow_up(self) -> pd.DataFrame:
        """Each `patient`'s `start` and `end`, as dates or in the table's numbers, and their `exit`."""
        return follow_up_of(self)

    def dates(self) -> Moments | None:
        """Each sorted row's date, if the table's times are dates."""
        dates = Rows(self._keys["patient"], self._keys["time"]).dates()
        return None if dates is None else dates.dt.tz_localize(None).to_numpy(DATES)[self._order]

    def to_frame(self) -> pd.DataFrame:
        """The table in the input's order, with the default column names and dense features.

        The facts that do not fit those columns come last, in columns that start with `samgep_`.
        `Cohort(frame)` reads them back, also after rows were filtered or sorted, or labels edited.
        """
        return _write.as_frame(self, self._keys, np.argsort(self._order))

    def write(self, path: StrPath) -> None:
        """Write the table that `read_cohort` and the commands read, as Parquet, TSV or CSV by its ending."""
        _write.write_cohort(self, self._keys.iloc[self._order], path)

    def select(self, patients: Iterable[Hashable]) -> Self:
        """The cohort of these patients alone."""
        chosen = self._among(patients)
        if not chosen.any():
            raise InputError("No patient was selected.")
        rows = np.flatnonzero(chosen[self.row_patient])
        input_rows, order = np.unique(self._order[rows], return_inverse=True)
        log = self.review_log
        if log is not None:
            log = log[log["patient"].isin(self.patients[chosen])].reset_index(drop=True)
        by_row = {
            name: getattr(self, name) for name in ("time", "labels", "chart_labels", "utilization", "counts")
        }
        return self.replaced(
            **{name: None if values is None else values[rows] for name, values in by_row.items()},
            patients=self.patients[chosen],
            baseline=self.baseline[chosen],
            offsets=np.concatenate([[0], np.cumsum(np.diff(self.offsets)[chosen])]),
            observation=None
            if self.observation is None
            else self.observation.select(chosen, self.row_patient),
            review_log=None if log is None or log.empty else log,
            _order=order,
            _keys=self._keys.iloc[input_rows],
        )

    def keep_labels(self, patients: Iterable[Hashable]) -> Self:
        """The same cohort, as if only these patients' charts had been reviewed."""
        kept = self._among(patients)[self.row_patient]
        answers = None if self.chart_labels is None else np.where(kept, self.chart_labels, np.nan)
        return self.with_labels(np.where(kept, self.labels, np.nan)).replaced(chart_labels=answers)

    def with_labels(self, labels: Floats) -> Self:
        """The same cohort with other labels, given in the order of `labels`.

        A reviewed event keeps its date only while its row's label is 1.
        """
        values = np.array(labels, dtype=np.float64)
        if values.shape != self.labels.shape or not np.isin(values[~np.isnan(values)], (0, 1)).all():
            raise InputError(f"Labels must be {self.n_rows} values, each 0, 1 or missing.")
        observation = (
            None if self.observation is None else self.observation.agreeing_with(values, self.row_patient)
        )
        return self.replaced(labels=values, observation=observation)

    def with_review_log(self, log: pd.DataFrame | StrPath | None) -> Self:
        """The same cohort, with the log of how its charts were drawn: a row for each drawn `patient`."""
        if log is None:
            return self.replaced(review_log=None)
        table = read_table(log, {"patient": "id"})
        positions = self.positions(table["patient"])
        for bad, fault in (
            (positions < 0, "but not in the cohort"),
            (table["patient"].duplicated(), "twice"),
        ):
            if bad.any():
                raise InputError(f"Patient {listed(table['patient'][bad])} is in the review log {fault}.")
        return self.replaced(review_log=table.assign(patient=self.patients[positions]))

    def positions(self, ids: Iterable[Hashable]) -> Ints:
        """Where each id is in `patients`, or -1. An id matches whether it is a number or text."""
        ours, theirs = (
            read_table(pd.DataFrame({"patient": values}), {"patient": "id"})["patient"].astype(str)
            for values in (self.patients, list(ids))
        )
        return pd.Index(ours).get_indexer(pd.Index(theirs))

    def replaced(self, **attributes: Any) -> Self:
        """A shallow copy with other attributes, unchecked. For samgep's own use."""
        other = copy.copy(self)
        vars(other).pop("timeline", None)
        vars(other).update(attributes)
        return other

    def fingerprint(self) -> str:
        """A hash of the content, whatever the order of the input's rows and columns."""
        return fingerprint_of(self)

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
