"""Which charts to read next."""

from numbers import Integral
from typing import Literal, get_args

import numpy as np
import pandas as pd

from samgep._arrays import Floats, Ints
from samgep._errors import InputError, listed
from samgep.chain import Posterior
from samgep.data import Cohort
from samgep.estimate._follow_up import episode_starts
from samgep.estimate._sampling import LogSource, has_labels, read_log
from samgep.model import SAMGEP

Strategy = Literal["random", "informed"]
# Every chart keeps this share of an equal chance, which bounds its weight where the model is sure and wrong.
EQUAL_SHARE = 0.5
PATHS = 50


def next_charts(
    cohort: Cohort,
    charts: int,
    strategy: Strategy = "random",
    *,
    model: SAMGEP | None = None,
    review_log: LogSource | None = None,
    hand_picked: bool = False,
    random_state: int = 0,
) -> pd.DataFrame:
    """The review log with one more round: `patient`, `round`, `probability`.

    Args:
        cohort: All patients, with the labels gathered so far.
        charts: How many to draw. They are listed in random order, so a reader may stop early.
        strategy: "random", or "informed" to favour the charts that `model` is least sure of.
        model: For an informed round. Any fitted model keeps the estimates valid; a recent one chooses best.
        review_log: The log so far. Without one, the charts already labelled become round 0.
        hand_picked: Round 0 was not a random sample: its charts stand for themselves alone.
        random_state: The seed of the draw.
    """
    if strategy not in get_args(Strategy):
        raise InputError(f"strategy must be one of {listed(get_args(Strategy))}, not {strategy!r}.")
    log = _opening_log(cohort) if review_log is None else read_log(review_log, cohort)
    log = log.assign(probability=log["probability"].mask(hand_picked & (log["round"] == 0), 1.0))
    pool = _remaining(cohort, log, charts)
    number = int(np.max(log["round"].to_numpy(), initial=0)) + 1
    rng = np.random.default_rng([random_state, number])
    if strategy == "random":
        scores: Floats = np.ones(cohort.n_patients)
    elif model is None:
        raise InputError("An informed round needs a model. Draw the first round at random.")
    else:
        scores = _information(model.posterior(cohort), cohort, rng)
    chosen, probability = _draw(scores[pool], charts, rng)
    new = pd.DataFrame(
        {"patient": cohort.patients[pool[chosen]], "round": number, "probability": probability}
    )
    return pd.concat([log, new], ignore_index=True) if len(log) else new


def _opening_log(cohort: Cohort) -> pd.DataFrame:
    """Round 0: the charts that were labelled before any log was kept."""
    positions = np.flatnonzero(has_labels(cohort))
    probability = len(positions) / cohort.n_patients
    columns = {"patient": cohort.patients[positions], "round": 0, "probability": probability}
    return pd.DataFrame(columns, index=positions)


def _remaining(cohort: Cohort, log: pd.DataFrame, charts: int) -> Ints:
    """The patients that a further round of `charts` can draw from."""
    pool = np.setdiff1d(np.arange(cohort.n_patients), log.index)
    if not len(pool):
        raise InputError("Every chart is labelled or in the review log already.")
    if not isinstance(charts, Integral) or not 1 <= charts <= len(pool):
        raise InputError(
            f"charts must be from 1 to {len(pool):,}, the number left to review, not {charts!r}."
        )
    last = log[log["round"] == log["round"].max()]
    if len(last) and not has_labels(cohort)[last.index].any():
        raise InputError(
            f"No chart of review round {last['round'].iloc[0]} has a label yet. Add its labels to the "
            "cohort first, or delete that round's rows from the review log."
        )
    return pool


def _information(posterior: Posterior, cohort: Cohort, rng: np.random.Generator) -> Floats:
    """How much each chart would tell: the model's doubt about its having an event, and about how many.

    Variance is least when charts are drawn in proportion to the standard deviation of their errors.
    """
    ever = posterior.cumulative_probability[cohort.offsets[1:] - 1]
    begins = episode_starts(posterior.sample(PATHS, rng), cohort)
    episodes = np.add.reduceat(begins, cohort.offsets[:-1], axis=1, dtype=np.int32)
    doubts = np.array([ever * (1 - ever), episodes.var(axis=0)]) + 1e-12
    spread = np.sqrt((doubts / doubts.mean(axis=1, keepdims=True)).sum(axis=0))
    return EQUAL_SHARE + (1 - EQUAL_SHARE) * spread / spread.mean()


def _draw(scores: Floats, n: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Exactly `n` positions in random order, with their probabilities, which follow `scores` up to 1."""
    certain = np.zeros(len(scores), dtype=bool)
    probability = scores * n / scores.sum()
    while (over := ~certain & (probability > 1 - 1e-9)).any():
        certain |= over
        rest = max(scores[~certain].sum(), 1e-9)
        probability = np.where(certain, 1.0, scores * (n - certain.sum()) / rest)
    # Systematic sampling in a random order has exactly these inclusion probabilities.
    order = rng.permutation(len(scores))
    hits = np.searchsorted(np.cumsum(probability[order])[:-1], rng.random() + np.arange(n), side="right")
    chosen = rng.permutation(order[hits])
    return chosen, probability[chosen]
