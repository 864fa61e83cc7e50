"""The columns in which a table carries a cohort's facts.

Each fact sits in the rows that it is about, so it follows them through a filter, a sort or a merge in pandas
or R, and through any file format. Metadata and side files do not.
"""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep._errors import InputError
from samgep.data.cohort._observation import Observation
from samgep.data.cohort._periods import midnight
from samgep.data.cohort._study import STUDY, compact_json
from samgep.data.tables import MISSING

INDEX, START, STOP = "samgep_index", "samgep_start", "samgep_stop"
INFERRED, EXIT, SPANS, EVENTS = "samgep_inferred", "samgep_exit", "samgep_spans", "samgep_events"
READ, REVIEW, NAMES = "samgep_read", "samgep_review", "samgep_names"
FACT_COLUMNS = (INDEX, START, STOP, INFERRED, EXIT, SPANS, EVENTS, READ, REVIEW, NAMES, STUDY)
CHART_LABEL = "chart_label"
INFERRED_BOUNDS = ("start", "end", "both")
_NAME_BYTES = (50, 8_000)  # in one cell: the usual amount, and about the most
_NAME_COPIES = 30
NOTHING = "none"  # not an empty cell, for which dropna() or na.omit() would drop the row
_EMPTY = {NOTHING, *MISSING}


def observation_columns(observation: Observation, row_patient: Ints, labels: Floats) -> dict[str, Any]:
    """The columns that `read_observation` reads, in the cohort's row order."""
    patients, n_rows = observation.patients, len(row_patient)
    start, stop = observation.row_bounds()
    index = patients["index"].to_numpy()
    if observation.period.dated:
        whole_days = (index == midnight(index)).all()
        index = _text(np.datetime_as_string(index, "D" if whole_days else "us"), np.arange(len(index)))
    inferred = patients["inferred_start"].to_numpy() + 2 * patients["inferred_end"].to_numpy() - 1
    is_last = np.diff(row_patient, append=-1) != 0
    events = observation.events
    lines = [
        [_short(start), _short(end), *(["skipped"] if skipped else [])]
        for start, end, skipped in zip(events["start"], events["end"], events["skipped"], strict=True)
    ]
    return {
        INDEX: index[row_patient],
        START: start,
        STOP: stop,
        INFERRED: _text(INFERRED_BOUNDS, inferred[row_patient]),
        EXIT: _text(["death"], np.where(is_last & patients["died"].to_numpy()[row_patient], 0, -1)),
        SPANS: _lists_by_row(*_split_rows(observation), np.zeros(n_rows, bool)),
        EVENTS: _lists_by_row(events["row"], lines, ~np.isnan(labels)),
        READ: _parts_read(patients, row_patient),
    }


def _parts_read(patients: pd.DataFrame, row_patient: Ints) -> pd.Categorical:
    bounds = patients[["read_start", "read_stop"]].to_numpy()
    stated = np.isfinite(bounds).any(axis=1)
    texts = [
        compact_json([[_short(at) if np.isfinite(at) else None for at in pair]]) for pair in bounds[stated]
    ]
    return _text(texts, np.where(stated, np.cumsum(stated) - 1, -1)[row_patient])


def _split_rows(observation: Observation) -> tuple[pd.Series, list[list[Any]]]:
    """The pieces of the rows that have several."""
    pieces = observation.pieces[observation.pieces["row"].duplicated(keep=False)]
    varying = observation.varying.loc[pieces.index]
    changes = varying.groupby(pieces["row"]).transform("nunique") > 1 if varying.size else varying
    lines: list[list[Any]] = [
        [_short(start), _short(stop), {}] for start, stop in zip(pieces["start"], pieces["stop"], strict=True)
    ]
    for name, values in varying.items():
        for line, value, changed in zip(lines, values, changes[name], strict=True):
            line[2] |= {name: value} if changed else {}
    return pieces["row"], lines


def review_column(log: pd.DataFrame, positions: Ints, row_patient: Ints) -> pd.Categorical:
    """Each drawn patient's line of the review log, with its place in the log, on all of their rows."""
    records = log.drop(columns="patient").astype(object)
    records = records.where(records.notna(), None).to_dict("records")
    line = np.full(row_patient[-1] + 1, -1)
    line[positions] = np.arange(len(log))
    return _text([compact_json(pair) for pair in enumerate(records, 1)], line[row_patient])


def read_review_column(column: pd.Series, row_patient: Ints, patients: pd.Index) -> pd.DataFrame | None:
    codes, lines = parsed_cells(column)
    drawn = pd.Series(codes[codes >= 0]).groupby(row_patient[codes >= 0]).first()
    if drawn.empty:
        return None
    places, records = zip(*(lines[code] for code in drawn), strict=True)
    log = pd.DataFrame(list(records))
    log.insert(0, "patient", patients[drawn.index])
    return log.iloc[np.argsort(places, kind="stable")].reset_index(drop=True)


def names_column(names: dict[str, str], n_rows: int) -> pd.Categorical:
    """The codes' names are too many for every row, so each row has a share, and each share many rows."""
    usual, most = _NAME_BYTES
    size, pairs = len(compact_json(names)), list(names.items())
    shares = min(max(min(size // usual, n_rows // _NAME_COPIES), size // most + 1), n_rows, len(pairs))
    # At random, so that no regular filter, such as the first year of each patient, misses a share.
    dealt = np.random.default_rng(0).permutation(n_rows) % shares
    return _text([compact_json(dict(pairs[share::shares])) for share in range(shares)], dealt)


def read_names_column(column: pd.Series) -> dict[str, str]:
    """Each name by its code, and also by what R's `read.csv` makes of that code as a column's name."""
    names = {code: name for share in parsed_cells(column)[1] for code, name in share.items()}
    in_r = {"X" * (not code[:1].isalpha()) + re.sub(r"\W", ".", code): name for code, name in names.items()}
    return in_r | names


def filled_cells(column: pd.Series) -> tuple[Ints, list[str]]:
    """For each row a position among the distinct texts, or -1 if it is empty; and those texts."""
    codes, distinct = pd.factorize(column)
    texts = np.array([str(cell).strip() for cell in distinct], dtype=object)
    filled = np.array([text not in _EMPTY for text in texts], dtype=bool)
    return np.append(np.where(filled, np.cumsum(filled) - 1, -1), -1)[codes], list(texts[filled])


def parsed_cells(column: pd.Series) -> tuple[Ints, list[Any]]:
    """The same for a column of JSON."""
    codes, texts = filled_cells(column)
    try:
        return codes, [json.loads(text) for text in texts]
    except ValueError:
        raise damaged(str(column.name)) from None


def damaged(name: str) -> InputError:
    return InputError(f"Column {name!r} is not as samgep wrote it. Undo the edit, or build the cohort again.")


def _lists_by_row(rows: Iterable[int], lines: list[list[Any]], listed: Bools) -> pd.Categorical:
    """Each row's lines as a list. A row that has none gets an empty list if it is `listed`."""
    lists: dict[int, list[Any]] = {}
    for row, line in zip(rows, lines, strict=True):
        lists.setdefault(row, []).append(line)
    positions = np.where(listed, len(lists), -1)
    positions[list(lists)] = np.arange(len(lists))
    return _text([compact_json(cell) for cell in [*lists.values(), []]], positions)


def _text(texts: Any, positions: Ints) -> pd.Categorical:
    """A column of `texts[positions]`, empty at -1, that holds each text once."""
    codes, distinct = pd.factorize(np.array(texts, dtype=object))
    return pd.Categorical.from_codes(np.append(codes, -1)[positions], pd.Index(distinct, dtype=object))


def _short(number: float) -> float:
    return int(number) if number % 1 == 0 else float(number)
