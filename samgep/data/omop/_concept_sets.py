"""From the items of a concept list to the concepts that they stand for, and the events that have those."""

import pandas as pd

from samgep._files import StrPath
from samgep.data.events import CodeList, Dropped, connect, counted, read_items, with_keys
from samgep.data.omop._source_codes import identify
from samgep.data.omop._tables import Omop
from samgep.data.omop._vocabulary import MAPS_TO, MAPS_TO_VALUE, SUBSUMES, Vocabulary, undotted

_HAVE_VALUES = ("measurement", "observation")


def read_concept_set(source: CodeList, descendants: bool) -> pd.DataFrame:
    """`read_items`, keyed by concept id where there is one. A list's own flags outrank `descendants`.

    `is_open` marks the items of a user's own list, in which a concept stands for what it plainly means.
    """
    items = read_items(source)
    items = with_keys(items, items["id"].fillna(items["code"]))
    is_open = items["descendants"].isna() & (items["set"] == "")
    return items.assign(is_open=is_open, descendants=items["descendants"].fillna(descendants).astype(bool))


def needed_details(*concept_sets: pd.DataFrame) -> list[str]:
    """Which of `DETAILS` the events need for these sets."""
    items = pd.concat(concept_sets)
    texts = items["id"].isna() & (items["is_source"] | ~items["key"].str.isdecimal())
    return ["source", "value", "text"] if texts.any() else ["source", "value"]


def split_codes(codes: pd.Index) -> pd.DataFrame:
    """The `concept`, `domain`, `source`, `value` and `text` in each detailed `code` of `Omop.events`."""
    names = ["concept", "domain", "source", "value", "text"]
    kinds = pd.DataFrame(
        [[*code.split("|", len(names) - 1), ""][: len(names)] for code in codes], columns=names
    )
    for name in ("source", "value"):
        kinds[name] = kinds[name].astype(str).str.removesuffix(".0").replace("0", "")
    return kinds.assign(code=codes).astype(object)


def concept_members(cdm: StrPath, features: CodeList, descendants: bool = False) -> pd.DataFrame:
    """Pairs of `code` and `feature`, as `read_code_list` gives them, through a CDM's vocabulary."""
    items = read_concept_set(features, descendants)
    with connect() as database:
        members = ConceptSet(
            items, Vocabulary(Omop(database, cdm), Dropped()), split_codes(pd.Index([]))
        ).members
    pairs = counted(items, members.rename(columns={"concept": "code"}))
    own = items.assign(code=items["key"])[~items["exclude"] & ~items["feature"].isin(pairs["feature"])]
    return pd.concat([pairs.sort_values("item"), own])[["code", "feature"]].drop_duplicates()


class ConceptSet:
    """A list, resolved as ATLAS resolves one, and with source codes led to their standard concepts.

    Args:
        items: What `read_concept_set` gives.
        vocabulary: The CDM's.
        kinds: The distinct kinds of event that the CDM has, from `split_codes`.

    Attributes:
        members: Each `item`'s concepts: `concept`, and the `value` that must go with it, if any.
        names: The name of each item that the vocabulary knows.
    """

    def __init__(self, items: pd.DataFrame, vocabulary: Vocabulary, kinds: pd.DataFrame) -> None:
        self._items, self._vocabulary, self._kinds = items, vocabulary, kinds
        listed_concepts = identify(items, vocabulary, kinds)
        self._described = vocabulary.describe(listed_concepts["concept"].unique())
        names = listed_concepts["concept"].map(self._described["concept_name"])
        self.names = names.groupby(listed_concepts["item"]).first().dropna()
        members = self._with_descendants(self._with_standard(listed_concepts))
        if (mapped := members[self._flag(members, "mapped")]).size:
            vocabulary.require_relationships()
            sources = vocabulary.related(mapped["concept"].unique(), MAPS_TO, backwards=True)
            members = pd.concat([members, _step(mapped, sources)])
        self.members = members.drop_duplicates()

    def reach(self, dropped: Dropped | None) -> pd.DataFrame:
        """Pairs of `item` and an event's `code`. Given `dropped`, a concept may be found as a value too."""
        kinds, members = self._kinds, self.members
        own = members.merge(kinds, on="concept", suffixes=(" wanted", ""))
        wanted = own["value wanted"]
        found = [own[(wanted == "") | (wanted == own["value"]) | ~own["domain"].isin(_HAVE_VALUES)]]

        def where(column: str, among: pd.DataFrame, rows: pd.DataFrame = kinds) -> pd.DataFrame:
            return among[["item", "concept"]].merge(
                rows[[column, "code"]], left_on="concept", right_on=column
            )

        def unseen() -> pd.DataFrame:
            seen = pd.concat([pairs["item"] for pairs in found])
            return members[~members["item"].isin(seen) & ~self._flag(members, "exclude")]

        # An event that the CDM left unmapped, and then a concept that occurs only as a source.
        found.append(where("source", members, kinds[kinds["concept"] == "0"]))
        found.append(where("source", unseen()))
        # A CDM's vocabulary may lack ICD, while its events still have the codes as they were recorded.
        unknown = self._items[self._items["id"].isna()].drop(pd.concat(found)["item"], errors="ignore")
        texts = pd.DataFrame({"item": unknown.index, "concept": undotted(unknown["key"])})
        found.append(where("text", texts, kinds.assign(text=undotted(kinds["text"]))))
        # Only as a last resort: beside its own events, a disease as a value is a history or a relative's.
        if dropped is not None:
            found.append(where("value", unseen()))
            reason = "no event's own concept, so counted where they are its value"
            dropped.add_named(
                "listed codes", reason, self._items["key"][found[-1]["item"].unique()].to_numpy()
            )
        return pd.concat([pairs[["item", "code"]] for pairs in found]).astype({"item": int}).drop_duplicates()

    def _flag(self, members: pd.DataFrame, name: str) -> pd.Series:
        return members["item"].map(self._items[name]).astype(bool)

    def _with_standard(self, members: pd.DataFrame) -> pd.DataFrame:
        """Add the standard concepts that source concepts map to. ATLAS's exclusions stay as they are."""
        standard = members["concept"].map(self._described["standard_concept"]).isin(("S", "C"))
        undescribed = ~members["concept"].isin(self._described.index)
        standard |= undescribed & members["concept"].isin(self._kinds["concept"])
        is_open = self._flag(members, "is_open")
        sources = members[~standard & (is_open | ~self._flag(members, "exclude"))]
        # concept_ancestor holds no source concept, so the codes under E11 come from ICD's own hierarchy.
        parents = sources[self._flag(sources, "descendants") & self._flag(sources, "is_open")]
        parents = parents[parents["concept"].isin(self._described.index)]
        while len(parents):
            children = _step(parents, self._vocabulary.related(parents["concept"].unique(), SUBSUMES))
            merged = pd.concat([sources, children], ignore_index=True).drop_duplicates()
            sources, parents = merged, merged[merged.index >= len(sources)]
        concepts = sources["concept"].unique()
        # "History of X" maps to the concept "History of event", with X as its value.
        values = self._vocabulary.related(concepts, MAPS_TO_VALUE).rename(columns={"other": "value"})
        valued = sources.drop(columns="value").merge(values, how="left").fillna({"value": ""})
        return pd.concat([members, sources, _step(valued, self._vocabulary.related(concepts, MAPS_TO))])

    def _with_descendants(self, members: pd.DataFrame) -> pd.DataFrame:
        """Events name products, so in an open list an ingredient or a class stands for its descendants."""
        members = members.drop_duplicates().reset_index(drop=True)
        asked = self._flag(members, "descendants")
        if asked.any():
            self._vocabulary.require_ancestry()
        described = self._vocabulary.describe(members["concept"].unique()).reindex(members["concept"])
        classes, flags = (described[name].to_numpy() for name in ("concept_class_id", "standard_concept"))
        is_open = self._flag(members, "is_open")
        general = asked | (is_open & ((classes == "Ingredient") | (flags == "C")))
        # With no concept table to say so, an ingredient is what has no events, but has drugs below it.
        drugs = self._kinds["concept"][self._kinds["domain"] == "drug"]
        maybe = is_open & ~general & pd.isna(classes) & ~members["concept"].isin(self._kinds["concept"])
        maybe &= len(drugs) > 0
        below = self._vocabulary.descendants(members["concept"][general | maybe].unique())
        products = _step(members[maybe], below[below["other"].isin(drugs)])
        return pd.concat([members, _step(members[general], below), products], ignore_index=True)


def _step(members: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """The members, with each `concept` replaced by those that it is paired with."""
    moved = members.astype({"concept": object}).merge(pairs, on="concept")
    return moved.assign(concept=moved.pop("other"))[["item", "concept", "value"]]
