"""What dated records say of each row of a cohort, beyond its counts."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep.data.cohort._periods import Period


def row_events(rows: Ints, start: Floats, end: Floats, skipped: Bools) -> pd.DataFrame:
    """A table in the form of `Observation.events`."""
    table = pd.DataFrame({"row": rows, "start": start, "end": end, "skipped": skipped})
    table = table.astype({"row": np.int64, "start": float, "end": float, "skipped": bool})
    return table.sort_values(["row", "start", "end"], ignore_index=True)


def that_vary(covariates: pd.DataFrame, patients: Ints) -> pd.DataFrame:
    """The columns that change within some patient. Each patient's rows are together."""
    within = np.diff(patients) == 0
    names = [name for name, values in covariates.items() if np.diff(pd.factorize(values)[0])[within].any()]
    return covariates[names].reset_index(drop=True)


def _no_events() -> pd.DataFrame:
    return row_events(np.empty(0, np.int64), np.empty(0), np.empty(0), np.empty(0, bool))


@dataclass(frozen=True, eq=False)
class Observation:
    """Exact follow-up and events, held row by row, so that what is left of a filtered table is still true.

    Times are days, or the units of numeric times, since the patient's index date. `Timeline` is derived
    from this.

    Attributes:
        period: The length of a row.
        patients: For each patient the `index` date, whether they `died` at the end of follow-up, and
            whether its start or its end was taken from their events (`inferred_start`, `inferred_end`).
            `read_start` and `read_stop` bound the part of their chart that was read, or are infinite.
        pieces: The stretches (`start`, `stop`] for which each `row` was followed, in order. A row has several
            if a gap or a change of covariates falls in it. It also takes on any skipped periods after it.
        varying: The covariates that vary in time, for each piece.
        events: A reviewed event or episode, from `start` to `end`, once for each `row` that it touches.
            It is `skipped` if it lies in a skipped period, and so does not make its row's label 1.
    """

    period: Period
    patients: pd.DataFrame
    pieces: pd.DataFrame
    varying: pd.DataFrame
    events: pd.DataFrame = field(default_factory=_no_events)

    @property
    def first_pieces(self) -> Ints:
        """The position of each row's first piece."""
        return np.flatnonzero(np.diff(self.pieces["row"].to_numpy(), prepend=-1))

    def row_bounds(self) -> tuple[Floats, Floats]:
        """When each row's follow-up starts and stops."""
        first = self.first_pieces
        last = np.append(first[1:], len(self.pieces)) - 1
        return self.pieces["start"].to_numpy()[first], self.pieces["stop"].to_numpy()[last]

    def select(self, patients: Bools, row_patient: Ints) -> Self:
        rows = patients[row_patient]
        position, owners = np.cumsum(rows) - 1, row_patient[self.pieces["row"]]

        def of_kept_rows(table: pd.DataFrame) -> pd.DataFrame:
            kept = table[rows[table["row"]]].reset_index(drop=True)
            return kept.assign(row=position[kept["row"]])

        return replace(
            self,
            patients=self.patients[patients].reset_index(drop=True),
            pieces=of_kept_rows(self.pieces),
            varying=that_vary(self.varying[patients[owners]], owners[patients[owners]]),
            events=of_kept_rows(self.events),
        )

    def agreeing_with(self, labels: Floats, row_patient: Ints) -> Self:
        """Without what these labels deny or leave unread: the labels have the last word."""
        label = labels[self.events["row"]]
        stands = np.where(self.events["skipped"], ~np.isnan(label), label == 1)
        patients = self.patients
        if np.isfinite(patients[["read_start", "read_stop"]]).any(axis=None):
            start, stop = self.row_bounds()
            known = ~np.isnan(labels)
            # A bound stands if the patient has labels, and none in a row that lies wholly beyond it.
            earliest = pd.Series(stop[known]).groupby(row_patient[known]).min().reindex(patients.index)
            latest = pd.Series(start[known]).groupby(row_patient[known]).max().reindex(patients.index)
            patients = patients.assign(
                read_start=patients["read_start"].where(earliest >= patients["read_start"], -np.inf),
                read_stop=patients["read_stop"].where(latest <= patients["read_stop"], np.inf),
            )
        return replace(self, patients=patients, events=self.events[stands].reset_index(drop=True))
