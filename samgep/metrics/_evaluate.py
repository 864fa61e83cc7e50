"""Metrics, weighted by the review design, with intervals that allow for a patient's rows being alike."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from samgep._arrays import Floats
from samgep._errors import InputError, seed_of
from samgep.data import Cohort
from samgep.metrics._matching import scored_rows
from samgep.metrics._scorer import Scorer
from samgep.sampling import LogSource
from samgep.stats import REPLICATES, bootstrap, percentile_limits

FEWEST_REPLICATES, MOST_REPLICATES = 100, 100_000


def score(
    cohort: Cohort,
    table: pd.DataFrame,
    *,
    cutoff: float | None = None,
    specificity: float | None = None,
    review_log: LogSource | None = None,
) -> dict[str, float]:
    """The estimates of `evaluate`, without the intervals.

    Args:
        cohort: Patients, with labels where a chart was reviewed.
        table: Predictions that were made without those labels.
        cutoff: A row is called positive from this probability upwards; 0.5 by default.
        specificity: Instead, use the lowest cut-off that has this specificity.
        review_log: How the charts were drawn. By default, the cohort's own log.

    Returns:
        Each metric by name.
    """
    scorer = Scorer(scored_rows(cohort, {"": table}, review_log)[0][""], cutoff, specificity)
    return {name: float(values[0]) for name, values in scorer(scorer.weights[:, None]).items()}


def evaluate(
    cohort: Cohort,
    table: pd.DataFrame,
    *,
    cutoff: float | None = None,
    specificity: float | None = None,
    review_log: LogSource | None = None,
    replicates: int = REPLICATES,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Score predictions on the labelled rows.

    Args:
        cohort: Patients, with labels where a chart was reviewed.
        table: `patient`, `time`, `probability` and optionally `cumulative_probability` and
            `expected_episodes`, in any order. Every labelled row needs a prediction. Patients who are
            marked `in_sample` are left out, and the table is refused if no others remain.
        cutoff: For F1, sensitivity, specificity, PPV and NPV, a row is called positive from this probability
            upwards, and a patient if any row is. It is 0.5 by default.
        specificity: Instead, use the lowest cut-off that has this specificity by period.
        review_log: How the charts were drawn, which gives their weights. By default, the cohort's own log.
        replicates: Bootstrap samples of patients; at least 100.
        random_state: The seed of the bootstrap.

    Returns:
        `metric`, `estimate`, and a 95% interval `low`, `high`. `attrs["description"]` says which charts were
        scored.

    Example:
        >>> import pandas as pd, samgep
        >>> frame = pd.DataFrame({"patient": range(5), "time": 1, "code": 1, "label": [1, 1, 0, 0, 0]})
        >>> table = frame[["patient", "time"]].assign(probability=[0.9, 0.4, 0.6, 0.2, 0.1])
        >>> scores = samgep.evaluate(samgep.Cohort(frame), table).set_index("metric")
        >>> scores.loc["sensitivity"].round(2).tolist()
        [0.5, 0.09, 0.91]
    """
    scores = compare(
        cohort,
        {"": table},
        cutoff=cutoff,
        specificity=specificity,
        review_log=review_log,
        replicates=replicates,
        random_state=random_state,
    )
    return scores[["metric", "estimate", "low", "high"]]


def compare(
    cohort: Cohort,
    tables: Mapping[str, pd.DataFrame],
    *,
    cutoff: float | None = None,
    specificity: float | None = None,
    review_log: LogSource | None = None,
    replicates: int = REPLICATES,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """`evaluate` for several methods, on the same patients and the same bootstrap samples.

    Args:
        cohort: Patients, with labels where a chart was reviewed.
        tables: Each method's predictions, by name.
        cutoff: A row is called positive from this probability upwards; 0.5 by default.
        specificity: Instead, use each method's lowest cut-off that has this specificity.
        review_log: How the charts were drawn. By default, the cohort's own log.
        replicates: Bootstrap samples of patients; at least 100.
        random_state: The seed of the bootstrap.

    Returns:
        `method`, the columns of `evaluate`, and each method minus the first: `difference`, `difference_low`
        and `difference_high`.
    """
    if not tables:
        raise InputError("There are no predictions to compare.")
    if not FEWEST_REPLICATES <= replicates <= MOST_REPLICATES:
        raise InputError(
            f"The bootstrap takes {FEWEST_REPLICATES} to {MOST_REPLICATES:,} replicates, not {replicates}."
        )
    matched, description = scored_rows(cohort, tables, review_log)
    scorers = [Scorer(rows, cutoff, specificity) for rows in matched.values()]
    weights = scorers[0].weights
    names = pd.Index(list(scorers[0](weights[:, None])), name="metric")

    def every_metric(weightings: Floats) -> Floats:
        return np.array([values for scorer in scorers for values in scorer(weightings).values()])

    seed = seed_of(random_state)
    stacked = bootstrap(every_metric, weights, seed, replicates, scorers[0].n_cases)
    estimates, samples = (np.split(values, len(scorers)) for values in stacked)
    parts = {}
    for method, scorer, estimate, sample in zip(tables, scorers, estimates, samples, strict=True):
        own = scorer.limits(pd.DataFrame(sample, names), seed)
        own.insert(0, "estimate", estimate)
        low, high = percentile_limits(sample - samples[0])
        parts[method] = own.assign(
            difference=estimate - estimates[0], difference_low=low, difference_high=high
        )
    scores = pd.concat(parts, names=["method"]).reset_index()
    scores.attrs["description"] = description
    return scores
