"""Labels for each period, from a chart-review sheet of event dates or episodes."""

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep._errors import InputError
from samgep.data.events._database import patient_names
from samgep.data.events._dropped import Dropped, refuse_respelled
from samgep.data.events._follow_up import FollowUp
from samgep.data.events._periods import Moments, Period
from samgep.data.events._spans import read_patient_rows, refuse_rows
from samgep.data.tables import Reader, Source

_START = ("start", "date", "event_date", "start_date", "onset", "onset_date", "episode_start", "time")
_END = ("end", "end_date", "episode_end", "stop", "stop_date")


class Review:
    """The rows of a sheet that record a review. One without a date says "reviewed, no event"."""

    def __init__(self, source: Source, patient: str, period: Period, dropped: Dropped) -> None:
        reader = Reader(
            source,
            {patient_names(patient): "id", _START: "time"},
            {
                _END: "time",
                "reviewed_from": "time",
                "reviewed_to": "time",
                "reviewed": "number",
                ("event", "label"): "number",
            },
        )
        dropped.add_named("review columns", "not used", reader.unused)
        sheet = read_patient_rows(reader, period, ("start", "end", "reviewed_from", "reviewed_to"))
        dated = sheet["start"].notna()
        sheet["end"] = period.through(sheet["end"].fillna(sheet["start"]).to_numpy())
        sheet["reviewed_to"] = period.through(sheet["reviewed_to"].to_numpy())
        problems = {
            "has an end but no start": ~dated & sheet["end"].notna(),
            "ends before it starts": sheet["end"] < sheet["start"],
            "has reviewed_to before reviewed_from": sheet["reviewed_to"] < sheet["reviewed_from"],
        }
        flags = sheet.reindex(columns=["event", "reviewed"])
        for flag, answers in flags.items():
            problems[f"needs yes, no or nothing for {flag}"] = ~answers.fillna(0).isin((0, 1))
            problems[f"has a date, but no for {flag}"] = dated & (answers == 0)
        problems["has an event but no date"] = ~dated & (flags["event"] == 1)
        for problem, rows in problems.items():
            refuse_rows(reader, sheet, rows, problem)
        # Without either column, having a row is the answer.
        answered = dated | flags.notna().any(axis=1) | {*flags}.isdisjoint(sheet)
        done = answered & (flags["reviewed"] != 0)
        dropped.add("review rows", "not reviewed", (~done).sum())
        self._sheet, self._title, self._dropped = sheet[done], reader.title, dropped

    def labels(self, follow_up: FollowUp, keys: Ints, onset: bool) -> Floats:
        """1 where an episode touches the period, 0 where the chart was read, and NaN elsewhere."""
        sheet, reviewed = self._sheet, pd.Index(self._sheet["patient"].unique())
        strangers = reviewed.difference(follow_up.patients)
        refuse_respelled(strangers, follow_up.patients.difference(reviewed), self._title)
        if len(strangers) == len(reviewed):
            raise InputError(f"{self._title} has no reviewed patient who is in the cohort.")
        self._dropped.add_named("reviewed patients", "not in the cohort", strangers)
        sheet = sheet[sheet["patient"].isin(follow_up.patients)]
        patients = follow_up.patients.get_indexer(sheet["patient"])
        first, last = follow_up.index_date[patients], follow_up.last_moment[patients]

        def rows_within(start: Moments, end: Moments) -> tuple[Bools, Bools]:
            """The rows that these stretches touch, and the stretches that touch none."""
            start, end = np.maximum(start, first), np.minimum(end, last)
            inside = start <= end
            low = np.searchsorted(keys, follow_up.key(patients[inside], start[inside]))
            high = np.searchsorted(keys, follow_up.key(patients[inside], end[inside]), side="right")
            steps = np.bincount(low, minlength=len(keys) + 1) - np.bincount(high, minlength=len(keys) + 1)
            inside[inside] = high > low
            return np.cumsum(steps)[:-1] > 0, ~inside

        # A reviewed stretch written on one of a patient's rows holds for their other rows.
        by_patient = sheet.groupby("patient")
        read_from = sheet["reviewed_from"].fillna(by_patient["reviewed_from"].transform("min")).to_numpy()
        read_to = sheet["reviewed_to"].fillna(by_patient["reviewed_to"].transform("max")).to_numpy()
        read, _ = rows_within(np.fmax(read_from, first), np.fmin(read_to, last))
        positive, missed = rows_within(sheet["start"].to_numpy(), last if onset else sheet["end"].to_numpy())
        reason = "outside follow-up, or in a skipped period"
        self._dropped.add("reviewed events", reason, (missed & sheet["start"].notna()).sum())
        return np.where(positive, 1.0, np.where(read, 0.0, np.nan))
