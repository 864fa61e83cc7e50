"""The steps from a source's records to a cohort, wherever the records came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Floats, Ints
from samgep._errors import InputError, listed
from samgep.data.cohort import CHART_LABEL, FACT_COLUMNS, Period
from samgep.data.events._dropped import Dropped, refuse_respelled
from samgep.data.events._event_cohort import EventCohort
from samgep.data.events._features import column_names
from samgep.data.events._follow_up import FollowUp
from samgep.data.events._listed_spans import EXITS, listed_spans
from samgep.data.events._recorded import recorded_spans, without_placeholders
from samgep.data.events._records import Records
from samgep.data.events._review import label_cohort, refuse_unknown_phenotype
from samgep.data.events._sheet import read_sheet
from samgep.data.events._spans import settle_spans, study_window
from samgep.data.events._tally import Tally
from samgep.data.tables import Source, fold

_RESERVED = ("patient", "time", "label", "utilization", CHART_LABEL, *FACT_COLUMNS)


@dataclass(kw_only=True)
class Plan:
    """The arguments of `cohort_from_events` that do not depend on where the events come from.

    `ids` names the id column of the tables `follow_up` and `review`, as `patient_columns` gives it.
    """

    ids: Mapping[str, str]
    follow_up: Source | None = None
    start: Any = None
    end: Any = None
    covariates: Sequence[str] = ()
    exits: Mapping[Any, str] | None = None
    cohort_id: int | str | None = None
    min_patients: int = 1
    review: Source | None = None
    review_date: str | None = None
    phenotype: str = "relapsing"
    skip_empty: bool = False
    dropped: Dropped = field(default_factory=Dropped)

    def __post_init__(self) -> None:
        self.covariates = [self.covariates] if isinstance(self.covariates, str) else list(self.covariates)
        refuse_unknown_phenotype(self.phenotype)
        if reserved := {*map(fold, self.covariates)} & {*_RESERVED, "start", "end", "exit"}:
            raise InputError(f"A covariate cannot be called {min(reserved)!r}.")
        if unknown := {fold(str(meaning)) for meaning in (self.exits or {}).values()} - {*EXITS}:
            raise InputError(f"An exit is declared as 'death' or 'censored', not {listed(unknown)}.")
        if self.follow_up is None and (self.exits or self.cohort_id is not None):
            raise InputError("Exits and cohort ids are columns of the follow-up table: give one.")

    def build(self, records: Records, period: Period) -> EventCohort:
        """Count the records while their database is open, and label them from the review sheet."""
        if records.features is not None and self.min_patients > 1:
            raise InputError("Give a list of features or a least number of patients, not both.")
        codes = records.events.filter("code IS NOT NULL").select("code").distinct().df()["code"]
        if codes.empty:
            raise InputError("There are no events with a code.")
        visits = records.visits if records.visits is not None and len(records.visits) else None
        records = replace(
            records,
            events=without_placeholders(records.events, "events", self.dropped),
            visits=None if visits is None else without_placeholders(visits, "visits", self.dropped),
        )
        follow_up = self._follow(records, period)
        sheet = None
        if self.review is not None:  # before the long count, so that a fault in it shows at once
            sheet = read_sheet(
                self.review, self.ids["review"], self.review_date, period, self.covariates, self.dropped
            )
        cohort = self._cohort(
            records, follow_up, *self._count(records, follow_up, pd.Index(codes).sort_values())
        )
        if sheet is not None:
            cohort = label_cohort(cohort, sheet, self.phenotype, self.dropped)
        cohort.dropped = self.dropped.to_frame()
        return cohort

    def _follow(self, records: Records, period: Period) -> FollowUp:
        record = recorded_spans(records.events, period, "The events")
        if records.visits is not None:
            record = pd.concat([record, recorded_spans(records.visits, period, "The visits")])
        window = study_window(self.start, self.end, period)
        known = pd.Index(record["patient"].unique())
        tabled = [name for name in self.covariates if name not in records.traits]
        if self.follow_up is not None:
            traits = [name for name in self.covariates if name in records.traits]
            title, spans = listed_spans(
                self.follow_up,
                self.ids["follow_up"],
                tabled,
                traits,
                self.exits or {},
                self.cohort_id,
                [name for name in ("start", "end") if name not in window and records.observed is None],
                period,
                self.dropped,
            )
            theirs = pd.Index(spans["patient"].unique())
            refuse_respelled(theirs.difference(known), known.difference(theirs), title)
        elif tabled:
            raise InputError(
                f"Covariates such as {tabled[0]!r} are columns of the follow-up table: give one."
            )
        elif records.observed is not None:
            ends = period.through(period.moments(records.observed["end"], "An observation period"))
            spans = records.observed[["patient", "start"]].assign(end=ends, exit="").dropna(subset="patient")
        else:
            spans = pd.DataFrame({"patient": known, "start": np.nan, "end": np.nan, "exit": ""})
        settled = settle_spans(spans, record, records.observed, records.deaths, window, period, self.dropped)
        return FollowUp(*settled, period)

    def _count(
        self, records: Records, follow_up: FollowUp, codes: pd.Index
    ) -> tuple[Ints, sparse.csr_array, pd.Index, Floats | None]:
        """The keys of the rows, their counts, the features' names, and the rows' visits."""
        columns, names = sparse.eye_array(len(codes), format="csr"), codes
        if records.features is not None:
            columns, names = records.features(codes, self.dropped)
        tallies = [Tally("events", records.events, follow_up, codes, columns)]
        if records.visits is not None:
            tallies.append(
                Tally("visits", records.visits, follow_up, None, sparse.eye_array(1, format="csr"))
            )
        keys = (
            np.unique(np.concatenate([tally.keys() for tally in tallies]))
            if self.skip_empty
            else follow_up.all_keys()
        )
        counts, *used = [tally.counts(keys, self.dropped) for tally in tallies]
        patients, _ = follow_up.locate(keys)
        if records.features is None:
            counts, names = self._common(counts, names, patients)
        if not counts.nnz:
            raise InputError(f"No event is left to count. Left out: {self.dropped}.")
        if self.skip_empty:
            filled = np.diff(counts.indptr) + sum(np.diff(matrix.indptr) for matrix in used) > 0
            counts, keys, used = counts[filled], keys[filled], [matrix[filled] for matrix in used]
            self.dropped.add("periods", "empty", follow_up.n_periods - len(keys))
            eventless = follow_up.patients.delete(np.unique(patients[filled]))
            self.dropped.add_named("patients", "only empty periods", eventless)
        return keys, counts, names, used[0].toarray().ravel() if used else None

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

    def _cohort(
        self,
        records: Records,
        follow_up: FollowUp,
        keys: Ints,
        counts: sparse.csr_array,
        codes: pd.Index,
        utilization: Floats | None,
    ) -> EventCohort:
        patients, numbers = follow_up.locate(keys)
        rows = pd.DataFrame({"patient": follow_up.ids[patients], "time": numbers})
        if utilization is not None:
            rows["utilization"] = utilization
        features = column_names(codes, [*_RESERVED, *self.covariates])
        cohort = EventCohort.from_sparse(rows, counts, features)
        observation, covariates = follow_up.observation(keys)
        baseline = covariates.iloc[cohort.offsets[:-1]].set_axis(cohort.patients)
        for name in self.covariates:
            if name not in baseline:
                trait = records.traits[name](
                    cohort.patients.astype(str), observation.patients["index"].to_numpy()
                )
                baseline[name] = trait.array
        for name, values in covariates.select_dtypes("floating").items():
            if np.isinf(values).any():
                patient = rows["patient"][np.isinf(values).idxmax()]
                raise InputError(f"Covariate {name!r} is infinite for patient {patient}.")
        known = zip(features, map(records.names.get, codes), strict=True)
        return cohort.replaced(
            observation=observation,
            baseline=baseline[list(self.covariates)],
            names={feature: name for feature, name in known if name},
            phenotype=self.phenotype if self.phenotype == "onset" else None,
            features_vouched=True,
        )
