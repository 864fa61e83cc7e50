"""From a few seed concepts to a feature list."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from samgep._errors import InputError, listed
from samgep.embeddings import Embedding
from samgep.mce._training import unit_rows

Names: TypeAlias = Mapping[str, str] | pd.Series


class Recommender:
    """An embedding and its concepts' names, ready for many queries."""

    def __init__(self, embedding: Embedding | pd.DataFrame, names: Names | None = None) -> None:
        self._embedding = Embedding.of(embedding)
        self._directions = unit_rows(self._embedding.vectors)
        codes = self._embedding.names
        named = pd.Series(dict({} if names is None else names.items()), dtype=object).rename(index=str)
        self._concepts = pd.DataFrame({"concept": codes, "name": named.reindex(codes).fillna("").to_numpy()})
        self._concepts = self._concepts.astype(str)
        self._text = (self._concepts["concept"] + " " + self._concepts["name"]).str.lower()

    def recommend(self, seeds: Iterable[object] | str, top: int = 50) -> pd.DataFrame:
        """See `recommend`."""
        rows = pd.unique(self._embedding.positions([seeds] if isinstance(seeds, str | int) else seeds))
        if not len(rows):
            raise InputError("Give at least one seed concept.")
        if top < 1:
            raise InputError(f"top must be 1 or more, not {top}.")
        query = unit_rows(self._embedding.vectors[rows].sum(axis=0, keepdims=True))[0]
        if not query.any():
            seeds = listed(self._embedding.names[rows])
            raise InputError(f"Nothing is near {seeds}: the embedding gives these seeds no direction.")
        table = self._concepts.assign(
            similarity=(self._directions @ query).astype(float).round(6), seed=False
        )
        table.loc[rows, "seed"] = True
        nearest = table[~table["seed"]].nlargest(top, "similarity", keep="all")
        nearest = nearest.sort_values(["similarity", "concept"], ascending=[False, True]).head(top)
        return pd.concat([table.loc[rows], nearest], ignore_index=True)

    def search(self, words: str, top: int = 20) -> pd.DataFrame:
        """Concepts whose code or name holds every word: an exact code first, then the shortest names."""
        text = self._text
        for word in words.lower().split():
            text = text[text.str.contains(word, regex=False)]
        found = self._concepts.loc[text.index]
        exact = found["concept"].str.lower() == words.strip().lower()
        return found.iloc[np.lexsort((text.str.len(), ~exact))[:top]].reset_index(drop=True)


def recommend(
    embedding: Embedding | pd.DataFrame,
    seeds: Iterable[object] | str,
    top: int = 50,
    names: Names | None = None,
) -> pd.DataFrame:
    """The seeds, then the `top` concepts nearest to their summed vector: a cohort's `features`.

    The columns are concept, name, similarity (the cosine) and seed (true for the seeds themselves).
    `names` maps concepts to names, as `read_names` gives them.
    """
    return Recommender(embedding, names).recommend(seeds, top)
