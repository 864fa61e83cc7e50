"""The supplement's feature embedding, from dated events."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from scipy import sparse

from samgep._errors import InputError, listed
from samgep.embeddings._decompose import project_on_eigenvectors
from samgep.embeddings._embedding import Embedding
from samgep.embeddings._pmi import EIGENVECTORS, pmi_of_pairs

if TYPE_CHECKING:
    from samgep.data.events import CodeList
    from samgep.data.tables import Source


def embed(
    events: Source,
    *,
    features: CodeList | None = None,
    descendants: bool = False,
    window: str | float = "week",
    dimensions: int = 10,
    patient: str = "patient",
    time: str = "time",
    code: str = "code",
) -> Embedding:
    """PMI-SVD-PCA vectors for `SAMGEP(embeddings=...)`, from the whole record of many patients.

    Two codes co-occur when one chart has them at most `window` apart. Every code gets up to 1,000
    dimensions from the eigenvectors of the PMI matrix; PCA over the features leaves `dimensions`.

    Args:
        events: a table of patient, time and code, or an OMOP CDM (a folder or a DuckDB file).
        features: the codes to return, as a list or a table; by default, all. A table's `feature`
            column groups codes as it does for a cohort, and a group gets its codes' mean vector.
        descendants: for OMOP, a listed concept also stands for its descendants, as in a cohort.
        window: such as "week" or "30 days"; a number, if the times are numbers.
        dimensions: the most dimensions to return.
        patient: the table's column of patient ids.
        time: its column of dates or times.
        code: its column of codes.

    Returns:
        A vector for each feature.
    """
    from samgep.data.events import read_code_list
    from samgep.data.omop import concept_members, is_omop
    from samgep.embeddings._windows import open_events, open_omop

    if not 1 <= dimensions <= EIGENVECTORS:
        raise InputError(f"dimensions must be between 1 and {EIGENVECTORS}, not {dimensions}.")
    if isinstance(events, str | os.PathLike) and is_omop(Path(events)):
        wanted = None if features is None else concept_members(events, features, descendants)
        opened = open_omop(events)
    elif descendants:
        raise InputError("Descendants come from an OMOP vocabulary, and these events have none.")
    else:
        wanted = None if features is None else read_code_list(features)
        opened = open_events(events, patient=patient, time=time, code=code)
    with opened as loaded:
        codes, pairs = loaded.concepts, loaded.pairs_within(window)
    if not sparse.triu(pairs, 1).nnz:
        raise InputError(f"No chart has two different codes within the window ({window}).")
    vectors = pd.DataFrame(project_on_eigenvectors(pmi_of_pairs(pairs), EIGENVECTORS), index=codes)

    if wanted is not None:
        wanted = wanted.drop_duplicates(["code", "feature"])
        if not wanted["code"].isin(codes).any():
            raise InputError(f"No feature is among the events' codes, which look like {listed(codes[:3])}.")
        vectors = vectors.reindex(wanted["code"]).groupby(wanted["feature"].to_numpy()).mean()
        if len(unseen := vectors.index[vectors[0].isna()]):
            warnings.warn(
                f"No event has {listed(unseen)}: such features co-occur with nothing, and share one vector.",
                stacklevel=2,
            )
    initial = Embedding(vectors.index, vectors.fillna(0).to_numpy())
    return Embedding(initial.names, initial.for_features(initial.names, dimensions))
