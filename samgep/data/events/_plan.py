"""The steps from relations of events to a cohort, wherever the events came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Ints
from samgep._errors import InputError
from samgep.data.events import _features, _spans
from samgep.data.events._dropped import Dropped
from samgep.data.events._event_cohort import EventCohort
from samgep.data.events._features import CodeList, Descendants
from samgep.data.events._follow_up import FollowUp
from samgep.data.events._periods import Period
from samgep.data.events._review import Review
from samgep.data.events._tally import Tally
from samgep.data.tables import Source

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

_ROW_COLUMNS = ("patient", "time", "label", "utilization")


@dataclass
class Plan:
    """The choices that do not depend on where the events come from."""

    follow_up: Source | None
    window: tuple[Any, Any]
    covariates: Sequence[str]
    min_patients: int
    review: Source | None
    phenotype: str
    skip_empty: bool
    patient: str
    code_list: pd.DataFrame | None = None
    dropped: Dropped = field(default_factory=Dropped)

    def __post_init__(self) -> None:
        self.covariates = [self.covariates] if isinstance(self.covariates, str) else list(self.covariates)
        if self.phenotype not in ("relapsing", "onset"):
            raise InputError(f"The phenotype is 'relapsing' or 'onset', not {self.phenotype!r}.")
        if self.covariates and self.follow_up is None:
            raise InputError("Covariates are columns of the follow-up table: give one.")
        if reserved := {*self.covariates} & {*_ROW_COLUMNS, "start", "end"}:
            raise InputError(f"A covariate cannot be called {min(reserved)!r}.")

    def list_codes(self, features: CodeList | None, names: tuple[str, ...], descendants: bool) -> None:
        if features is not None:
            if self.min_patients > 1:
                raise InputError("Give a list of features or a least number of patients, not both.")
            self.code_list = _features.read_code_list(features, names)
        elif descendants:
            raise InputError("Descendants count towards listed codes: give a list of features.")

    def tally(
        self,
        events: "DuckDBPyRelation",
        visits: "DuckDBPyRelation | None",
        observed: pd.DataFrame | None,
        descendants: Descendants | None,
        period: Period,
    ) -> tuple[FollowUp, pd.DataFrame, sparse.csr_array, pd.Index]:
        """The follow-up, the rows with their labels and utilization, the counts and their names."""
        codes = pd.Index(
            events.filter("code IS NOT NULL").select("code").distinct().df()["code"]
        ).sort_values()
        if codes.empty:
            raise InputError("There are no events with a code.")
        if visits is not None and not len(visits):
            visits = None
        follow_up = self._follow(events, visits, observed, period)
        review = None if self.review is None else Review(self.review, self.patient, period, self.dropped)
        columns, names = sparse.eye_array(len(codes), format="csr"), codes
        if self.code_list is not None:
            columns, names = _features.feature_matrix(self.code_list, descendants, codes, self.dropped)
        tallies = [Tally("events", events, follow_up, codes, columns)]
        if visits is not None:
            tallies.append(Tally("visits", visits, follow_up, None, sparse.eye_array(1, format="csr")))
        keys = (
            np.unique(np.concatenate([tally.keys() for tally in tallies]))
            if self.skip_empty
            else follow_up.all_keys()
        )
        counts, *used = [tally.counts(keys, self.dropped) for tally in tallies]
        patients, numbers = follow_up.locate(keys)
        if self.code_list is None:
            counts, names = self._common(counts, names, patients)
        if not counts.nnz:
            raise InputError(f"No event is left to count. Left out: {self.dropped}.")
        if self.skip_empty:
            filled = np.diff(counts.indptr) + sum(np.diff(matrix.indptr) for matrix in used) > 0
            counts, keys, patients, numbers = counts[filled], keys[filled], patients[filled], numbers[filled]
            used = [matrix[filled] for matrix in used]
            self.dropped.add("periods", "empty", follow_up.n_periods - len(keys))
            self.dropped.add_named(
                "patients", "only empty periods", follow_up.patients.delete(np.unique(patients))
            )
        rows = pd.DataFrame({"patient": patients, "time": numbers})
        if review:
            rows["label"] = review.labels(follow_up, keys, onset=self.phenotype == "onset")
        if used:
            rows["utilization"] = used[0].toarray().ravel()
        return follow_up, rows, counts, names

    def _follow(
        self,
        events: "DuckDBPyRelation",
        visits: "DuckDBPyRelation | None",
        observed: pd.DataFrame | None,
        period: Period,
    ) -> FollowUp:
        record = _spans.recorded_spans(events, period, "The events")
        if visits is not None:
            record = pd.concat([record, _spans.recorded_spans(visits, period, "The visits")])
        window = _spans.study_window(*self.window, period)
        defaults = record.assign(**window)
        if observed is not None:
            unobserved = ~defaults["patient"].isin(observed.dropna()["patient"])
            defaults = pd.concat([observed, defaults[unobserved]])
        if self.follow_up is not None:
            spans = _spans.listed_spans(
                self.follow_up, self.patient, self.covariates, record, period, self.dropped
            )
            # A listed patient with no event at all is still followed through the study window.
            eventless = spans.loc[~spans["patient"].isin(defaults["patient"]), ["patient"]]
            defaults = pd.concat([defaults, eventless.assign(**window)])
        elif observed is not None:
            spans = observed
        else:
            spans = pd.DataFrame({"patient": record["patient"].unique(), "start": np.nan, "end": np.nan})
        return FollowUp(_spans.complete_spans(spans, defaults, window, period, self.dropped), period)

    def _common(
        self, counts: sparse.csr_array, names: pd.Index, patients: Ints
    ) -> tuple[sparse.csr_array, pd.Index]:
        """The codes that enough patients have."""
        if self.min_patients > 1:
            owners = sparse.csr_array((np.ones(len(patients)), (patients, np.arange(len(patients)))))
            holders = (owners @ counts).indices
        else:
            holders = counts.indices
        having = np.zeros(len(names), np.int64)
        np.add.at(having, holders, 1)
        rare = (having > 0) & (having < self.min_patients)
        self.dropped.add_named("codes", f"in fewer than {self.min_patients} patients", names[rare])
        kept = np.flatnonzero((having > 0) & ~rare)
        return (counts, names) if len(kept) == len(names) else (counts[:, kept], names[kept])

    def cohort(
        self, follow_up: FollowUp, rows: pd.DataFrame, counts: sparse.csr_array, names: pd.Index
    ) -> EventCohort:
        patients = rows["patient"].to_numpy()
        rows = rows.assign(
            **{name: follow_up.covariates[name].to_numpy()[patients] for name in self.covariates}
        )
        rows["patient"] = follow_up.ids[patients]
        features = _features.column_names(names, [*_ROW_COLUMNS, *self.covariates])
        cohort = EventCohort.from_sparse(rows, counts, features, covariates=self.covariates)
        cohort.dropped, cohort._period = self.dropped.to_frame(), follow_up.period
        cohort.index_dates = pd.Series(follow_up.index_date, follow_up.ids, name="index_date").loc[
            cohort.patients
        ]
        return cohort
