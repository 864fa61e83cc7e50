"""The cohort: records, follow-up, labels and review design, from a table in memory."""

import copy
import hashlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Bools, Floats, Ints
from samgep._columns import find_columns, name_order
from samgep._errors import InputError, listed
from samgep._files import StrPath
from samgep.data.cohort import _from_table, _write
from samgep.data.cohort._design import Design
from samgep.data.cohort._log import LogSource, is_presumed, joined_logs, read_log
from samgep.data.cohort._parts import CohortParts, Observation
from samgep.data.cohort._periods import Moments
from samgep.data.cohort._records import Rows
from samgep.data.cohort._timeline import Timeline, timeline_of

Value = TypeVar("Value")


class _Shown(Generic[Value]):
    """An attribute of one of the cohort's parts, shown as the cohort's own."""

    def __init__(self, part: str, name: str, doc: str | None = None) -> None:
        self._part, self._name, self.__doc__ = part, name, doc

    def __get__(self, cohort: "Cohort | None", owner: type) -> Value:
        return self if cohort is None else getattr(getattr(cohort, self._part), self._name)  # type: ignore[return-value]

    def __set__(self, cohort: "Cohort", value: Value) -> None:
        setattr(cohort, self._part, replace(getattr(cohort, self._part), **{self._name: value}))
        cohort._forget_derived()


class Cohort(CohortParts):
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
        units: For each feature that is a measurement, its unit.
        counts: A CSR matrix of rows by features.
        baseline: The covariates when follow-up starts, one row per patient. Values may be missing.
        competing_exit: The exits that compete with the phenotype, in words: "death" by default.
        phenotype: "relapsing" or "onset" if the labels came from a review sheet, else None.
        outcome: What the labels are of, if `apply_review` was told.
        review_log: The log of how the charts were drawn, or None. `design` gives its weights.
        agreement: If some charts had two reviewers: their number (`charts`), the number on which all
            dates `agreed`, and Cohen's `kappa` for having any event. Else None.
        columns: What the table called its `patient`, `time`, `label` and `utilization`.

    Example:
        >>> import pandas as pd, samgep
        >>> frame = pd.DataFrame({"patient": [1, 1, 2], "time": [0, 1, 0], "G35": [0, 2, 1]})
        >>> samgep.Cohort(frame.assign(label=[0, 1, None]))
        Cohort(2 patients, 1 with labels, 3 rows, 1 features)
    """

    patients = _Shown[pd.Index]("records", "patients")
    offsets = _Shown[Ints]("records", "offsets")
    time = _Shown[Floats]("records", "time")
    utilization = _Shown[Floats | None]("records", "utilization")
    features = _Shown[tuple[str, ...]]("records", "features")
    features_vouched = _Shown[bool]("records", "vouched")
    names = _Shown[dict[str, str]]("records", "names")
    units = _Shown[dict[str, str]]("records", "units")
    counts = _Shown[sparse.csr_array]("records", "counts")
    n_patients = _Shown[int]("records", "n_patients")
    n_rows = _Shown[int]("records", "n_rows")
    row_patient = _Shown[Ints]("records", "row_patient", "Each row's position in `patients`.")
    is_first = _Shown[Bools]("records", "is_first", "Whether each row opens its patient's record.")
    steps = _Shown[Floats]("records", "steps", "Each row's time since the previous row; 0 for a first row.")
    period = _Shown[float]("records", "period", "The commonest step, or the median where none is common.")
    baseline = _Shown[pd.DataFrame]("followed", "baseline")
    observation = _Shown[Observation | None]("followed", "observation")
    competing_exit = _Shown[str]("followed", "competing_exit")
    labels = _Shown[Floats]("review", "by_row")
    chart_labels = _Shown[Floats | None]("review", "by_chart")
    answers = _Shown[Floats]("review", "answers", "Each row's label, or the one label of its chart.")
    phenotype = _Shown[str | None]("review", "phenotype")
    outcome = _Shown[str | None]("review", "outcome")
    agreement = _Shown[dict[str, float] | None]("review", "agreement")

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
        self.records = self.records.with_counts(rows.counts(frame, columns).tocsr(), columns)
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
        cohort.records = cohort.records.with_counts(*rows.by_name(sparse.csr_array(counts), features))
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
    ) -> tuple[Rows, _from_table.ColumnRoles]:
        layout = _from_table.find_roles(frame, patient, time, label, utilization, covariates, features)
        self.columns = {"patient": patient, "time": time, "label": label, "utilization": utilization}
        vars(self).update(vars(_from_table.read_parts(frame, layout, bool(label), bool(utilization))))
        return Rows(frame[layout.keys[0]], frame[layout.keys[1]]), layout

    @cached_property
    def design(self) -> Design:
        """How the reviewed charts were drawn. With no log, they are a simple random sample or a census."""
        return Design(
            CohortParts(self.records, self.followed, self.review, self.review_log, sample=self.sample)
        )

    @cached_property
    def timeline(self) -> Timeline | None:
        """Exact follow-up and reviewed events, for a cohort that was built from events. Else None."""
        if self.observation is None:
            return None
        return timeline_of(self.observation, self.review, self.row_patient, self.time, self.baseline)

    @property
    def adjudicated(self) -> Self | None:
        """The same patients with the adjudicator's labels and dates, or None if no chart was adjudicated."""
        if self.adjudication is None or np.isnan(self.adjudication.labels.answers).all():
            return None
        labels = replace(self.adjudication.labels, phenotype=self.phenotype, outcome=self.outcome)
        return self.replaced(review=labels, review_log=None, adjudication=None)

    @property
    def adjudication_weights(self) -> Floats:
        """Each adjudicated chart's inverse probability among the reviewed charts; 0 for other patients."""
        if self.adjudication is None:
            return np.zeros(self.n_patients)
        done = self.records.any_row(~np.isnan(self.adjudication.labels.answers))
        return self.adjudication.weights(self.design.weights > 0, done)

    @property
    def awaiting_adjudication(self) -> Bools:
        """The charts that estimates use, and that have not yet had a chance of being adjudicated."""
        sampled = self.design.weights > 0
        return sampled if self.adjudication is None else sampled & np.isnan(self.adjudication.probability)

    @property
    def reviewed(self) -> Bools:
        """Whether each patient has a label, for any row or for the chart as a whole."""
        return self.records.any_row(~np.isnan(self.answers))

    @property
    def has_event(self) -> Bools:
        """Whether each patient's labels show the phenotype."""
        return self.records.any_row(self.review.found)

    def attrition(self) -> pd.DataFrame:
        """Each `step` of the cohort's selection, with the numbers of patients `excluded` and `remaining`."""
        return self.followed.attrition_table()

    def table(self, **columns: Any) -> pd.DataFrame:
        """Row arrays as a table in the input's order, with its index, patients and times."""
        return self.records.table(**columns)

    def align(self, table: pd.DataFrame) -> Ints:
        """For each of the cohort's rows, its position in `table` by patient and time, or -1."""
        return self.records.align(table)

    def follow_up(self) -> pd.DataFrame:
        """Each `patient`'s `start` and `end`, as dates or in the table's numbers, and their `exit`."""
        return self.followed.table(self.records)

    def dates(self) -> Moments | None:
        """Each sorted row's date, if the table's times are dates."""
        return self.records.dates()

    def positions(self, ids: Iterable[Hashable]) -> Ints:
        """Where each id is in `patients`, or -1. An id matches whether it is a number or text."""
        return self.records.positions(ids)

    def describe_row(self, row: int) -> str:
        """Name a sorted row as the user knows it, for a message."""
        return self.records.describe_row(row)

    def to_frame(self) -> pd.DataFrame:
        """The table in the input's order, with the default column names and dense features.

        The facts that do not fit those columns come last, in columns that start with `samgep_`.
        `Cohort(frame)` reads them back, also after rows were filtered or sorted, or labels edited.
        """
        with within_memory():
            return _write.as_frame(self)

    def write(self, path: StrPath, part: bool = False) -> None:
        """Write the table that `read_cohort` and the commands read, as Parquet, TSV or CSV by its ending.

        A `part` is one of several files in a folder. It keeps its empty columns, so that all have the same.
        """
        with within_memory():
            _write.write_cohort(self, path, part)

    def select(self, patients: Iterable[Hashable]) -> Self:
        """The cohort of these patients alone. Their charts keep their weights."""
        chosen, row_patient = self._among(patients), self.row_patient
        if not chosen.any():
            raise InputError("No patient was selected.")
        # The design's log records the frame, which the patients who remain no longer show.
        log = None if self.review_log is None else self.design.log
        return self.replaced(
            records=self.records.select(chosen),
            followed=self.followed.select(chosen, row_patient),
            review=self.review.select(chosen, row_patient),
            review_log=None
            if log is None or not chosen[log.index].any()
            else log[chosen[log.index]].reset_index(drop=True),
            adjudication=self.adjudication and self.adjudication.select(chosen, row_patient),
        )

    def keep_labels(self, patients: Iterable[Hashable]) -> Self:
        """The same cohort, as if only these patients' charts had been reviewed."""
        kept, adjudication = (self._among(patients), self.row_patient, self.observation), self.adjudication
        return self.replaced(
            review=self.review.only(*kept),
            adjudication=adjudication and replace(adjudication, labels=adjudication.labels.only(*kept)),
        )

    def with_labels(self, labels: Floats) -> Self:
        """The same cohort with other labels, given in the order of `labels`.

        A reviewed event keeps its date only while its row's label is 1.
        """
        values = np.array(labels, dtype=np.float64)
        if values.shape != self.labels.shape or not np.isin(values[~np.isnan(values)], (0, 1)).all():
            raise InputError(f"Labels must be {self.n_rows} values, each 0, 1 or missing.")
        return self.replaced(
            review=replace(self.review, by_row=values).reconciled(self.row_patient, self.observation)
        )

    def with_review_log(self, log: LogSource | None, replace: bool = False) -> Self:
        """The same cohort, with a log of how its charts were drawn.

        Args:
            log: From `next_charts`, or a table or file of each drawn `patient` and their `probability`. It
                may repeat or extend the cohort's own log, and is refused if it contradicts that one.
            replace: Discard the cohort's own log first.
        """
        if log is None:
            return self.replaced(review_log=None) if replace else self
        own = None if replace or is_presumed(self.review_log) else self.review_log
        given = read_log(log, self.records, str(self.columns["patient"]))
        return self.replaced(
            review_log=given if own is None else joined_logs(own, given, log, self.n_patients)
        )

    def replaced(self, **attributes: Any) -> Self:
        """A shallow copy with other parts or attributes, unchecked. For samgep's own use."""
        other = copy.copy(self)
        other._forget_derived()
        if "attrition" in attributes:
            other.followed = replace(other.followed, attrition=tuple(attributes.pop("attrition")))
        for name, value in attributes.items():
            setattr(other, name, value)
        return other

    @property
    def in_full(self) -> "Cohort":
        """The patients whose counts and labels are held: all, unless a command has outlined a large table."""
        return self

    def holding(self, patients: Iterable[Hashable]) -> Self:
        """The same cohort, with these patients among those `in_full`."""
        return self

    def labelled_as(self, in_full: "Cohort") -> Self:
        """The same cohort, with the labels of a relabelled `in_full`."""
        return self.replaced(review=in_full.review, adjudication=in_full.adjudication)

    def fingerprint(self) -> str:
        """A hash of the content, whatever the order of the input's rows and columns."""
        digest = hashlib.sha1(repr((self.features, self.phenotype)).encode(), usedforsecurity=False)
        tables = [pd.DataFrame({"patient": self.patients}), self.baseline]
        if self.review_log is not None:
            digest.update(self.design.weights.round(6).data)
        if (observation := self.observation) is not None:
            digest.update(str(observation.period).encode())
            bounds = pd.DataFrame(
                self.review.bounds_read(self.n_patients), columns=["read_start", "read_stop"]
            )
            facts = observation.patients.assign(**bounds)
            tables += [facts, observation.pieces, observation.varying, self.review.events]
        for table in tables:
            if table.size:
                hashes = pd.util.hash_pandas_object(table.sort_index(axis=1), index=False)
                digest.update(hashes.to_numpy().tobytes())
        counts = self.counts if self.counts.has_sorted_indices else self.counts.sorted_indices()
        arrays = (self.offsets, self.time, self.labels, self.chart_labels, self.utilization)
        for array in (*arrays, counts.indptr, counts.indices):
            digest.update(b"none" if array is None else np.nan_to_num(array.astype(np.float64), nan=-1).data)
        digest.update(np.ascontiguousarray(counts.data).data)
        return digest.hexdigest()

    def _forget_derived(self) -> None:
        for name in ("timeline", "design"):
            vars(self).pop(name, None)

    def _among(self, patients: Iterable[Hashable]) -> Bools:
        wanted = pd.Index(list(patients))
        if len(unknown := wanted[~wanted.isin(self.patients)]):
            raise InputError(f"The cohort has no patient {listed(unknown)}.")
        return self.patients.isin(wanted)

    def __repr__(self) -> str:
        reviewed = len(np.unique(self.row_patient[~np.isnan(self.labels)]))
        return (
            f"Cohort({self.n_patients:,} patients, {reviewed:,} with labels, "
            f"{self.record_lengths.sum():,} rows, {len(self.in_full.features):,} features)"
        )


@contextmanager
def within_memory() -> Iterator[None]:
    """Turn a lack of memory for a cohort into advice. It also serves as a decorator."""
    try:
        yield
    except MemoryError:
        raise InputError(
            "The cohort does not fit in this computer's memory. Use a longer period, fewer features or "
            "fewer patients."
        ) from None


def review_design(cohort: Cohort, review_log: LogSource | None = None) -> Design:
    """A cohort's `design`, with a further review log if one is given.

    Args:
        cohort: All patients, with labels where a chart was reviewed.
        review_log: The log from `next_charts`, or a table or file of `patient` and `probability` of review.
            By default it is the cohort's own. Without any, the charts are taken as a simple random sample.

    Returns:
        The `Design`. Making it refuses only a log that cannot be read; `Design.check` refuses selection.

    Example:
        >>> import pandas as pd, samgep
        >>> frame = pd.DataFrame({"patient": range(6), "time": 1, "code": 1, "label": [1, 0] + [None] * 4})
        >>> log = pd.DataFrame({"patient": [0, 1], "probability": [0.5, 0.25]})
        >>> samgep.sampling.review_design(samgep.Cohort(frame), log).weights
        array([2., 4., 0., 0., 0., 0.])
    """
    if not isinstance(cohort, Cohort):
        raise InputError(
            f"Expected a Cohort, not {type(cohort).__name__}. Make one with samgep.Cohort(frame)."
        )
    return cohort.with_review_log(review_log).design
