"""Metrics with percentile intervals from a bootstrap over patients."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from samgep._errors import InputError, listed
from samgep.data import Cohort
from samgep.metrics._matching import beside_truth
from samgep.metrics._scorer import Scorer
from samgep.stats import REPLICATES, TAILS, times_drawn

FEWEST_REPLICATES, MOST_REPLICATES = 100, 100_000


def score(
    cohort: Cohort, table: pd.DataFrame, *, cutoff: float | None = None, specificity: float | None = None
) -> dict[str, float]:
    """The estimates of `evaluate` by name, without the intervals."""
    return _estimates(Scorer(beside_truth(cohort, table), cutoff, specificity))


def evaluate(
    cohort: Cohort,
    table: pd.DataFrame,
    *,
    cutoff: float | None = None,
    specificity: float | None = None,
    replicates: int = REPLICATES,
    random_state: int = 0,
) -> pd.DataFrame:
    """Score predictions on the labelled rows: `metric`, `estimate`, and a 95% interval `low`, `high`.

    Args:
        cohort: Patients whose labels the predictions were made without.
        table: `patient`, `time`, `probability` and optionally `cumulative_probability` and
            `expected_episodes`, in any order. Every labelled row needs a prediction.
        cutoff: F1 calls a row positive from this probability upwards; 0.5 by default.
        specificity: Instead, use the lowest cut-off that has this specificity.
        replicates: Bootstrap samples of patients; at least 100.
        random_state: The seed of the bootstrap.
    """
    scorer = Scorer(beside_truth(cohort, table), cutoff, specificity)
    (samples,) = _bootstrap([scorer], replicates, random_state)
    return _with_interval(pd.Series(_estimates(scorer)), samples).reset_index()


def compare(
    cohort: Cohort,
    tables: Mapping[str, pd.DataFrame],
    *,
    cutoff: float | None = None,
    specificity: float | None = None,
    replicates: int = REPLICATES,
    random_state: int = 0,
) -> pd.DataFrame:
    """`evaluate` for several methods by name, on the same bootstrap samples.

    Adds `method`, and each method minus the first: `difference`, `difference_low` and `difference_high`.
    """
    if not tables:
        raise InputError("There are no predictions to compare.")
    scorers = []
    for name, table in tables.items():
        try:
            rows = beside_truth(cohort, table)
        except InputError as error:
            raise InputError(f"In {listed([name])}: {error}") from None
        scorers.append(Scorer(rows, cutoff, specificity))
    estimates = [pd.Series(_estimates(scorer)) for scorer in scorers]
    samples = _bootstrap(scorers, replicates, random_state)
    parts = {}
    for name, estimate, sample in zip(tables, estimates, samples, strict=True):
        paired = _with_interval(estimate - estimates[0], sample - samples[0])
        paired.columns = ["difference", "difference_low", "difference_high"]
        parts[name] = _with_interval(estimate, sample).join(paired)
    return pd.concat(parts, names=["method"]).reset_index()


def _estimates(scorer: Scorer) -> dict[str, float]:
    return {name: float(values[0]) for name, values in scorer(np.ones((scorer.n_patients, 1))).items()}


def _bootstrap(scorers: Sequence[Scorer], replicates: int, random_state: int) -> list[pd.DataFrame]:
    """For each scorer, a table of replicates by metrics."""
    if not FEWEST_REPLICATES <= replicates <= MOST_REPLICATES:
        raise InputError(
            f"The bootstrap takes {FEWEST_REPLICATES} to {MOST_REPLICATES:,} replicates, not {replicates}."
        )
    patients = scorers[0].n_patients
    parts: list[list[pd.DataFrame]] = [[] for _ in scorers]
    for weights in times_drawn(patients, scorers[0].n_cases, random_state, replicates):
        for part, scorer in zip(parts, scorers, strict=True):
            part.append(pd.DataFrame(scorer(weights)))
    # One patient resamples to itself, which would pass for a precise estimate.
    return [pd.concat(part, ignore_index=True) * (1 if patients > 1 else np.nan) for part in parts]


def _with_interval(estimate: pd.Series, samples: pd.DataFrame) -> pd.DataFrame:
    low, high = (samples.quantile(tail) for tail in TAILS)
    return pd.DataFrame({"estimate": estimate, "low": low, "high": high}).rename_axis("metric")
