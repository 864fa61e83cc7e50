"""The choices made once from the training cohort, and applied to every cohort after it."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Bools, Floats, Ints
from samgep._columns import find_columns, name_order
from samgep._compile import compiled
from samgep._errors import InputError, listed
from samgep.data import Cohort
from samgep.formula import Categories
from samgep.model._clock import Clock
from samgep.model.members import Records

MAX_LEVELS = 30
# In multiples of the geometric mean of a feature's non-zero log counts.
CEILING = 2.5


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
        levels = Categories.fit(column).levels
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"Covariate {column.name!r} has {len(levels)} categories; at most {MAX_LEVELS} are allowed."
            )
        return cls(str(column.name), levels, 0.0, 1.0)

    @property
    def terms(self) -> list[str]:
        return Categories(self.levels).terms(self.name) if self.levels else [self.name]

    def encode(self, column: pd.Series) -> Floats:
        if not self.levels:
            if column.dtype.kind not in "biuf":
                raise InputError(f"Covariate {self.name!r} was a number when the model was fitted.")
            return (column.to_numpy(np.float64)[:, None] - self.mean) / self.scale
        return Categories(self.levels).indicators(column.rename_axis("patient"))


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
            logged = _are_counts(counts.indices, counts.data, width)
        utilization = _mean_total(cohort, counts) if cohort.utilization is None else cohort.utilization
        positive = utilization[utilization > 0]
        return cls(
            cohort.features,
            logged,
            Clock.fit(cohort),
            cohort.utilization is None,
            float(positive.min()) if len(positive) else 1.0,
            tuple(Covariate.fit(cohort.baseline[name]) for name in sorted(cohort.baseline, key=name_order)),
        )

    def with_ceilings(self, cohort: Cohort) -> "Encoding":
        """Bound each logged feature softly, so that one huge count cannot outweigh all other evidence."""
        counts = cohort.counts
        return replace(self, ceilings=CEILING * _typical_logs(counts.indices, counts.data, counts.shape[1]))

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
            np.ones(cohort.n_rows),
        )

    def _transformed(self, cohort: Cohort, counts: sparse.csr_array) -> sparse.csr_array:
        if not self.logged.any():
            return counts
        ceilings = np.zeros(len(self.logged)) if self.ceilings is None else self.ceilings
        values, negative = _logged(counts.indices, counts.data, self.logged, ceilings)
        if negative >= 0:
            row = int(np.searchsorted(counts.indptr, negative, side="right")) - 1
            raise InputError(
                f"Feature {self.features[counts.indices[negative]]!r} is a count, but is "
                f"{counts.data[negative]:g} in {cohort.describe_row(row)}."
            )
        return sparse.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)


# These three are compiled to make no temporary copies of the counts, which fill most of the memory.
@compiled()
def _are_counts(columns: Ints, values: Floats, width: int) -> Bools:
    seen, whole = np.zeros(width, np.bool_), np.ones(width, np.bool_)
    for cell in range(len(values)):
        seen[columns[cell]] = True
        whole[columns[cell]] &= values[cell] >= 0 and values[cell] == np.floor(values[cell])
    return seen & whole


@compiled()
def _typical_logs(columns: Ints, values: Floats, width: int) -> Floats:
    totals, entries = np.zeros(width), np.zeros(width)
    for cell in range(len(values)):
        size = abs(values[cell])
        totals[columns[cell]] += math.log(math.log(2.0)) if size == 1 else math.log(math.log1p(size) + 1e-300)
        entries[columns[cell]] += 1
    return np.exp(totals / np.maximum(entries, 1))


@compiled()
def _logged(columns: Ints, values: Floats, logged: Bools, ceilings: Floats) -> tuple[Floats, int]:
    """The transformed values, and the position of a negative count, or -1. A ceiling of 0 is none."""
    transformed, last_value, last_result = values.copy(), np.zeros(len(logged)), np.zeros(len(logged))
    for cell in range(len(values)):
        column, value = columns[cell], values[cell]
        if logged[column]:
            if value < 0:
                return transformed, cell
            if value != last_value[column]:
                result, ceiling = math.log1p(value), ceilings[column]
                last_result[column] = ceiling * math.tanh(result / ceiling) if ceiling else result
                last_value[column] = value
            transformed[cell] = last_result[column]
    return transformed, -1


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
