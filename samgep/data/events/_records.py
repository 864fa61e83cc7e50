"""What a source knows of its patients, before time is cut into periods."""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from samgep._errors import InputError
from samgep.data.events._code_lists import CodeList, read_items
from samgep.data.events._database import load_events, load_visits
from samgep.data.events._dropped import Dropped
from samgep.data.events._features import (
    Features,
    feature_names,
    hierarchy_descendants,
    keyed,
    listed_features,
)
from samgep.data.events._meds import Trait, meds_names, split_meds
from samgep.data.tables import Source

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation


@dataclass
class Records:
    """Events, and whatever else their source holds. In the DataFrames, `patient` is text.

    Attributes:
        events: In the form of `load_events`.
        visits: The same, without codes.
        observed: The only times at which anything could be recorded: `patient`, `start` and `end`.
        deaths: `patient` and `time`, one row a patient.
        names: The name of each code or feature that has one.
        features: Which codes count towards which feature, or None if each code is a feature.
        traits: The covariates that need no follow-up table, such as age and sex.
    """

    events: "DuckDBPyRelation"
    visits: "DuckDBPyRelation | None" = None
    observed: pd.DataFrame | None = None
    deaths: pd.DataFrame | None = None
    names: dict[str, str] = field(default_factory=dict)
    features: Features | None = None
    traits: dict[str, Trait] = field(default_factory=dict)


def read_records(
    database: "DuckDBPyConnection",
    events: Source,
    patient: dict[str, str],
    time: str,
    code: str,
    count: str,
    visit: str | None,
    visits: Source | None,
    features: CodeList | None,
    hierarchy: Source | None,
    dropped: Dropped,
) -> Records:
    """The records in a table of events. `patient` is what `patient_columns` gives."""
    if visit and visits is not None:
        raise InputError("Give a column of visit ids or a table of visits, not both.")
    if hierarchy is not None and features is None:
        raise InputError("Descendants count towards listed codes: give a list of features.")
    items = None if features is None else read_items(features)
    below = None if hierarchy is None else hierarchy_descendants(database, hierarchy)
    rows, deaths, traits = split_meds(
        load_events(database, events, patient["events"], time, code, count, visit), dropped
    )
    records = Records(rows, deaths=deaths, names=meds_names(events), traits=traits)
    if visits is not None:
        records.visits = load_visits(database, visits, patient["visits"], time)
    elif visit:
        first_events = "patient, min(time) AS time, NULL AS code, 1.0::DOUBLE AS count"
        records.visits = rows.filter("visit IS NOT NULL").aggregate(first_events, "patient, visit")
    if items is not None:
        items = keyed(items, pd.Index(rows.select("code").distinct().df()["code"].dropna()), below)
        records.features = partial(listed_features, items, below)
        records.names |= feature_names(items)
    return records
