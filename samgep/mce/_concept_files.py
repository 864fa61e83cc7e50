"""Concept sets and concept names, from tables."""

import os
from pathlib import Path

import pandas as pd

from samgep._errors import InputError
from samgep.data import Omop, connect, is_omop, read_table
from samgep.data.tables import Source, fold

CONCEPT = ("concept", "code", "concept_id")


def read_sets(source: Source) -> dict[str, list[str]]:
    """Each set's concepts, from a table with one row per member: `concept`, and `set` or `phenotype`.

    With both `set_id` and `set_name`, the id tells sets apart and the name labels them.
    Set names that differ only in letter case or spacing are one set.

    Args:
        source: A file or a DataFrame.

    Returns:
        Each set's name, with its concepts.
    """
    table = read_table(
        source,
        {CONCEPT: "text", ("set", "set_id", "phenotype", "set_name"): "text"},
        others="text",
    )
    if (orphans := table["set"].isna() & table["concept"].notna()).any():
        raise InputError(f"The concept {table['concept'][orphans].iloc[0]!r} is on a row that names no set.")
    groups = table.groupby(table["set"].map(fold, na_action="ignore"))
    labels = groups["set"].first()
    for column in table.columns[table.columns.str.fullmatch(r"(?i)set[ _]?name")]:
        names = groups[column].first().fillna(labels)
        labels = names.where(~names.duplicated(keep=False), names + " (" + labels + ")")
    return {labels[key]: codes.dropna().unique().tolist() for key, codes in groups["concept"]}


def read_names(source: Source) -> pd.Series:
    """The concepts' names, for the recommender.

    Args:
        source: A table of `concept` and `name`, or an OMOP CDM.

    Returns:
        The names, indexed by concept.
    """
    if isinstance(source, str | os.PathLike) and is_omop(Path(source)):
        with connect() as database:
            concepts = Omop(database, source).table(
                "concept", {"concept_id": "integer", "concept_name": "text"}
            )
            table = concepts.select("concept_id::VARCHAR AS concept, concept_name AS name").df()
    else:
        table = read_table(
            source, {CONCEPT: "text", ("name", "concept_name", "description"): "text"}, others=None
        )
    return table.dropna().drop_duplicates("concept").set_index("concept")["name"]
