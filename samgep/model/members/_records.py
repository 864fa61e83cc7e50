"""A cohort as the model sees it: numbers on the scales that were fixed when it was fitted."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from samgep._arrays import Bools, Floats, Ints
from samgep.stats import deal_folds

BLOCK_ROWS = 2**16


@dataclass(frozen=True)
class Records:
    """Stacked rows. `time` and `gap` are in periods, and `gap` is 0 for a first row.

    `log_scale` is the log of the utilization that a variance grows with. `weights` say how many patients a
    row's chart stands for by the review design, relative to the mean reviewed chart; without a design, 1.
    """

    offsets: Ints
    counts: sparse.csr_array
    time: Floats
    gap: Floats
    log_utilization: Floats
    log_scale: Floats
    covariates: Floats
    labels: Floats
    weights: Floats

    @property
    def n_patients(self) -> int:
        return len(self.offsets) - 1

    @property
    def n_rows(self) -> int:
        return len(self.time)

    @cached_property
    def row_patient(self) -> Ints:
        return np.repeat(np.arange(self.n_patients), np.diff(self.offsets))

    @cached_property
    def is_first(self) -> Bools:
        return self.gap == 0

    @cached_property
    def is_labelled(self) -> Bools:
        return ~np.isnan(self.labels)

    @cached_property
    def reviewed(self) -> Bools:
        """Which patients have a label."""
        return np.logical_or.reduceat(self.is_labelled, self.offsets[:-1])

    def has_any(self, features: tuple[int, ...]) -> Bools:
        """Which rows have one of the features at these positions."""
        return np.diff(self.counts[:, list(features)].indptr) > 0

    def take(self, rows: Ints | slice) -> "Records":
        """These rows, in order. A gap reaches back to the previous row that is kept."""
        if isinstance(rows, slice) and rows == slice(0, self.n_rows):
            return self
        patient = self.row_patient[rows]
        first = np.diff(patient, prepend=-1) != 0
        if isinstance(rows, slice):
            reach = self.gap[rows]
        else:
            reach = np.add.reduceat(self.gap[: rows[-1] + 1], np.append(0, rows[:-1] + 1))
        return Records(
            np.append(np.flatnonzero(first), len(first)),
            self.counts[rows],
            self.time[rows],
            np.where(first, 0.0, reach),
            self.log_utilization[rows],
            self.log_scale[rows],
            self.covariates[rows],
            self.labels[rows],
            self.weights[rows],
        )

    def labelled_rows(self) -> "Records":
        return self if self.is_labelled.all() else self.take(np.flatnonzero(self.is_labelled))

    def followed_by(self, other: "Records") -> "Records":
        row_arrays = [field.name for field in fields(self)[2:]]
        return Records(
            np.append(self.offsets, other.offsets[1:] + self.n_rows),
            sparse.vstack([self.counts, other.counts], format="csr"),
            *(np.concatenate([getattr(self, name), getattr(other, name)]) for name in row_arrays),
        )

    def rows_of(self, patients: Bools) -> Ints:
        return np.flatnonzero(patients[self.row_patient])

    def of_patients(self, patients: Bools) -> "Records":
        return self if patients.all() else self.take(self.rows_of(patients))

    def without_labels_of(self, patients: Bools) -> "Records":
        return replace(self, labels=np.where(patients[self.row_patient], np.nan, self.labels))

    def block_slices(self, rows: int = BLOCK_ROWS) -> list[slice]:
        """Runs of whole patients, of about `rows` rows each."""
        cuts = self.offsets[np.searchsorted(self.offsets, np.arange(0, self.n_rows, rows))]
        return [slice(start, stop) for start, stop in pairwise(np.unique(np.append(cuts, self.n_rows)))]

    def blocks(self, rows: int = BLOCK_ROWS) -> Iterator["Records"]:
        return map(self.take, self.block_slices(rows))

    def sample_patients(self, among: Bools, rows: int, rng: np.random.Generator) -> Bools:
        """Patients drawn from `among` until they have about `rows` rows."""
        order = rng.permutation(np.flatnonzero(among))
        lengths = np.diff(self.offsets)[order]
        chosen = np.zeros(self.n_patients, dtype=bool)
        chosen[order[np.cumsum(lengths) - lengths < rows]] = True
        return chosen

    @property
    def has_both_classes(self) -> bool:
        return bool((self.labels == 0).any() and (self.labels == 1).any())

    def folds(self, count: int, rng: np.random.Generator) -> list[Bools]:
        """Groups of reviewed patients, with the cases spread evenly, whose absence leaves both classes."""
        cases = np.add.reduceat(self.labels == 1, self.offsets[:-1], dtype=int)
        fold = np.full(self.n_patients, -1)
        fold[self.reviewed] = deal_folds(cases[self.reviewed], count, rng)
        groups = [fold == number for number in range(count)]
        return [group for group in groups if group.any() and self.without_labels_of(group).has_both_classes]
