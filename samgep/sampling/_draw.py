"""Adding a round to the review log."""

from collections.abc import Callable
from numbers import Integral

import numpy as np
import pandas as pd

from samgep._arrays import Floats, Ints
from samgep._errors import InputError
from samgep.data import Cohort
from samgep.sampling._frame import frame_columns, id_hashes
from samgep.sampling._log import has_labels, id_texts


def draw_round(
    cohort: Cohort,
    log: pd.DataFrame | None,
    charts: int,
    scores: Callable[[], Floats],
    hand_picked: bool,
    seed: int,
) -> pd.DataFrame:
    """The log with `charts` more patients, drawn in proportion to their scores.

    The scores may be costly, so they are asked for only once the round is known to be possible.
    """
    hashes = id_hashes(id_texts(cohort))

    def rows(positions: Ints, number: int, probability: Floats | float) -> pd.DataFrame:
        columns = {"patient": cohort.patients[positions], "round": number, "probability": probability}
        return pd.DataFrame(columns | frame_columns(hashes, len(positions)), index=positions)

    if log is None:
        # Round 0 has the charts that were labelled before any log was kept.
        labelled = np.flatnonzero(has_labels(cohort))
        log = rows(labelled, 0, len(labelled) / cohort.n_patients)
    log = log.assign(probability=log["probability"].mask(hand_picked & (log["round"] == 0), 1.0))
    pool = _remaining(cohort, log, charts)
    number = int(np.max(log["round"].to_numpy(), initial=0)) + 1
    chosen, probability = draw(scores()[pool], charts, np.random.default_rng([seed, number]))
    new = rows(pool[chosen], number, probability)
    return (pd.concat([log, new]) if len(log) else new).reset_index(drop=True)


def _remaining(cohort: Cohort, log: pd.DataFrame, charts: int) -> Ints:
    """The patients that a further round of `charts` can draw from."""
    pool = np.setdiff1d(np.arange(cohort.n_patients), log.index)
    if not len(pool):
        raise InputError("Every chart is labelled or in the review log already.")
    if not isinstance(charts, Integral) or not 1 <= charts <= len(pool):
        raise InputError(
            f"charts must be from 1 to {len(pool):,}, the number left to review, not {charts!r}."
        )
    last = log[(log["round"] == log["round"].max()) & (log.index >= 0)]
    if len(last) and not has_labels(cohort)[last.index].any():
        raise InputError(
            f"No chart of review round {last['round'].iloc[0]} has a label yet. Add its labels first, as "
            "with `samgep review --filled`, and draw from the labelled table. Or delete that round's rows "
            "from the review log."
        )
    return pool


def draw(scores: Floats, n: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Exactly `n` positions in random order, with their probabilities, which follow `scores` up to 1."""
    certain = np.zeros(len(scores), dtype=bool)
    probability = scores * n / scores.sum()
    while (over := ~certain & (probability > 1 - 1e-9)).any():
        certain |= over
        rest = max(scores[~certain].sum(), 1e-9)
        probability = np.where(certain, 1.0, scores * (n - certain.sum()) / rest)
    # Systematic sampling has exactly these inclusion probabilities in any order. In order of score, with
    # ties at random, it also gives each band of scores its due number of charts.
    order = rng.permutation(len(scores))
    order = order[np.argsort(scores[order], kind="stable")]
    hits = np.searchsorted(np.cumsum(probability[order])[:-1], rng.random() + np.arange(n), side="right")
    chosen = rng.permutation(order[hits])
    return chosen, probability[chosen]
