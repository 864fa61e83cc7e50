"""Which codes count towards which feature."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._errors import InputError, listed
from samgep.data.events._dropped import Dropped, refuse_respelled
from samgep.data.events._omop import Omop
from samgep.data.tables import MISSING, Reader, Source, fold, read_table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

CodeList: TypeAlias = Source | Iterable[Any]
Descendants = Callable[[pd.DataFrame], pd.DataFrame]  # a frame of codes -> pairs of code and descendant


def read_code_list(source: CodeList, names: tuple[str, ...]) -> pd.DataFrame:
    """Pairs of code and feature. A code is its own feature unless a `feature` column groups it."""
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        source = pd.DataFrame({names[0]: pd.Series(list(source), dtype=object)})
    reader = Reader(source, {names: "text"}, {"feature": "text"})
    table = reader.frame().rename(columns={names[0]: "code"}).dropna(subset="code")
    if table.empty:
        raise InputError(f"{reader.title} lists no codes.")
    groups = table.get("feature", table["code"]).astype(object)
    return table.assign(feature=groups.mask(groups.isna() | groups.isin(MISSING), table["code"]))


def omop_descendants(cdm: Omop) -> Descendants:
    pairs = cdm.table(
        "concept_ancestor", {"ancestor_concept_id": "integer", "descendant_concept_id": "integer"}
    )
    pairs = pairs.select("ancestor_concept_id::VARCHAR AS code, descendant_concept_id::VARCHAR AS descendant")
    return lambda codes: pairs.join(cdm.database.from_df(codes), "code", how="semi").df()


def read_edges(source: Source) -> pd.DataFrame:
    """A concept graph: `source` and `target`, with `relation` and `weight` if the table has them."""
    return read_table(
        source,
        {("source", "child", "from"): "text", ("target", "parent", "to"): "text"},
        optional={("relation", "relationship"): "text", "weight": "number"},
        others=None,
    ).dropna(subset=["source", "target"], how="all")


def hierarchy_descendants(database: "DuckDBPyConnection", source: Source) -> Descendants:
    """From the edges that lead from a child to its parent: those of the relation `is_a`, or else all."""
    edges = read_edges(source).dropna(subset=["source", "target"])
    if "relation" in edges:
        edges = edges[edges["relation"].fillna("").astype(str).str.fullmatch("(?i)is[ _-]?a|subclass[ _]?of")]
    if edges.empty:
        raise InputError("The hierarchy has no edges whose relation is 'is_a'.")
    database.register("edges", edges.astype(object))
    below = """
        WITH RECURSIVE below(code, descendant) AS (
            SELECT code::VARCHAR, code::VARCHAR FROM codes
            UNION SELECT code, source FROM below JOIN edges ON target = descendant
        ) FROM below"""
    return lambda codes: database.register("codes", codes).execute(below).df()


def feature_matrix(
    code_list: pd.DataFrame, descendants: Descendants | None, codes: pd.Index, dropped: Dropped
) -> tuple[sparse.csr_array, pd.Index]:
    """A 0/1 matrix of the events' `codes` by features, and the features' names."""
    pairs = code_list.assign(descendant=code_list["code"])
    if descendants:
        pairs = pd.concat(
            [pairs, code_list.merge(descendants(code_list[["code"]].astype(object)), on="code")]
        )
    pairs = pairs[pairs["descendant"].isin(codes)]
    unseen = pd.Index(code_list["code"].unique()).difference(pairs["code"])
    refuse_respelled(unseen, codes.difference(pairs["descendant"]), "The code list")
    if pairs.empty:
        raise InputError(
            f"No event has a listed code: {listed(unseen, 3)}. The events have {listed(codes, 3)}."
        )
    dropped.add_named("listed codes", "in no event, so always 0", unseen)
    names = pd.Index(code_list["feature"].unique())
    pairs = pairs.drop_duplicates(["feature", "descendant"])
    cells = codes.get_indexer(pairs["descendant"]), names.get_indexer(pairs["feature"])
    return sparse.csr_array((np.ones(len(pairs)), cells), shape=(len(codes), len(names))), names


def column_names(features: pd.Index, taken: Iterable[str]) -> list[str]:
    """A code that is spelled like another column of the cohort, such as "time", gets a prefix."""
    reserved = {*map(fold, taken)}
    return [f"code_{name}" if fold(name) in reserved else name for name in features]
