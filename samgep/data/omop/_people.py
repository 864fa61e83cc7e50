"""What a CDM says of the people themselves: when they were observed, their deaths, age and sex."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from samgep._errors import InputError, listed
from samgep.data.events import Dropped, Trait, sex_of
from samgep.data.omop._tables import Omop
from samgep.data.tables import Columns

_SEXES = {8507: "male", 8532: "female"}


def observation_periods(omop: Omop, dropped: Dropped) -> pd.DataFrame | None:
    """The `patient`, `start` and `end` of each period whose person exists."""
    if not omop.has("observation_period"):
        return None
    start, end = "observation_period_start_date", "observation_period_end_date"
    spans = omop.table("observation_period", {"person_id": "id", start: "time", end: "time"})
    spans = spans.select(f'person_id::VARCHAR AS patient, {start} AS start, {end} AS "end"').df()
    if spans.empty:
        return None
    known = spans["patient"].notna()
    if omop.has("person"):
        people = _person(omop, {}).index
        dropped.add_named("patients", "no observation period", people.difference(spans["patient"]))
        known &= spans["patient"].isin(people)
    dropped.add("observation periods", "no such person", (~known).sum())
    return spans[known]


def cohort_table(omop: Omop) -> pd.DataFrame:
    """The cohorts that ATLAS has generated, as a follow-up table."""
    columns: Columns = {"cohort_definition_id": "id", "subject_id": "id", "cohort_start_date": "time"}
    return omop.table("cohort", columns, {"cohort_end_date": "time"}).df()


def deaths(omop: Omop, observed: pd.DataFrame | None, timed: bool, dropped: Dropped) -> pd.DataFrame | None:
    """Each `patient`'s `time` of death, from the death table or, in CDM 6, from the person table."""
    if omop.has("death"):
        rows = omop.dated("death", None, "death_date", False, timed)
        table = rows.select("patient::VARCHAR AS patient, time").df()
        dropped.add("deaths", "no date", table["time"].isna().sum())
    elif omop.has("person") and "death_datetime" in (people := _person(omop, {"death_datetime": "time"})):
        table = people["death_datetime"].rename("time").reset_index()
    else:
        return None
    times = table.dropna().groupby("patient")["time"].min()
    times = times if timed else times.dt.normalize()
    if observed is not None:
        last = observed.groupby("patient")["end"].max().reindex(times.index)
        dropped.add(
            "deaths", "after the last observation period, so censored", (times.dt.normalize() > last).sum()
        )
    return times.reset_index() if len(times) else None


def traits(omop: Omop, covariates: Sequence[str]) -> dict[str, Trait]:
    """Those of the covariates that the person table gives."""
    sources = {"age": "year_of_birth", "sex": "gender_concept_id"}
    wanted = [column for name, column in sources.items() if name in covariates]
    if not wanted or not omop.has("person"):
        return {}
    people = _person(omop, dict.fromkeys(wanted, "number"))
    found: dict[str, Trait] = {}
    if "year_of_birth" in people:
        found["age"] = partial(_age, people["year_of_birth"])
    if "gender_concept_id" in people:
        found["sex"] = partial(sex_of, people["gender_concept_id"].map(_SEXES))
    return found


def _person(omop: Omop, optional: Columns) -> pd.DataFrame:
    rows = omop.table("person", {"person_id": "id"}, optional)
    table = rows.select("* REPLACE (person_id::VARCHAR AS person_id)").df().dropna(subset="person_id")
    return table.drop_duplicates("person_id").set_index("person_id").rename_axis("patient")


def _age(birth_years: pd.Series, patients: pd.Index, index_dates: Any) -> pd.Series:
    """The index year less the year of birth, as ATLAS has it: many CDMs hold no month or day of birth."""
    years = birth_years.reindex(patients)
    if len(unknown := patients[~(years > 0)]):
        raise InputError(f"Age needs a year_of_birth, and the person table has none for {listed(unknown)}.")
    return pd.DatetimeIndex(index_dates).year.to_numpy() - years
