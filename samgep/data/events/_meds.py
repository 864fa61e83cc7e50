"""The Medical Event Data Standard (MEDS), in which births, deaths and lifelong traits are rows too."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from samgep._errors import InputError, listed
from samgep.data.events._dropped import Dropped
from samgep.data.tables import Source, read_table

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

# A covariate that the source knows: from patients' ids as text, and their index dates, to a value each.
Trait = Callable[[pd.Index, Any], pd.Series]

# Before version 0.3, the standard used SNOMED's codes.
_BIRTH = "(starts_with(code, 'MEDS_BIRTH') OR code = 'SNOMED/184099003')"
_DEATH = "(starts_with(code, 'MEDS_DEATH') OR code = 'SNOMED/419620001')"
_DEMOGRAPHIC = "regexp_matches(code, '^(?i)(gender|sex|race|ethnicity)/')"
_SEXES = {"f": "female", "female": "female", "8532": "female", "m": "male", "male": "male", "8507": "male"}


def meds_events(source: Source) -> Source:
    """The `data` folder of a MEDS data set. Any other source stays as it is."""
    if isinstance(source, str | os.PathLike) and all(Path(source, n).is_dir() for n in ("data", "metadata")):
        return Path(source, "data")
    return source


def meds_names(source: Source) -> dict[str, str]:
    """The descriptions in a MEDS data set's list of codes."""
    if not isinstance(source, str | os.PathLike):
        return {}
    data = Path(meds_events(source))
    codes = data.parent / "metadata" / "codes.parquet"
    if data.name != "data" or not codes.is_file():
        return {}
    table = read_table(codes, {"code": "text"}, optional={"description": "text"}, others=None)
    return dict(table.reindex(columns=["code", "description"]).dropna().to_numpy())


def split_meds(
    rows: "DuckDBPyRelation", dropped: Dropped
) -> tuple["DuckDBPyRelation", pd.DataFrame | None, dict[str, Trait]]:
    """The events of care alone, the deaths, and the age and sex that the other rows give."""
    facts = rows.filter(f"patient IS NOT NULL AND ({_BIRTH} OR {_DEATH} OR {_DEMOGRAPHIC})")
    table = facts.select(
        f"patient::VARCHAR AS patient, time, code, {_BIRTH} AS birth, {_DEATH} AS death"
    ).df()
    if table.empty:
        return rows, None, {}
    births, deaths = (
        table[table[kind]].groupby("patient")["time"].min().dropna() for kind in ("birth", "death")
    )
    demographic = table[~table["birth"] & ~table["death"]]
    # Converters date a lifelong trait at birth, or not at all. With another date, it is an ordinary event.
    born = births.reindex(demographic["patient"]).to_numpy()
    lifelong = demographic[demographic["time"].isna() | (demographic["time"] == born)]
    dropped.add(
        "events", "a birth, a death or a lifelong trait", len(table) - len(demographic) + len(lifelong)
    )
    care = rows.filter(f"NOT coalesce({_BIRTH} OR {_DEATH} OR ({_DEMOGRAPHIC} AND time IS NULL), false)")
    if lifelong["time"].notna().any():
        at_birth = facts.filter(_BIRTH).select("patient AS newborn, time AS born").set_alias("births")
        care = care.join(at_birth, f"patient = newborn AND time = born AND {_DEMOGRAPHIC}", how="anti")
    sexes = demographic.set_index("patient")["code"].str.lower().str.extract(r"^(?:gender|sex)/+(\w+)")[0]
    traits: dict[str, Trait] = {}
    if len(births) and births.dtype.kind == "M":
        traits["age"] = partial(_age, births)
    if sexes.notna().any():
        traits["sex"] = partial(sex_of, sexes.map(_SEXES).groupby("patient").first())
    return care, deaths.reset_index() if len(deaths) else None, traits


def _age(births: pd.Series, patients: pd.Index, index_dates: Any) -> pd.Series:
    """Completed years."""
    if len(unknown := patients.difference(births.index)):
        raise InputError(f"Age needs a MEDS_BIRTH row, and there is none for patient {listed(unknown)}.")
    born, index = pd.DatetimeIndex(births[patients]), pd.DatetimeIndex(index_dates)
    before_birthday = index.month * 100 + index.day < born.month * 100 + born.day
    return pd.Series(np.asarray(index.year - born.year - before_birthday, float), patients)


def sex_of(sexes: pd.Series, patients: pd.Index, index_dates: Any) -> pd.Series:
    return sexes.astype(object).reindex(patients).fillna("unknown").astype(str)
