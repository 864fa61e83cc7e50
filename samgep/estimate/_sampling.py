"""The review log: how many patients each reviewed chart stands for, and whether a sample looks random."""

from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import stats

from samgep._arrays import Bools, Floats
from samgep._errors import InputError, listed
from samgep._files import StrPath
from samgep.data import Cohort, read_table

LogSource: TypeAlias = pd.DataFrame | StrPath
# The chance that a truly random sample is taken for a selected one.
FALSE_ALARM = 1e-4


def has_labels(cohort: Cohort) -> Bools:
    return np.logical_or.reduceat(~np.isnan(cohort.labels), cohort.offsets[:-1])


def read_log(source: LogSource, cohort: Cohort) -> pd.DataFrame:
    """`patient`, `round`, `probability` and any notes beside them, indexed by position in the cohort."""
    log = read_table(
        source, {"patient": "id", "probability": "number"}, optional={"round": "number"}, others="text"
    )
    name = "the review log" if isinstance(source, pd.DataFrame) else f"the review log {source}"
    log = log.assign(round=log.get("round", 1))
    for bad, rule in (
        (log["patient"].isna(), "names no patient"),
        (log["patient"].duplicated(), "repeats a patient"),
        (~log["probability"].between(0, 1, "right"), "needs a probability above 0 and at most 1"),
        (~(log["round"] % 1 == 0), "needs a whole number as its round"),
    ):
        if bad.any():
            row = int(np.argmax(bad))
            raise InputError(f"Row {row + 1} of {name} (patient {log['patient'][row]}) {rule}.")
    # Read by the same rule, the two sets of ids compare equal whatever their types were.
    ids = read_table(pd.DataFrame({"patient": cohort.patients}), {"patient": "id"})["patient"]
    positions = pd.Index(ids.astype(str)).get_indexer(pd.Index(log["patient"].astype(str)))
    if (positions < 0).any():
        unknown = listed(log["patient"][positions < 0])
        raise InputError(f"Patient {unknown} is in {name}, but not in the cohort.")
    return log.assign(patient=cohort.patients[positions]).astype({"round": int}).set_axis(positions)


def chart_weights(log: pd.DataFrame, read: Bools) -> Floats:
    """How many patients each chart stands for; 0 for a chart that was not drawn or not read.

    Each round gives its own unbiased total: earlier charts count once, and its own by their inverse
    probabilities. That holds even when earlier labels chose the round (Des Raj's estimator). The rounds
    are averaged with shares under which random rounds give equal weights.
    """
    rounds = log.assign(read=read[log.index]).groupby("round")
    drawn, done = rounds.size(), rounds["read"].sum()
    pool = len(read) - drawn.cumsum() + drawn
    if (passed_over := (done == 0) & (done[::-1].cumsum()[::-1] > 0)).any():
        raise InputError(
            f"No chart of review round {passed_over.idxmax()} has a label, though later rounds do. "
            "Add that round's labels."
        )
    hand_picked = (rounds["probability"].min() == 1) & (drawn < pool)
    share = (done / pool / np.maximum(pool - done, 1e-9)).mask(hand_picked, 0.0)
    if not share.any():
        raise InputError(
            "No chart that was drawn at random has a label yet. Add the labels of the charts in the "
            "review log, or draw some with `samgep review`."
        )
    share /= share.sum()
    own, later, skipped = (
        values[log["round"]].to_numpy() for values in (share, 1 - share.cumsum(), drawn / done.clip(lower=1))
    )
    weights = np.zeros(len(read))
    weights[log.index] = (own / log["probability"].to_numpy() + later.round(12)) * skipped
    return weights * read


def telltale(traits: pd.DataFrame, reviewed: Bools) -> str | None:
    """The trait in which reviewed patients differ from the rest beyond any chance, if there is one."""
    if reviewed.all() or not reviewed.any():
        return None
    chances = {}
    for name, values in traits.items():
        if values.dtype.kind in "biuf":
            scores = stats.rankdata(values)[:, None]
        else:
            common = values.value_counts().index[:10]
            scores = np.column_stack([values == level for level in common])
        chances[str(name)] = min(_chance(score, reviewed) for score in scores.T) * scores.shape[1]
    worst = min(chances, key=lambda name: chances[name])
    return worst if chances[worst] * len(chances) < FALSE_ALARM else None


def _chance(score: Floats, reviewed: Bools) -> float:
    """The two-sided p-value of the reviewed patients' total, as a random draw from all the scores."""
    total, n = len(score), int(reviewed.sum())
    high = score > score.min()
    if len(np.unique(score)) <= 2:
        # A rare category is too skewed for the normal approximation.
        law, seen = stats.hypergeom(total, high.sum(), n), high[reviewed].sum()
        return float(2 * min(law.cdf(seen), law.sf(seen - 1)))
    spread = np.sqrt(score.var(ddof=1) * n * (1 - n / total))
    return float(2 * stats.norm.sf(abs(score[reviewed].sum() - n * score.mean()) / spread))
