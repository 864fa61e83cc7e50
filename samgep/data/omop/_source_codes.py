"""Which concept an item of a list names, when it may be a concept id or a vocabulary's own code."""

import pandas as pd

from samgep._errors import InputError, listed
from samgep.data.omop._vocabulary import Vocabulary, undotted

# National editions of ICD-10 give a code one meaning. ICD-9's V10.3 and ATC's A02 are other things.
_ICD10_EDITION = r"^(?:ICD10(?!PCS).*|CIM10|KCD\d*)$"


def identify(items: pd.DataFrame, vocabulary: Vocabulary, kinds: pd.DataFrame) -> pd.DataFrame:
    """Pairs of `item` and `concept`. Digits are a concept id if the CDM has one, unless the list says not."""
    items = items.rename_axis("item").reset_index()
    digits = items["key"].str.isdecimal().astype(bool)
    without_id = items["id"].isna()
    known = vocabulary.describe(items["key"][without_id & digits]).index
    recorded = kinds[["concept", "source", "value"]].to_numpy().ravel()
    is_id = (items["key"].isin(known) | items["key"].isin(recorded)) & ~items["is_source"]
    # Beside E11.9, 250 is as likely to be a code as an id.
    among_codes = not digits[without_id].all()
    coded = _by_code(items[without_id & (~is_id | among_codes)], vocabulary)
    both = coded["item"].map(is_id).astype(bool)
    clash = coded[both & (coded["key"] == coded["concept_code"]) & (coded["key"] != coded["concept"])]
    if len(clash):
        raise InputError(
            f"In the code list, {clash['key'].iloc[0]!r} is both a concept id and a code of "
            f"{clash['vocabulary_id'].iloc[0]}. Put ids under 'concept_id', and codes under 'concept_code'."
        )
    coded = _one_meaning(coded[~both], kinds)
    numbered = items[digits & ~items["item"].isin(coded["item"])].rename(columns={"key": "concept"})
    pairs = pd.concat([numbered[["item", "concept"]], coded[["item", "concept"]]], ignore_index=True)
    return pairs.astype({"item": int, "concept": object}).assign(value="")


def _by_code(items: pd.DataFrame, vocabulary: Vocabulary) -> pd.DataFrame:
    """The concepts with each item's code, in its vocabulary if it has one. An exact spelling comes first."""
    wanted = items[["item", "key", "vocabulary"]].assign(undotted=undotted(items["key"]).astype(object))
    found = wanted.merge(vocabulary.with_codes(items["key"]), on="undotted")
    theirs, ours = (
        undotted(found[name]).str.replace(r"[ _-]", "", regex=True)
        for name in ("vocabulary_id", "vocabulary")
    )
    found = found[found["vocabulary"].isna() | (theirs == ours)]
    exact = found["key"] == found["concept_code"]
    return found[exact | ~exact.groupby(found["item"]).transform("any")]


def _one_meaning(found: pd.DataFrame, kinds: pd.DataFrame) -> pd.DataFrame:
    """A code of several vocabularies is the one that the events have, or else the list must say."""
    family = found["vocabulary_id"].replace(_ICD10_EDITION, "ICD10", regex=True)
    in_use = found["concept"].isin(kinds["source"]) | found["concept"].isin(kinds["concept"])
    for _, options in found[family.groupby(found["item"]).transform("nunique") > 1].groupby("item"):
        families = family[options.index]
        if len(used := families[in_use[options.index]].unique()) != 1:
            raise InputError(
                f"In the code list, {options['key'].iloc[0]!r} is a code of "
                f"{listed(options['vocabulary_id'])}. Say which in a column 'vocabulary'."
            )
        found = found.drop(options.index[families != used[0]])
    return found
