"""What a sample of all patients says without labels: the features' scales, and which go together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from samgep._arrays import Floats, Ints
from samgep.model.members._rows import EncodedRows, fading_means

# The sample has about this many rows, and more if they would belong to fewer patients than this.
SAMPLE_ROWS, SAMPLE_PATIENTS = 12_000, 50
# However rare the main codes are, the sample has this many patients with one.
FEWEST_CARRIERS = 5
# The most cells that are made dense at once.
BLOCK_CELLS = 2**21
RECENT_DECAY = 0.6
# Only this many features, the commonest, are regressors in the profiles. That bounds the work.
COMPANIONS = 500
COMPANION_RIDGE = 1.0
COMPONENTS = 8
# A feature that is present in more than this share of rows is a level: its zero means nothing special.
LEVEL_SHARE = 0.9
# A variable has two sides if at least this share of its values lies on each side of its centre.
SIDE_SHARE = 0.25
# A distance from the centre counts for less than the value itself: most risks run one way.
DISTANCE_SCALE = 0.8
GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Variables:
    """The features, the covariates, and then how far each `two_sided` one of those is from its centre.

    With that distance, a linear score or a single split can say "abnormal, whether high or low".
    """

    two_sided: tuple[int, ...] = ()
    centres: tuple[float, ...] = ()
    scale: float = 1.0

    @classmethod
    def fit(cls, sample: EncodedRows) -> "Variables":
        values = cls().of(sample)
        centre, width = _centres(values), values.shape[1]
        above = np.bincount(values.indices, values.data > centre[values.indices], width)
        share = above / np.maximum(np.bincount(values.indices, minlength=width), 1)
        two_sided = np.flatnonzero(np.minimum(share, 1 - share) >= SIDE_SHARE)
        return cls(tuple(two_sided.tolist()), tuple(centre[two_sided].tolist()), DISTANCE_SCALE)

    def of(self, records: EncodedRows) -> sparse.csr_array:
        values = records.counts
        if records.covariates.shape[1]:
            values = sparse.hstack([values, sparse.csr_array(records.covariates)], format="csr")
        if not self.two_sided:
            return values
        distances = self.scale * np.abs(values[:, self.two_sided].toarray() - self.centres)
        return sparse.hstack([values, sparse.csr_array(distances)], format="csr")


def _presence(values: sparse.csr_array) -> Floats:
    return np.bincount(values.indices, minlength=values.shape[1]) / values.shape[0]


def _centres(values: sparse.csr_array) -> Floats:
    return np.where(_presence(values) > LEVEL_SHARE, values.mean(axis=0), 0)


def per_deviation(values: Floats) -> Floats:
    """1 over the standard deviation of each column, and 0 for one that is constant but for rounding."""
    deviation = values.std(axis=0)
    return 1 / np.where(deviation > 1e-5 * np.abs(values).max(axis=0) + 1e-12, deviation, np.inf)


def dense_blocks(records: EncodedRows, width: int) -> list[slice]:
    """Runs of patients whose rows fit in memory with `width` dense columns."""
    return records.block_slices(max(BLOCK_CELLS // width, 1))


@dataclass(frozen=True)
class Reference:
    """Arrays with one entry or column for each of the `variables`, and the sample that they come from.

    A variable's *profile* is a linear score: its recent value (the row's plus its fading mean), standardised,
    plus the standardised ridge regression of that on its companions'. So a code is backed by those like it.

    Attributes:
        records: The sample, without labels. Scores are standardised on it.
        centre: The mean of a level, and 0 for any other variable.
        unit: The standard deviation, but no less than the median one, so that a rare code counts for less.
        companions: The positions of the commonest features and covariates.
        own: Each profile's weight on its own variable.
        borrowed: Its weights on the companions, as companions by variables.
        components: Loadings on the leading principal components, as variables by components.
    """

    records: EncodedRows
    variables: Variables
    centre: Floats
    unit: Floats
    companions: Ints
    own: Floats
    borrowed: Floats
    components: Floats

    @classmethod
    def of(cls, records: EncodedRows, main_codes: tuple[int, ...] = ()) -> "Reference":
        sample = _evenly_sampled(records, main_codes)
        variables = Variables.fit(sample)
        values = variables.of(sample)
        present = _presence(values)[: values.shape[1] - len(variables.two_sided)]
        companions = np.sort(np.argsort(-present, kind="stable")[:COMPANIONS])
        variance, covariance = _recent_moments(sample, variables, values.mean(axis=0), companions)
        varies = variance > 0
        deviation = np.sqrt(variance)
        unit = np.maximum(deviation, np.median(deviation[varies]) if varies.any() else 1.0)

        scaled = covariance / unit[companions, None]
        among = scaled[:, companions] / unit[companions]
        spread, axes = linalg.eigh(among)
        rotated = axes.T @ scaled
        slopes = rotated / (spread[:, None] + COMPANION_RIDGE)
        fit_deviation = np.sqrt(np.maximum(spread, 0) @ slopes**2)
        own, share = _inverse(deviation), _inverse(fit_deviation * varies)
        total = np.sqrt(2 * own * share * (rotated * slopes).sum(axis=0) + varies + (share > 0))
        borrowed = axes @ slopes * (share * _inverse(total)) / unit[companions, None]

        leading = axes[:, ::-1][:, : min(COMPONENTS, max(np.count_nonzero(spread > 1e-6), 1))]
        components = np.zeros((len(unit), leading.shape[1]))
        # An axis has no sign of its own; fixing one makes the fit the same on every machine.
        components[companions] = leading * np.sign(leading.sum(axis=0) + 1e-9) / unit[companions, None]
        own *= _inverse(total)
        return cls(sample, variables, _centres(values), unit, companions, own, borrowed, components)

    @cached_property
    def cut_rows(self) -> Ints:
        """The sample's rows up to a cut in each record. The cuts are spread evenly over the records."""
        sample = self.records
        shares = np.arange(sample.n_patients) * GOLDEN_RATIO % 1
        last = sample.offsets[:-1] + (shares * (np.diff(sample.offsets) - 1)).astype(int)
        return np.flatnonzero(np.arange(sample.n_rows) <= last[sample.row_patient])

    @cached_property
    def cut(self) -> EncodedRows:
        return self.records.take(self.cut_rows)

    def profiles(self, recent_values: Floats) -> Floats:
        """Every variable's profile, as rows by variables."""
        borrowed = recent_values[:, self.companions] @ self.borrowed.astype(np.float32)
        return borrowed + recent_values * self.own.astype(np.float32)

    def weights(self, profile_weights: Floats) -> Floats:
        """The variables' weights in a weighted sum of profiles."""
        weights = self.own * profile_weights
        weights[self.companions] += self.borrowed @ profile_weights
        return weights


def _evenly_sampled(records: EncodedRows, main_codes: tuple[int, ...]) -> EncodedRows:
    wanted = max(records.n_patients * SAMPLE_ROWS // records.n_rows, SAMPLE_PATIENTS)
    chosen = np.zeros(records.n_patients, dtype=bool)
    chosen[np.linspace(0, records.n_patients - 1, min(wanted, records.n_patients)).round().astype(int)] = True
    carriers = np.unique(records.row_patient[records.has_any(main_codes)])
    if chosen[carriers].sum() < FEWEST_CARRIERS:
        chosen[carriers[:FEWEST_CARRIERS]] = True
    sample = records.of_patients(chosen)
    return sample.without_labels_of(sample.reviewed)


def _recent_moments(
    sample: EncodedRows, variables: Variables, mean: Floats, companions: Ints
) -> tuple[Floats, Floats]:
    """The variances of the recent values, and their covariances as companions by variables."""
    sums, squares, products = np.zeros(len(mean)), np.zeros(len(mean)), np.zeros((len(companions), len(mean)))
    for rows in dense_blocks(sample, len(mean)):
        block = sample.take(rows)
        values = variables.of(block).astype(np.float32).toarray() - mean.astype(np.float32)
        values += fading_means(values, block.is_first, RECENT_DECAY)
        sums += values.sum(axis=0)
        squares += np.einsum("rv,rv->v", values, values)
        products += (values if len(companions) == len(mean) else values[:, companions]).T @ values
    average = sums / sample.n_rows
    variance = squares / sample.n_rows - average**2
    varies = variance > 1e-12 * mean**2
    covariance = products / sample.n_rows - np.outer(average[companions], average)
    return variance * varies, covariance * np.outer(varies[companions], varies)


def _inverse(values: Floats) -> Floats:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)
