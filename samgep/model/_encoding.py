"""The choices made once from the training cohort, and applied to every cohort after it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Bools, Floats, Ints
from samgep._errors import InputError, listed
from samgep.data import Cohort
from samgep.data._cohort_columns import find_columns
from samgep.model._records import Records

MAX_LEVELS = 30
# In multiples of the geometric mean of a feature's non-zero log counts.
CEILING = 2.5
GRID_TOLERANCE = 0.02
STEPS_TO_JUDGE_UNIT = 8


@dataclass(frozen=True)
class Clock:
    """Time in periods since the earliest training row. `regular` if every step was a whole number of them."""

    origin: float
    period: float
    regular: bool
    has_gaps: bool

    @classmethod
    def fit(cls, cohort: Cohort) -> "Clock":
        period = cohort.period
        gaps = _snapped(cohort.steps / period)
        return cls(float(cohort.time.min()), period, bool((gaps % 1 == 0).all()), bool((gaps > 1).any()))

    def times(self, cohort: Cohort) -> Floats:
        return np.maximum(np.round((cohort.time - self.origin) / self.period, 9), 0.0)

    def gaps(self, cohort: Cohort) -> Floats:
        gaps = _snapped(cohort.steps / self.period)
        steps = gaps[gaps > 0]
        if self.regular:
            off_grid = (steps % 1 != 0).sum() > len(steps) / 2
            other_unit = off_grid or (len(steps) >= STEPS_TO_JUDGE_UNIT and steps.min() > 1.5)
        else:
            other_unit = len(steps) >= STEPS_TO_JUDGE_UNIT and not 1 / 6 < np.median(steps) < 6
        if other_unit:
            raise InputError(
                f"The time column moves in steps of {cohort.period:g}, but the model was fitted on steps of "
                f"{self.period:g}. Give times in the unit and period of the training cohort."
            )
        return gaps


def _snapped(gaps: Floats) -> Floats:
    whole = np.round(gaps)
    return np.where((whole > 0) & (np.abs(gaps - whole) < GRID_TOLERANCE), whole, gaps)


@dataclass(frozen=True)
class Covariate:
    """A number, standardised; or a category, as indicators of all levels but the first."""

    name: str
    levels: tuple[str, ...]
    mean: float
    scale: float

    @classmethod
    def fit(cls, column: pd.Series) -> "Covariate":
        if column.dtype.kind in "biuf":
            values = column.to_numpy(np.float64)
            if np.isin(values, (0, 1)).all():
                return cls(str(column.name), (), 0.0, 1.0)
            return cls(str(column.name), (), float(values.mean()), float(values.std()) or 1.0)
        levels = tuple(sorted(set(column.astype(str))))
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"Covariate {column.name!r} has {len(levels)} categories; at most {MAX_LEVELS} are allowed."
            )
        return cls(str(column.name), levels, 0.0, 1.0)

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}[{level}]" for level in self.levels[1:]] if self.levels else [self.name]

    def encode(self, column: pd.Series) -> Floats:
        if not self.levels:
            if column.dtype.kind not in "biuf":
                raise InputError(f"Covariate {self.name!r} was a number when the model was fitted.")
            return (column.to_numpy(np.float64)[:, None] - self.mean) / self.scale
        codes = pd.Index(self.levels).get_indexer(column.astype(str))
        if (unknown := np.flatnonzero(codes < 0)).size:
            raise InputError(
                f"Covariate {self.name!r} is {str(column.iloc[unknown[0]])!r} for patient "
                f"{column.index[unknown[0]]}, but the model knows only {listed(self.levels)}."
            )
        return np.eye(len(self.levels))[codes, 1:]


@dataclass(frozen=True)
class Encoding:
    """`logged` features enter as `x = log(1 + count)`; with ceilings, as `ceiling * tanh(x / ceiling)`."""

    features: tuple[str, ...]
    logged: Bools
    clock: Clock
    derives_utilization: bool
    least_utilization: float
    covariates: tuple[Covariate, ...]
    ceilings: Floats | None = None

    @classmethod
    def fit(cls, cohort: Cohort, log_counts: bool | None) -> "Encoding":
        counts, width = cohort.counts, len(cohort.features)
        logged = np.full(width, bool(log_counts))
        if log_counts is None:
            logged[counts.indices] = True
            logged[counts.indices[(counts.data < 0) | (counts.data != np.floor(counts.data))]] = False
        utilization = _mean_total(cohort, counts) if cohort.utilization is None else cohort.utilization
        positive = utilization[utilization > 0]
        return cls(
            cohort.features,
            logged,
            Clock.fit(cohort),
            cohort.utilization is None,
            float(positive.min()) if len(positive) else 1.0,
            tuple(Covariate.fit(cohort.baseline[name]) for name in sorted(cohort.baseline)),
        )

    def with_ceilings(self, cohort: Cohort) -> "Encoding":
        """Bound each logged feature softly, so that one huge count cannot outweigh all other evidence."""
        counts, width = cohort.counts, len(self.features)
        log_sizes = np.log(np.log1p(np.abs(counts.data)) + 1e-300)
        entries = np.maximum(np.bincount(counts.indices, minlength=width), 1)
        typical = np.exp(np.bincount(counts.indices, log_sizes, width) / entries)
        return replace(self, ceilings=CEILING * typical)

    @property
    def covariate_terms(self) -> list[str]:
        return [term for covariate in self.covariates for term in covariate.terms]

    def encode(self, cohort: Cohort, past_only: bool = False) -> Records:
        counts = cohort.counts
        if cohort.features != self.features:
            counts = counts[:, _positions(cohort.features, self.features, "feature")].sorted_indices()
        if self.derives_utilization:
            utilization = _mean_total(cohort, counts, past_only)
        elif cohort.utilization is None:
            raise InputError("The model was fitted with a utilization column, and this cohort has none.")
        else:
            utilization = cohort.utilization
        names = tuple(covariate.name for covariate in self.covariates)
        baseline = [np.empty((cohort.n_patients, 0))] + [
            covariate.encode(cohort.baseline.iloc[:, position])
            for covariate, position in zip(
                self.covariates, _positions(tuple(cohort.baseline), names, "covariate"), strict=True
            )
        ]
        return Records(
            cohort.offsets,
            self._transformed(cohort, counts),
            self.clock.times(cohort),
            self.clock.gaps(cohort),
            np.log1p(utilization),
            np.log(np.maximum(utilization, self.least_utilization)),
            np.hstack(baseline)[cohort.row_patient],
            cohort.labels,
        )

    def _transformed(self, cohort: Cohort, counts: sparse.csr_array) -> sparse.csr_array:
        if not self.logged.any():
            return counts
        logged = self.logged[counts.indices]
        if (negative := logged & (counts.data < 0)).any():
            cell = np.argmax(negative)
            row = int(np.searchsorted(counts.indptr, cell, side="right")) - 1
            raise InputError(
                f"Feature {self.features[counts.indices[cell]]!r} is a count, but is {counts.data[cell]:g} "
                f"in {cohort.describe_row(row)}."
            )
        values = np.log1p(counts.data, out=counts.data.copy(), where=logged)
        if self.ceilings is not None:
            ceilings = self.ceilings[counts.indices]
            np.multiply(np.tanh(values / ceilings), ceilings, out=values, where=logged)
        return sparse.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)


def _positions(present: tuple[str, ...], wanted: tuple[str, ...], kind: str) -> Ints:
    header = pd.DataFrame(columns=list(present))
    found = find_columns(header, wanted, required=False)
    if len(found) < len(wanted):
        known = {str(name).strip().casefold() for name in found}
        missing = [name for name in wanted if name.strip().casefold() not in known]
        raise InputError(f"The model needs {kind} {listed(missing)}, which this cohort lacks.")
    return header.columns.get_indexer(found)


def _mean_total(cohort: Cohort, counts: sparse.csr_array, past_only: bool = False) -> Floats:
    """The patient's mean total count per recorded period: over the record, or up to each row."""
    totals = pd.Series(np.maximum(counts.sum(axis=1), 0.0)).groupby(cohort.row_patient)
    return (totals.cumsum() / (totals.cumcount() + 1) if past_only else totals.transform("mean")).to_numpy()
