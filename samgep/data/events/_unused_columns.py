"""Columns of a review sheet or follow-up table that are not read, and might change what its rows mean."""

import re
from collections.abc import Collection, Iterator, Sequence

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
_ABOUT_EXITS = re.compile(
    r"(.*_)?(death|died|dead|deceased|dod|vital_status)(_.*)?|.*exit_reason|reason_for_exit"
)
_STATUS = re.compile(r"status|censor.*")
_DEAD = ("death", "died", "dead", "deceased")
_NO_BOUND = re.compile(r".*(birth|dob|death|dod|updated|created).*")
NOTES = re.compile(r".*(note|comment|remark).*")
_YES, _NO = {"yes", "y", "true", "1"}, {"no", "n", "false", "0"}


def refuse_other_meanings(
    source: Source, patient: str, unused: Sequence[str], dated: pd.Series, title: str
) -> None:
    """Stop where ignoring a column could pool two phenotypes, count a denied event or miss one.

    `dated` says, by row number, which rows have the date of an event.
    """
    for name, cells in _filled_cells(source, patient, unused):
        cells = cells[cells.index.isin(dated.index)]
        if len(cells) and (problem := _problem(fold(name), cells, dated)):
            raise InputError(f"{title}, column {name!r}, {problem}, then remove the column.")


def refuse_unread_follow_up(
    source: Source, patient: str, unused: Sequence[str], lacking: Collection[str], title: str
) -> None:
    """Stop where a column may be, under another name, one that is `lacking`: `start`, `end` or `exit`."""
    for name, cells in _filled_cells(source, patient, unused if lacking else ()):
        coded = (
            _STATUS.fullmatch(fold(name))
            and cells.str.fullmatch(r"\d|true|false").all()
            and cells.nunique() > 1
        )
        if "exit" in lacking and (coded or _ABOUT_EXITS.fullmatch(fold(name)) or cells.isin(_DEAD).any()):
            raise InputError(
                f"{title} has column {name!r}, but no column 'exit', so deaths would count as censoring. "
                "Add 'exit', with death or censored for each patient, or remove that column."
            )
        bounds = [repr(bound) for bound in ("start", "end") if bound in lacking]
        if bounds and cells.str.fullmatch(_A_DATE).all() and not _NO_BOUND.fullmatch(fold(name)):
            raise InputError(
                f"{title} has dates in column {name!r}, but no column {' or '.join(bounds)}, so follow-up "
                "would be guessed from the events. Rename that column, or remove it."
            )


def _filled_cells(source: Source, patient: str, unused: Sequence[str]) -> Iterator[tuple[str, pd.Series]]:
    """Each column that is not empty, with its filled cells in lower case, by row number."""
    names = [
        name for name in unused if not fold(name).startswith("redcap_") and not name.endswith("_complete")
    ]
    if not names:
        return
    reader = Reader(source, {patient_names(patient): "id"}, {}, others="auto")
    table = pd.concat(cells.to_pandas().set_axis(rows) for rows, cells in reader.chunks())
    for name in table.columns.intersection(names):
        cells = table[name].dropna().astype(str).str.strip()
        if len(cells := cells[~cells.isin(MISSING)]):
            yield name, cells.str.lower().str.removesuffix(".0")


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
    if NOTES.fullmatch(name) and not dated.any() and cells.str.contains(_A_DATE).any():
        return "has dates, and no row has one in 'start'. Put each event's date there"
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
