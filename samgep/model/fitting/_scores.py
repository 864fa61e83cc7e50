"""The cross-validated performance of the blend and of each member."""

from dataclasses import replace

import numpy as np

from samgep._arrays import Floats
from samgep._threads import in_parallel
from samgep.model.fitted import Refits, Score
from samgep.model.fitting._chart_labels import last_rows
from samgep.model.fitting._study import Study
from samgep.model.members import Records
from samgep.stats import RowScores, bootstrap

METRICS = ("auc", "average_precision", "brier")


def cross_validated_scores(study: Study, refits: Refits, members: list[str]) -> tuple[Score, ...]:
    """Over the charts that the design drew, with its weights. Empty where they are too few to hold out."""
    patients = study.records.reviewed & (study.chart_weights > 0)
    if not patients.any() or not refits.blends:
        return ()
    records, fold = study.records.of_patients(patients), study.fold[patients]
    if not records.has_both_classes:
        return ()
    labels, by_then = records.labels, np.zeros(records.n_rows, dtype=bool)
    if study.answers is not None:
        # A chart with one label is scored once, by the chance of the phenotype by its last row.
        covered = ~np.isnan(study.answers[study.records.rows_of(patients)])
        last = last_rows(covered, records.offsets)
        by_then[last[last >= 0]] = True
        labels = np.where(by_then | (last < 0)[records.row_patient], labels, np.nan)
    records = replace(records, labels=labels)
    names = [name for name in members if refits.has(name)]

    def score(member: str | None) -> list[Score]:
        posterior = refits.posterior(records, fold, member)
        probability = np.where(by_then, posterior.cumulative_probability, posterior.probability)
        table = _with_intervals(records, probability, study.chart_weights[patients], study.seed)
        return [
            Score(member or "blend", name, *row) for name, row in zip(METRICS, table.tolist(), strict=True)
        ]

    return tuple(row for rows in in_parallel(score, [None, *names], "Scoring") for row in rows)


def _with_intervals(records: Records, probability: Floats, weights: Floats, seed: int) -> Floats:
    """Metrics by (estimate, low, high)."""
    known, count = records.is_labelled, records.n_patients
    labels, patient, probability = records.labels[known], records.row_patient[known], probability[known]
    scores = RowScores(labels, probability, patient, count)
    estimates, samples = bootstrap(scores, weights, seed, cells=int(labels.sum()))
    return np.column_stack([estimates, *scores.limits(samples, weights, seed)])
