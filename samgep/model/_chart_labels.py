"""Charts with one label each: the phenotype was present in some of these rows, or in none.

The members learn from rows, so each such case's likeliest rows are labelled for them first. A linear score
that separates the cases' rows from the controls' places the phenotype, and is then estimated again.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.special import logit

from samgep._arrays import Bools, Floats, Ints
from samgep.chain import Chain
from samgep.data import Cohort
from samgep.model.members import Records
from samgep.stats import gram

ROUNDS = 6
# The ridge on the score's weights, in typical variances, at 100 rows of cases. It falls as they grow.
RIDGE, RIDGE_ROWS = 3.0, 100
# The chance that a relapse lasts into the next row, before the counts are seen.
STAYING = 0.6


def chart_answers(cohort: Cohort, single_onset_labels: bool) -> Floats | None:
    """Each one-label chart's answer on the rows that it covers, and NaN elsewhere. None without such charts.

    With `single_onset_labels`, where most charts have one labelled row, it answers for the rows up to it.
    """
    if cohort.chart_labels is not None or not single_onset_labels:
        return cohort.chart_labels
    starts, patient, labelled = cohort.offsets[:-1], cohort.row_patient, ~np.isnan(cohort.labels)
    labels = np.add.reduceat(labelled, starts, dtype=int)
    single = (labels == 1) & ~labelled[starts]
    if 2 * single.sum() <= np.count_nonzero(labels):
        return None
    row = last_rows(labelled, cohort.offsets)[patient]
    return np.where(single[patient] & (np.arange(cohort.n_rows) <= row), cohort.labels[row], np.nan)


def last_rows(marked: Bools, offsets: Ints) -> Ints:
    """Each patient's last marked row, or -1."""
    return np.maximum.reduceat(np.where(marked, np.arange(len(marked)), -1), offsets[:-1])


@dataclass(frozen=True)
class ChartLabels:
    """`answers` are by row. `covariance` is that of the features over all rows, which needs no label."""

    answers: Floats
    onset: bool
    covariance: Floats

    @classmethod
    def of(cls, records: Records, answers: Floats, onset: bool) -> "ChartLabels":
        mean = records.counts.mean(axis=0)
        return cls(answers, onset, gram(records.counts) / records.n_rows - np.outer(mean, mean))

    def completed(self, records: Records) -> Records:
        """With the rows of each case labelled, for those cases whose labels `records` has."""
        rows = records.rows_of(records.reviewed)
        unplaced = self.answers[rows] == 1
        if not unplaced.any():
            return records
        charts = records.of_patients(records.reviewed)
        chance = self._place(replace(charts, labels=np.where(unplaced, np.nan, charts.labels)), unplaced)
        highest = np.maximum.reduceat(chance * unplaced, charts.offsets[:-1])[charts.row_patient]
        labels = records.labels.copy()
        labels[rows[unplaced]] = (chance >= np.minimum(highest, 0.5))[unplaced]
        return replace(records, labels=labels)

    def _place(self, charts: Records, unplaced: Bools) -> Floats:
        """The chance of the phenotype in each `unplaced` row, given that one of the patient's has it."""
        patient, used = charts.row_patient, unplaced | charts.is_labelled
        last = last_rows(unplaced, charts.offsets)[patient]
        lengths = np.bincount(patient, unplaced)[patient]
        # A row's evidence is weighed against one beginning in the rows that the answer covers.
        potentials = np.zeros((charts.n_rows, 2, 2))
        potentials[:, 0, 1] = -np.log(lengths + 1)
        potentials[:, 1] = [-np.inf, 0] if self.onset else [-logit(STAYING), 0]
        variances = np.diag(self.covariance)
        typical = np.maximum(variances, np.median(variances[variances > 0]) if variances.any() else 1.0)
        ridge = RIDGE * np.sqrt(RIDGE_ROWS / unplaced.sum()) * typical
        factor = linalg.cho_factor(self.covariance + np.diag(ridge))

        evidence = np.zeros(charts.n_rows)
        for _ in range(ROUNDS):
            log_potentials = potentials + np.column_stack([0 * evidence, evidence])[:, None]
            paths = Chain(charts.offsets, log_potentials).exact()
            chance = np.minimum(paths.probability / np.maximum(paths.cumulative_probability[last], 1e-300), 1)
            state = np.where(unplaced, chance, np.nan_to_num(charts.labels))
            evidence = _evidence(charts, used * state, used * (1 - state), factor) * unplaced
        return chance


def _evidence(charts: Records, cases: Floats, controls: Floats, factor: tuple[Floats, bool]) -> Floats:
    """Each row's log likelihood ratio by a linear discriminant, whose rows count as given in each class."""
    cases, controls = (weights / max(weights.sum(), 1e-12) for weights in (cases, controls))
    score = charts.counts @ linalg.cho_solve(factor, (cases - controls) @ charts.counts)
    high, low = cases @ score, controls @ score
    variance = (cases @ (score - high) ** 2 + controls @ (score - low) ** 2) / 2
    return (high - low) * (score - (high + low) / 2) / (variance + 1e-12)
