"""All that a fit leaves behind, and all that a model file holds. None of it is a patient's id or row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep._progress import quiet, track
from samgep.data import Cohort
from samgep.model._blend import Blend
from samgep.model._cross_fit import Refits
from samgep.model._encoding import Encoding
from samgep.model._labels import implied_labels
from samgep.model.members import Records

OUTPUTS = ("probability", "cumulative_probability", "expected_episodes")
# A cohort with more rows than this is encoded and scored in parts, so that its counts are not held twice.
PART_ROWS = 1_000_000
# Taking a part costs a pass over all rows, so their number is bounded.
MOST_PARTS = 16


@dataclass(frozen=True)
class Size:
    """Of the whole training cohort. `weighted` if its charts had unequal chances of review."""

    patients: int
    rows: int
    reviewed_patients: int
    labelled_rows: int
    case_rows: int
    weighted: bool = False


@dataclass(frozen=True)
class Score:
    member: str
    metric: str
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Fitted:
    """The names of these fields, and of their own fields in turn, are the file's format.

    Attributes:
        published: Whether the estimator is `SAMGEP.paper()`.
        parameters: Its settings, but for the embeddings.
        own_embeddings: Whether the user gave the embeddings.
        vectors: The embeddings of the features.
        scores: The cross-validated performance; None until it is first asked for.
        refits: The blends behind the scores, kept so that estimates need not fit them again.
        drawn_seed: The seed that was used, where `random_state` is None.
    """

    published: bool
    parameters: dict[str, Any]
    own_embeddings: bool
    encoding: Encoding
    vectors: Floats
    blend: Blend
    size: Size
    scores: tuple[Score, ...] | None = None
    refits: Refits | None = None
    drawn_seed: int = 0

    def predict(
        self, cohort: Cohort, given_labels: bool = False, past_only: bool = False, member: str | None = None
    ) -> pd.DataFrame:
        def outputs(part: Cohort, _: slice) -> Floats:
            return self.blend.outputs(self.records(part, given_labels, past_only), past_only, member)

        check_cohort(cohort)
        return prediction_table(cohort, in_parts(cohort, outputs))

    def records(self, cohort: Cohort, given_labels: bool = False, past_only: bool = False) -> Records:
        check_cohort(cohort)
        labels = np.full(cohort.n_rows, np.nan)
        if given_labels:
            labels = implied_labels(cohort, self.parameters["phenotype"] == "onset")
        # What a label implies for earlier rows is news from the future.
        labels = cohort.labels if given_labels and past_only else labels
        return replace(self.encoding.encode(cohort, past_only), labels=labels)


def prediction_table(cohort: Cohort, outputs: Floats) -> pd.DataFrame:
    return cohort.table(**dict(zip(OUTPUTS, outputs.T, strict=True)))


def in_parts(cohort: Cohort, predict: Callable[[Cohort, slice], Floats]) -> Floats:
    """The rows that `predict` gives for each run of patients, which it gets as a cohort and as positions."""
    count = min(-(-cohort.n_rows // PART_ROWS), MOST_PARTS)
    if count == 1:
        return predict(cohort, slice(None))
    cuts = np.unique(np.searchsorted(cohort.offsets, np.linspace(0, cohort.n_rows, count + 1)))
    parts = []
    for start, stop in track(list(pairwise(cuts)), "Predicting"):
        with quiet():
            parts.append(predict(cohort.select(cohort.patients[start:stop]), slice(start, stop)))
    return np.concatenate(parts)


def check_cohort(cohort: object) -> None:
    if not isinstance(cohort, Cohort):
        raise InputError(
            f"Expected a Cohort, not {type(cohort).__name__}. Make one with samgep.Cohort(frame)."
        )
