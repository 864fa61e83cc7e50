"""Predictions beside the truth, with the weight that each row is scored by."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from samgep._errors import InputError, listed
from samgep.data import Cohort
from samgep.predictions import OUTPUTS, independent_curves, match_predictions
from samgep.sampling import Design, LogSource, answers, review_design


def beside_truth(cohort: Cohort, table: pd.DataFrame) -> pd.DataFrame:
    """The cohort's rows, sorted by patient and time, with their predictions and their true curves.

    Args:
        cohort: Patients, with labels where a chart was reviewed.
        table: Predictions for at least the labelled rows. Where its `held_out_` columns are filled, they
            replace the plain ones. Curves that it lacks are derived from `probability`.

    Returns:
        `patient`, `time` (numeric), `label`, `probability`, `cumulative_probability`, `expected_episodes`,
        the truth for the last two (`had_event` and `episodes`), and `in_sample`. The truth is missing from a
        patient's first unlabelled row onwards.
    """
    predictions = match_predictions(table, cohort, labelled_only=True)
    had_event, episodes = independent_curves(cohort.labels, cohort)
    return pd.DataFrame(
        {
            "patient": cohort.patients[cohort.row_patient],
            "time": cohort.time,
            "label": cohort.labels,
            **{name: getattr(predictions, name) for name in OUTPUTS},
            "had_event": had_event,
            "episodes": episodes,
            "in_sample": predictions.in_sample,
        }
    )


def scored_rows(
    cohort: Cohort, tables: Mapping[str, pd.DataFrame], review_log: LogSource | None = None
) -> tuple[dict[str, pd.DataFrame], str]:
    """Each table's rows that can be scored fairly, with their `weight`; and which those are, in words.

    A patient whom any table predicts in-sample is left out of all, so that they are scored alike. A chart
    with one label has it as each row's `answer`, and no `label`.
    """
    design = review_design(cohort, review_log)
    if design.read.any():
        design.check_log()
    matched = {}
    for name, table in tables.items():
        try:
            matched[name] = _checked_rows(cohort, table, design)
        except InputError as error:
            raise (InputError(f"In {listed([name])}: {error}") if name else error) from None
    marks = np.any([rows["in_sample"] for rows in matched.values()], axis=0)
    seen = np.logical_or.reduceat(marks, cohort.offsets[:-1]) & (design.weights > 0)
    weight = (design.weights * ~seen)[cohort.row_patient]
    answer = answers(cohort)
    kept = (weight > 0) & ~np.isnan(answer)
    description = design.describe()
    if seen.any():
        if len(np.unique(answer[kept])) < 2:
            raise InputError(
                f"The predictions for {seen.sum():,} of the {design.read.sum():,} reviewed patients are "
                "in-sample: their labels went into the fit, so their scores would overstate its accuracy. "
                "Score held-out predictions: the predictions.csv of `samgep fit`, or "
                "`model.cross_validated_`. Or score patients whom the model has not seen."
            )
        description += f" {seen.sum():,} of them went into the fit, and are left out of the scores."
    return {
        name: rows[kept].assign(weight=weight[kept], answer=answer[kept]) for name, rows in matched.items()
    }, description


def _checked_rows(cohort: Cohort, table: pd.DataFrame, design: Design) -> pd.DataFrame:
    rows = beside_truth(cohort, table)
    if not rows["in_sample"].any():
        design.check_held_out(rows["probability"].to_numpy())
    return rows
