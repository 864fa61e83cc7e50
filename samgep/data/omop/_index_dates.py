"""A cohort without SQL: each person enters at their first event of a concept set."""

from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from samgep._errors import InputError, listed
from samgep.data.events import Dropped, counted
from samgep.data.omop._concept_sets import ConceptSet

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

INDEX_EVENT = "index_event"


def first_events(
    database: "DuckDBPyConnection",
    events: "DuckDBPyRelation",
    items: pd.DataFrame,
    concept_set: ConceptSet,
    compared: bool,
    dropped: Dropped,
) -> pd.DataFrame:
    """Each `patient`'s `start`. If they are to be `compared`, `index_event` says which event it was."""
    groups = _groups(items, concept_set.names, compared)
    pairs = counted(items, concept_set.reach(None))
    if pairs.empty:
        raise InputError(
            f"No event has a concept of the index set: {listed(items['key'][~items['exclude']])}."
        )
    wanted = {
        "code": pairs["code"],
        "entry": pairs["item"].map(groups) if compared else pairs["code"].str[:0],
    }
    table = database.from_arrow(pa.table({name: pa.array(list(cells)) for name, cells in wanted.items()}))
    matching = events.filter("patient IS NOT NULL AND time IS NOT NULL").join(table, "code")
    firsts = matching.aggregate(
        "patient::VARCHAR AS patient, entry, min(time) AS start", "patient, entry"
    ).df()
    firsts = firsts[firsts["start"] == firsts.groupby("patient")["start"].transform("min")]
    tied = firsts["patient"].duplicated(keep=False)
    dropped.add_named("patients", "two index events at once", sorted(firsts["patient"][tied].unique()))
    firsts = firsts[~tied].sort_values("patient")
    levels = [group for group in groups.unique() if group in {*firsts["entry"]}]
    entries = firsts.pop("entry")
    return firsts.assign(**{INDEX_EVENT: pd.Categorical(entries, levels)}) if compared else firsts


def _groups(items: pd.DataFrame, names: pd.Series, compared: bool) -> pd.Series:
    """What each item is called as an index event: its feature, its concept set, or its own name."""
    included = items[~items["exclude"]]
    if included["set"].nunique() > 1:
        sets = included["set_name"].fillna(included["set"])
        if not compared:
            raise InputError(
                f"The index holds the concept sets {listed(sets.unique())}. Export one alone, or name "
                f"{INDEX_EVENT} as a covariate to compare them."
            )
        return sets
    own = included["name"].fillna(names).fillna(included["key"])
    return own.where(included["feature"] == included["key"], included["feature"])


def after_washout(
    firsts: pd.DataFrame, observed: pd.DataFrame | None, washout: float, dropped: Dropped
) -> pd.DataFrame:
    """Those whose first event lies in an observation period, at least `washout` days after its start."""
    if observed is None:
        if washout:
            raise InputError("A washout is time under observation, so it needs the observation_period table.")
        return firsts
    dropped.add(
        "patients",
        "no index event",
        observed["patient"].nunique() - firsts["patient"].isin(observed["patient"]).sum(),
    )
    pairs = firsts.merge(observed, on="patient", suffixes=("", " observed"))
    pairs = pairs[
        (pairs["start observed"] <= pairs["start"]) & ~(pairs["start"].dt.normalize() > pairs["end"])
    ]
    within = firsts["patient"].isin(pairs["patient"])
    days_before = (pairs["start"] - pairs["start observed"]) / pd.Timedelta(days=1)
    kept = firsts["patient"].isin(pairs["patient"][days_before >= washout])
    for reason, left_out in (
        ("first index event outside observation", ~within),
        (f"observed for less than {washout:g} days before the index date", within & ~kept),
    ):
        dropped.add_named("patients", reason, firsts["patient"][left_out].to_numpy())
    if not kept.any():
        raise InputError(f"No patient has an index date. Left out: {dropped}.")
    return firsts[kept]
