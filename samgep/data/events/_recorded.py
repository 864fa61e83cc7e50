"""When the records themselves begin and end, once placeholder dates are set aside."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from samgep._errors import InputError
from samgep.data.cohort import DATES, Period, midnight, placeholders
from samgep.data.events._dropped import Dropped

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

_DAY_NUMBER = "(time::DATE - DATE '1970-01-01')"


def without_placeholders(rows: "DuckDBPyRelation", what: str, dropped: Dropped) -> "DuckDBPyRelation":
    """Leave out rows dated 1900-01-01, 9999-12-31 or the like, and count them."""
    if str(rows.types[rows.columns.index("time")]) != "TIMESTAMP":
        return rows
    days = rows.filter("isfinite(time)").aggregate(f"{_DAY_NUMBER} AS day, count(*) AS n", "day").fetchnumpy()
    unreal = placeholders(days["day"].astype("datetime64[D]").astype(DATES))
    if not unreal.any():
        return rows
    dropped.add(what, "a placeholder date", days["n"][unreal].sum())
    listed_days = ", ".join(map(str, days["day"][unreal]))
    return rows.filter(f"CASE WHEN isfinite(time) THEN {_DAY_NUMBER} NOT IN ({listed_days}) ELSE true END")


def recorded_spans(rows: "DuckDBPyRelation", period: Period, title: str) -> pd.DataFrame:
    """Each patient's first and last time. With periods of whole days, those days count whole."""
    timed = rows.filter("patient IS NOT NULL AND isfinite(time)")
    bounds = 'patient::VARCHAR AS patient, min(time) AS time, max(time) AS "end"'
    record = timed.aggregate(bounds, "patient").df()
    if record.empty:
        raise InputError(f"{title} have no row with both a patient and a time.")
    first, last = (period.moments(record.pop(name), title) for name in ("time", "end"))
    if period.whole_days:
        first, last = midnight(first), period.through(midnight(last))
    return record.assign(start=np.asarray(first), end=np.asarray(last))
