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
from samgep.model.encoding._clock import Clock
from samgep.model.encoding._measures import Measures
from samgep.model.members import Records

# In multiples of the geometric mean of a feature's non-zero log counts.
CEILING = 2.5
# A column of counts may hold one fraction, or this share of them: an imputed value, or half a visit.
FRACTION_SHARE = 0.05
# Whole numbers that are typically above this are a measure, such as a heart rate, and not a count.
LARGEST_TYPICAL_COUNT = 20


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
    """`logged` features enter as `x = log(1 + count)`; with ceilings, as `ceiling * tanh(x / ceiling)`.

    `measures` enter by their ranks. A `running` utilization is derived from the counts up to each row.
    """

    features: tuple[str, ...]
    logged: Bools
    clock: Clock
    derives_utilization: bool
    least_utilization: float
    covariates: tuple[Covariate, ...]
    ceilings: Floats | None = None
    measures: Measures | None = None
    running: bool = False

    @classmethod
    def fit(cls, cohort: Cohort, log_counts: bool | None) -> "Encoding":
        counts, width = cohort.counts, len(cohort.features)
        logged = np.full(width, bool(log_counts))
        if log_counts is None:
            entries, fractions, negatives, _ = _tally(counts.indices, counts.data, np.zeros((4, width)))
            few_fractions = (fractions <= np.maximum(FRACTION_SHARE * entries, 1)) & (fractions < entries)
            logged = few_fractions & (negatives == 0)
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

    @classmethod
    def robust(cls, cohort: Cohort, log_counts: bool | None) -> "Encoding":
        """The default's. No single value outweighs all other evidence, and no later row changes a row."""
        plain, counts = cls.fit(cohort, log_counts), cohort.counts
        entries, _, _, log_logs = _tally(counts.indices, counts.data, np.zeros((4, counts.shape[1])))
        typical = np.exp(log_logs / np.maximum(entries, 1))
        logged, measures = plain.logged, None
        if log_counts is None:
            logged = logged & (typical <= np.log1p(LARGEST_TYPICAL_COUNT))
            measures = Measures.fit(counts, ~logged & (entries > 0))
        clock = plain.clock.from_first_rows(cohort)
        return replace(
            plain, logged=logged, clock=clock, ceilings=CEILING * typical, measures=measures, running=True
        )

    @property
    def transforms(self) -> list[str]:
        """How each feature enters, in words."""
        ranked = self.measures.position >= 0 if self.measures else False
        logged = "log(1 + count)" if self.ceilings is None else "log(1 + count), bounded"
        return np.where(self.logged, logged, np.where(ranked, "normal score", "none")).tolist()

    @property
    def covariate_terms(self) -> list[str]:
        return [term for covariate in self.covariates for term in covariate.terms]

    def encode(self, cohort: Cohort, past_only: bool = False) -> Records:
        counts = cohort.counts
        if cohort.features != self.features:
            counts = counts[:, _positions(cohort.features, self.features, "feature")].sorted_indices()
        if self.derives_utilization and self.running:
            utilization = _running_mean(cohort, counts @ self.logged.astype(float))
        elif self.derives_utilization:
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
        if not self.logged.any() and not self.measures:
            return counts
        ceilings = np.zeros(len(self.logged)) if self.ceilings is None else self.ceilings
        values, latest = counts.data.copy(), np.zeros((2, len(ceilings)))
        negative = _log_in_place(counts.indices, values, self.logged, ceilings, latest)
        if negative >= 0:
            row = int(np.searchsorted(counts.indptr, negative, side="right")) - 1
            raise InputError(
                f"Feature {self.features[counts.indices[negative]]!r} is a count, but is "
                f"{counts.data[negative]:g} in {cohort.describe_row(row)}."
            )
        if self.measures:
            self.measures.transform(counts.indices, values)
        return sparse.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)


# These two are compiled to make no temporary copies of the counts, which fill most of the memory.
@compiled()
def _tally(columns: Ints, values: Floats, totals: Floats) -> Floats:
    """For each feature: its entries, the fractions and the negative ones, and the sum of log(log(1 + x))."""
    for cell in range(len(values)):
        column, value = columns[cell], values[cell]
        totals[0, column] += 1
        totals[1, column] += value != math.floor(value)
        totals[2, column] += value < 0
        totals[3, column] += (
            math.log(math.log(2.0)) if value == 1 else math.log(math.log1p(abs(value)) + 1e-300)
        )
    return totals


@compiled()
def _log_in_place(columns: Ints, values: Floats, logged: Bools, ceilings: Floats, latest: Floats) -> int:
    """Returns the position of a negative count, or -1. A ceiling of 0 is none.

    `latest` is room for each feature's last value and result, which its next value mostly repeats.
    """
    last_value, last_result = latest[0], latest[1]
    for cell in range(len(values)):
        column, value = columns[cell], values[cell]
        if logged[column]:
            if value < 0:
                return cell
            if value != last_value[column]:
                result, ceiling = math.log1p(value), ceilings[column]
                last_result[column] = ceiling * math.tanh(result / ceiling) if ceiling else result
                last_value[column] = value
            values[cell] = last_result[column]
    return -1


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
    totals = np.maximum(counts.sum(axis=1), 0.0)
    if past_only:
        return _running_mean(cohort, totals)
    return pd.Series(totals).groupby(cohort.row_patient).transform("mean").to_numpy()


def _running_mean(cohort: Cohort, totals: Floats) -> Floats:
    by_patient = pd.Series(np.maximum(totals, 0.0)).groupby(cohort.row_patient)
    return (by_patient.cumsum() / (by_patient.cumcount() + 1)).to_numpy()
