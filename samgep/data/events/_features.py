"""Which codes count towards which feature."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._errors import InputError, listed
from samgep.data.events._code_lists import CodeList, read_items
from samgep.data.events._dropped import Dropped, refuse_respelled
from samgep.data.tables import Source, fold, read_table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Descendants = Callable[[pd.DataFrame], pd.DataFrame]  # a frame of codes -> pairs of code and descendant
# From the events' codes to a 0/1 matrix of codes by features, and the features' names.
Features = Callable[[pd.Index, Dropped], tuple[sparse.csr_array, pd.Index]]


def read_code_list(source: CodeList) -> pd.DataFrame:
    """Pairs of code and feature. A code is its own feature unless a `feature` column groups it."""
    items = read_items(source)
    items = with_keys(items, items["id"].fillna(items["code"]))
    return items.loc[~items["exclude"], ["key", "feature"]].rename(columns={"key": "code"})


def with_keys(items: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    """An item is a feature of its own, named by its key, unless the list groups it."""
    return items.assign(key=keys, feature=items["feature"].fillna(keys))


def keyed(items: pd.DataFrame, codes: pd.Index, descendants: Descendants | None) -> pd.DataFrame:
    """An export gives each concept's id and its source code: the key is the one that the events use."""
    by_id, by_code = items["id"].fillna(items["code"]), items["code"].fillna(items["id"])

    def n_found(keys: pd.Series) -> int:
        below = descendants(pd.DataFrame({"code": keys}))["descendant"] if descendants else keys
        return int(below.isin(codes).sum())

    return with_keys(items, by_code if by_id.equals(by_code) or n_found(by_code) > n_found(by_id) else by_id)


def feature_names(items: pd.DataFrame) -> dict[str, str]:
    named = items[(items["feature"] == items["key"]) & items["name"].notna()]
    return dict(zip(named["feature"], named["name"], strict=True))


def read_edges(source: Source) -> pd.DataFrame:
    """A concept graph: `source` and `target`, with `relation` and `weight` if the table has them.

    Args:
        source: A table whose ends may also be called `child` and `parent`, or `from` and `to`.

    Returns:
        One row for each edge, with the concepts as text.
    """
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


def listed_features(
    items: pd.DataFrame, descendants: Descendants | None, codes: pd.Index, dropped: Dropped
) -> tuple[sparse.csr_array, pd.Index]:
    """`Features` for a table of events."""
    reach = items["key"].rename("code").rename_axis("item").reset_index()
    ancestors = reach[items["descendants"].fillna(descendants is not None).to_numpy(bool)]
    if len(ancestors):
        if descendants is None:
            raise InputError(
                f"The code list asks for the descendants of {listed(ancestors['code'], 3)}, and a table of "
                "events has no vocabulary. Give a hierarchy, or ATLAS's includedConcepts.csv as the list."
            )
        below = ancestors.merge(descendants(ancestors[["code"]].astype(object)), on="code")
        reach = pd.concat([reach, below[["item"]].assign(code=below["descendant"])])
    reach = reach[reach["code"].isin(codes)]
    unseen = pd.Index(items["key"].drop(reach["item"]).unique())
    refuse_respelled(unseen, codes.difference(reach["code"]), "The code list")
    return membership(items, reach, codes, dropped, examples=codes)


def counted(items: pd.DataFrame, reach: pd.DataFrame) -> pd.DataFrame:
    """The pairs of `item` and `code` that no exclusion in the item's own concept set removes."""
    pairs = reach.join(items[["set", "exclude", "feature"]], on="item")
    barred = pairs.groupby(["set", "code"])["exclude"].transform("any")
    return pairs[~barred.to_numpy(bool)]


def membership(
    items: pd.DataFrame, reach: pd.DataFrame, codes: pd.Index, dropped: Dropped, examples: Iterable[str]
) -> tuple[sparse.csr_array, pd.Index]:
    """What `Features` gives, from the pairs of `item` and the events' `code` that each item reaches."""
    pairs, included = counted(items, reach), items[~items["exclude"]]
    unseen = pd.Index(included["key"].unique()).difference(items["key"][pairs["item"]])
    if pairs.empty:
        raise InputError(
            f"No event has a listed code: {listed(unseen, 3)}. The events have {listed(examples, 3)}."
        )
    dropped.add_named("listed codes", "in no event, so always 0", unseen)
    names = pd.Index(included["feature"].unique())
    pairs = pairs.drop_duplicates(["feature", "code"])
    cells = codes.get_indexer(pairs["code"]), names.get_indexer(pairs["feature"])
    return sparse.csr_array((np.ones(len(pairs)), cells), shape=(len(codes), len(names))), names


def column_names(features: pd.Index, taken: Iterable[str]) -> list[str]:
    """A code that is spelled like another column of the cohort, such as "time", gets a prefix."""
    reserved = {*map(fold, taken)}
    return [f"code_{name}" if fold(name) in reserved else name for name in features]
