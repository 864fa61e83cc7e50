"""What the default's members are fitted from, and what each fit returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from samgep._arrays import Bools, Floats
from samgep.model.members._discriminant import Background
from samgep.model.members._gaussian_process import Convergence, EStep
from samgep.model.members._member import Member
from samgep.model.members._reference import Reference
from samgep.model.members._rows import EncodedRows

FOLDS = 5
# The members learn from this many reviewed rows or charts, whichever is more, within so many dense cells.
ENOUGH_ROWS, ENOUGH_CHARTS, MOST_CELLS = 30_000, 200, 2**25
# Without labels, the phenotype is taken to be as common as the main codes are, within these limits.
ASSUMED_PREVALENCE = (0.005, 0.3)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Problem:
    """The user's settings, and the facts of the cohort that no label changes.

    `vectors` are the features' embeddings, and `surrogates` the positions of the main codes.
    """

    vectors: Floats
    onset: bool
    has_gaps: bool
    e_step: EStep
    surrogates: tuple[int, ...]


@dataclass(frozen=True)
class Training:
    """One fit's patients, reviewed or not. Members draw from `rng` in the order in which they are fitted."""

    problem: Problem
    background: Background
    reference: Reference
    records: EncodedRows
    rng: np.random.Generator
    _done: dict[Callable[..., Any], Any] = field(default_factory=dict)

    @cached_property
    def reviewed(self) -> EncodedRows:
        """The reviewed patients, or a sample if they are very many. With none, one patient without labels."""
        records = self.records
        if not records.reviewed.any():
            return records.take(slice(0, records.offsets[1]))
        reviewed = records.of_patients(records.reviewed)
        enough = max(ENOUGH_ROWS, ENOUGH_CHARTS * reviewed.n_rows // reviewed.n_patients)
        return _thinned(reviewed, min(enough, MOST_CELLS // records.counts.shape[1]), self.rng)

    @cached_property
    def labelled(self) -> EncodedRows:
        return self.reviewed.labelled_rows()

    @cached_property
    def prevalence(self) -> float:
        """The share of rows with the phenotype, by the labels and one more chart that is as assumed."""
        reviewed, sample = self.reviewed, self.reference.records
        assumed = np.clip(sample.has_any(self.problem.surrogates).mean(), *ASSUMED_PREVALENCE)
        if not reviewed.is_labelled.any():
            return float(assumed)
        share = np.average(self.labelled.labels, weights=self.labelled.weights)
        return float((reviewed.n_patients * share + assumed) / (reviewed.n_patients + 1))

    @cached_property
    def folds(self) -> list[Bools]:
        """The groups of `reviewed` patients that members hold out in turn."""
        return self.reviewed.folds(FOLDS, self.rng)

    @cached_property
    def taught(self) -> Bools:
        """Folds by `labelled` rows: those outside the fold. With too few charts for a fold, all of them."""
        folds = np.array(self.folds or [np.zeros(self.reviewed.n_patients, dtype=bool)])
        return ~folds[:, self.labelled.row_patient]

    def cross_fitted(self, reference: Floats, reviewed: Floats) -> "Scores":
        """From the scores of each fold's scorer and then of the one that is kept, as rows by scorers.

        A fold's scores are put on the kept scorer's scale. That also undoes the dip in a fold's level
        that comes of leaving its own cases out.
        """
        mean, deviation = reference.mean(axis=0), reference.std(axis=0) + 1e-12
        scaled = (reviewed - mean) / deviation * deviation[-1] + mean[-1]
        held_out = scaled[:, -1]
        for fold, scores in zip(self.folds, scaled.T, strict=False):
            held_out = np.where(fold[self.reviewed.row_patient], scores, held_out)
        return Scores(reference[:, -1], held_out)

    def once(self, work: Callable[["Training"], Result]) -> Result:
        """`work(self)`, done for the first member that needs it and kept for the others."""
        if work not in self._done:
            self._done[work] = work(self)
        return self._done[work]


def _thinned(reviewed: EncodedRows, most_rows: int, rng: np.random.Generator) -> EncodedRows:
    """Charts with and without the phenotype are sampled apart, so that a rare one keeps all of its own."""
    if reviewed.n_rows <= most_rows:
        return reviewed
    is_case = np.logical_or.reduceat(reviewed.labels == 1, reviewed.offsets[:-1])
    kept, inverse_chance = np.zeros(reviewed.n_patients, dtype=bool), np.zeros(reviewed.n_patients)
    for group in (is_case, ~is_case):
        drawn = reviewed.sample_patients(
            group, max(most_rows // 2, most_rows - len(reviewed.rows_of(~group))), rng
        )
        kept[drawn], inverse_chance[drawn] = True, group.sum() / max(drawn.sum(), 1)
    weights = reviewed.weights * (inverse_chance / inverse_chance[kept].mean())[reviewed.row_patient]
    return replace(reviewed, weights=weights).of_patients(kept)


@dataclass(frozen=True)
class Scores:
    """A member's scores for the reference sample, and for each reviewed row without that patient's labels.

    Attributes:
        cut: Those for the cut sample. None if a score knows nothing of later rows, and is to be smoothed.
        named: Whether it is that of the main codes, which needs no labels.
    """

    reference: Floats
    held_out: Floats
    cut: Floats | None = None
    named: bool = False


@dataclass(frozen=True)
class Candidate:
    """A fitted member. `feature_weights` are a linear score's change, in standard deviations, per unit."""

    member: Member
    scores: Scores
    feature_weights: Floats | None = None
    em: Convergence | None = None
