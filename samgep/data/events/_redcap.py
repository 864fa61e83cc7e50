"""REDCap's exports, raw or with labels.

They list every record, read or not. Each form's fields are followed by its status, and each event or
instance of a repeating form has a row of its own, in which other forms' fields are blank.
"""

import re

import pandas as pd

from samgep._errors import InputError
from samgep.data.tables import MISSING, Reader, fold

_STATUS = re.compile(r".+_complete|complete\?")
_LAYOUT = {
    "redcap_event_name",
    "redcap_repeat_instrument",
    "redcap_repeat_instance",
    "event_name",
    "repeat_instance",
}
_ABOUT_REVIEW = re.compile(r".*(review|chart|abstract).*")
_CODES = {"incomplete": "0", "unverified": "1", "complete": "2"}


def with_form_status(reader: Reader, rows: pd.DataFrame) -> pd.DataFrame:
    """A review sheet's rows, with `reviewed` from the forms' status unless the sheet has its own answer."""
    statuses = _statuses(reader, rows.index)
    has_date = rows["start"].notna()
    if "event" in rows and _is_spread(reader):
        # "Any relapse?" is on one form, and the dates on another.
        elsewhere = ~has_date & (rows["event"] == 1) & has_date.groupby(rows["patient"]).transform("any")
        rows, has_date = rows[~elsewhere], has_date[~elsewhere]
    if not statuses or "reviewed" in rows or "event" in rows:
        return rows
    own = statuses[next((i for i in statuses if i > reader.position("start")), max(statuses))]
    if not any(status.any() for status in statuses.values()):
        return rows  # nobody has set a status, so it says nothing
    reviews = [s for i, s in statuses.items() if _ABOUT_REVIEW.fullmatch(fold(reader.header[i])) and s.any()]
    # A patient with no instance of the events' form has no event, unless "none" is recorded on that form.
    others = (
        [] if (own[~has_date] == 1).any() else [status for status in statuses.values() if status is not own]
    )
    done = pd.Series(float("nan"), rows.index)
    for deciding in (reviews, [own] if own.any() else [], others):
        if deciding:
            done = done.fillna(
                pd.concat(deciding, axis=1).min(axis=1).groupby(rows["patient"]).transform("max")
            )
    if (unfinished := has_date & (done == 0)).any():
        row = unfinished.idxmax()
        raise InputError(
            f"{reader.title}, row {row} (patient {rows['patient'][row]}), has a date, but its form is "
            "marked Incomplete. Finish the chart, or remove its rows."
        )
    return rows.assign(reviewed=done.mask(has_date, 1.0).fillna(0))


def merged_records(reader: Reader, rows: pd.DataFrame) -> pd.DataFrame:
    """A follow-up table's rows, with a record's scattered fields in one row, and without blank rows."""
    if not _is_spread(reader):
        return rows
    by_patient = rows.groupby("patient")
    fields = rows.columns.drop("patient")
    single = (by_patient[fields].transform("nunique") <= 1).all(axis=1)
    merged = rows.assign(**by_patient[fields].transform("first"))[single & ~rows["patient"].duplicated()]
    return pd.concat([merged, rows[~single].dropna(subset=fields, how="all")]).sort_index()


def _is_spread(reader: Reader) -> bool:
    return not _LAYOUT.isdisjoint(map(fold, reader.header))


def _statuses(reader: Reader, rows: pd.Index) -> dict[int, pd.Series]:
    """By position, each status column: 1 if the form was filled in, 0 if not, and NaN in others' rows."""
    found = {}
    is_export = _is_spread(reader) or "record_id" in map(fold, reader.header)
    for position in (i for i, name in enumerate(reader.header) if _STATUS.fullmatch(fold(name))):
        cells = reader.text(position).reindex(rows).dropna()
        cells = cells[~cells.isin(MISSING)]
        codes = pd.to_numeric(cells.str.lower().replace(_CODES), errors="coerce")
        known = codes.isin((0, 1, 2))
        # Any sheet may have a yes or no such as "treatment_complete".
        if known.any() and (is_export or (codes == 2).any()):
            if not known.all():
                raise InputError(
                    f"{reader.title}, column {reader.header[position]!r}, row {known.idxmin()}: "
                    f"{cells[known.idxmin()]!r} is not one of REDCap's form statuses, 0, 1 and 2."
                )
            found[position] = codes.clip(upper=1).astype(float).reindex(rows)
    return found
