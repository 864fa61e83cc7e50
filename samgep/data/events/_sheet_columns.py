"""Columns of a review sheet that samgep does not read, and that might change what its rows mean."""

import re
from collections.abc import Sequence

import pandas as pd

from samgep._errors import InputError, listed
from samgep.data.events._database import patient_names
from samgep.data.tables import MISSING, Reader, Source, fold

_KIND = re.compile(
    r"(.*_)?(phenotype|outcome|endpoint|condition|diagnosis|disease|type|kind|category)(_name)?"
)
_VERDICT = re.compile(
    r".*(status|rule[ds]?_?out|confirm|certain|confiden|valid|exclu|inclu|adjudicat|verdict|verif|decision"
    r"|definite|probable|possible|pseudo|classif|eligib|delete|duplicate).*"
)
_DATE = re.compile(r".*(date|start|onset|relapse|event|episode).*")
_NOT_AN_EVENT = re.compile(
    r".*(review|abstract|read|entry|enter|birth|dob|index|enrol|follow|death|updated|created|complet|redcap"
    r"|note|comment|last|visit|consent|baseline|study|random).*"
)
_A_DATE = r"\d{4}-\d\d-\d\d.*|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ]?[a-z]{3}[- ]?\d{2,4}"
_TIME = re.compile(r"(.*_)?(date|days?|weeks?|months?|time)(_.*)?")
_NUMBERED_DATE = re.compile(r"(.*_)?(date|start|onset|time)[_.]?\d+")
_AFFIRMS = {
    "confirmed",
    "definite",
    "complete",
    "completed",
    "done",
    "reviewed",
    "verified",
    "valid",
    "final",
}
_DENIES = (
    r"(ruled.?out|not.confirmed|unconfirmed|excluded?|rejected|pseudo.?relapse|not.a.relapse"
    r"|not.(yet.)?(read|reviewed)|unread|pending)\W*"
)
_YES, _NO = {"yes", "y", "true", "1"}, {"no", "n", "false", "0"}


def refuse_other_meanings(
    source: Source, patient: str, unused: Sequence[str], dated: pd.Series, title: str
) -> None:
    """Stop where ignoring a column could pool two phenotypes, count a denied event or miss one.

    `dated` says, by row number, which rows have the date of an event.
    """
    names = [
        name for name in unused if not fold(name).startswith("redcap_") and not name.endswith("_complete")
    ]
    if not names:
        return
    reader = Reader(source, {patient_names(patient): "id"}, {}, others="auto")
    table = pd.concat(cells.to_pandas().set_axis(rows) for rows, cells in reader.chunks())
    for name in table.columns.intersection(names):
        cells = table[name].reindex(dated.index).dropna().astype(str).str.strip()
        cells = cells[~cells.isin(MISSING)].str.lower().str.removesuffix(".0")
        if len(cells) and (problem := _problem(fold(name), cells, dated)):
            raise InputError(f"{title}, column {name!r}, {problem}, then remove the column.")


def _problem(name: str, cells: pd.Series, dated: pd.Series) -> str | None:
    values, of_events = {*cells}, {*cells[dated[cells.index]]}
    shown = listed(sorted(values), 4)
    if _KIND.fullmatch(name) and len(of_events) > 1:
        return (
            f"names several kinds of event ({listed(sorted(of_events), 4)}). Keep the rows of one phenotype"
        )
    timed = _TIME.fullmatch(name) and not dated.any() and not values <= _YES | _NO
    holds_dates = timed or _NUMBERED_DATE.fullmatch(name) or cells.str.fullmatch(_A_DATE).all()
    if holds_dates and (_DATE.fullmatch(name) or not dated.any()) and not _NOT_AN_EVENT.fullmatch(name):
        return (
            "has more dates. If they are events of this phenotype, give each a row with its date in 'start'"
        )
    answers = values <= _YES | _NO
    if (
        answers
        and (cells.isin(_YES).reindex(dated.index, fill_value=False) == dated).all()
        and not _VERDICT.fullmatch(name)
    ):
        return None  # it only repeats which rows have a date
    verdicts = _VERDICT.fullmatch(name) and not values <= _AFFIRMS
    if verdicts or cells.str.fullmatch(_DENIES).any() or (answers and len(values) > 1):
        return (
            f"has {shown}, which might change what a row means. Clear the dates of events that do not "
            "count, and mark unread charts 'no' in a column 'reviewed'"
        )
    return None
