"""The default feature weights: a discriminant whose covariance comes from every patient."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax

from samgep._arrays import Bools, Floats, Ints
from samgep._progress import track
from samgep.model.members._gaussian_process import Projection, trend_design
from samgep.model.members._rows import EncodedRows
from samgep.stats import gram

MAX_AUTOCORRELATION = 0.9
# The covariances between features are taken at this share. In full, they let EM drift to rare contrasts.
COVARIANCE_KEPT = 0.6
# The prior: weights of this total squared distance between the classes, shared equally by the features.
EXPECTED_DISTANCE = 0.8
# A few features, such as a diagnosis code, may be far stronger: multiples of the prior variance, and odds.
VARIANCE_MULTIPLES = np.array([0.25, 1.0, 9.0, 100.0])
VARIANCE_ODDS = np.array([0.5, 0.5, 0.03, 0.003])


def _whitener(records: EncodedRows, autocorrelation: float) -> sparse.csr_array:
    """Takes from each row what the previous row predicts of it."""
    carried = np.where(records.is_first, 0.0, autocorrelation**records.gap)
    stretch = 1 / np.sqrt(1 - np.minimum(carried, MAX_AUTOCORRELATION) ** 2)
    return sparse.diags_array([stretch, -(carried * stretch)[1:]], offsets=[0, -1], format="csr")


def _column_squares(matrix: sparse.csr_array) -> Floats:
    return np.bincount(matrix.indices, matrix.data**2, matrix.shape[1]).astype(float)


@dataclass(frozen=True)
class Signal:
    """The regression of the counts on the state: its slopes, and the state's sum of squares.

    `inflation` is how much the slopes' variance between patients exceeds that of independent rows.
    """

    difference: Floats
    information: float
    inflation: Floats


@dataclass(frozen=True)
class Background:
    """What needs no labels: each feature's trend, their correlations in time, and their covariance.

    `autocorrelation` is between neighbouring rows. `lasting_correlation` is how far that between rows half
    a record apart exceeds what the Gaussian process expects.
    """

    trend: Floats
    autocorrelation: float
    lasting_correlation: float
    covariance: Floats
    unit: Floats

    @classmethod
    def of(cls, records: EncodedRows) -> "Background":
        design, counts = trend_design(records), records.counts
        inverse = np.linalg.pinv(design.T @ design, rcond=1e-12, hermitian=True)
        moments = (counts.T @ design).T
        trend = inverse @ moments
        squares = sum(_column_squares(block.counts) for block in records.blocks())
        variance = np.maximum(squares - (moments * trend).sum(axis=0), 0) / records.n_rows
        variance[variance <= 1e-10 * squares / records.n_rows] = 0
        # Log counts share a scale, on which a rare feature says less. Other features may have any scale.
        typical = np.quantile(variance[variance > 0], 0.75) if variance.any() else 1.0
        unit = np.sqrt(np.clip(typical, variance / 4, 1000 * variance)) + (variance == 0)
        autocorrelation, lasting = _correlations_in_time(
            next(records.blocks()), trend, unit * np.where(variance > 0, 1, np.inf)
        )

        products, cross, own = np.zeros((len(unit), len(unit))), np.zeros_like(trend), np.zeros((3, 3))
        for rows in track(records.block_slices(), "Covariance"):
            block = records.take(rows)
            whitener = _whitener(block, autocorrelation)
            white, white_design = (whitener @ block.counts).sorted_indices(), whitener @ design[rows]
            products += gram(white)
            cross += (white.T @ white_design).T
            own += white_design.T @ white_design
        shared = trend.T @ (cross - own @ trend / 2)
        products -= shared + shared.T
        per_unit = (variance > 0) / unit
        products *= np.outer(per_unit, per_unit / records.n_rows)
        products *= np.where(np.eye(len(unit), dtype=bool), 1.0, COVARIANCE_KEPT)
        return cls(trend, autocorrelation, lasting, products, np.where(variance > 0, unit, np.inf))

    def regression(self, records: EncodedRows) -> Callable[[Floats], tuple[Floats, float, Floats, Floats]]:
        """A function of the rows' labels, or of probabilities in their place, which EM calls many times.

        It gives the counts' slopes, the information, the whitened state, and each row's weight in the slopes.
        """
        design, whitener = trend_design(records), _whitener(records, self.autocorrelation)
        solver, back, by_feature = np.linalg.pinv(design, rcond=1e-12), whitener.T, records.counts.T

        def regress(labels: Floats) -> tuple[Floats, float, Floats, Floats]:
            state = whitener @ (labels - design @ (solver @ labels))
            information, weights = max(float(state @ state), 1e-6), back @ state
            return (
                (by_feature @ weights - weights @ design @ self.trend) / information,
                information,
                state,
                weights,
            )

        return regress

    def signal(self, records: EncodedRows) -> Signal:
        """From rows that all have a label."""
        slopes, information, state, weights = self.regression(records)(records.labels)
        by_patient = sparse.csr_array((weights, np.arange(records.n_rows), records.offsets))
        sums, trends = by_patient @ records.counts, by_patient @ trend_design(records)
        # Each patient's score is `sums - expected @ loadings`; its squares are summed without a dense copy.
        expected = np.column_stack([trends, np.add.reduceat(state**2, records.offsets[:-1])])
        loadings = np.vstack([self.trend, slopes])
        squares = (loadings * (expected.T @ expected @ loadings - 2 * (sums.T @ expected).T)).sum(axis=0)
        squares += _column_squares(sums)
        independent = information * np.diag(self.covariance) + 1e-12
        return Signal(slopes / self.unit, information, np.maximum(squares / self.unit**2 / independent, 1))

    def projection(self, weights: Floats, vectors: Floats | None = None) -> Projection:
        """`C diag(weights) [1, vectors]`, detrended, with innovations of unit variance."""
        columns = weights[:, None]
        if vectors is not None:
            columns = np.hstack([columns, columns * vectors])
        variances = (columns * (self.covariance @ columns)).sum(axis=0)
        loadings = columns / np.sqrt(np.maximum(variances, 1e-300)) / self.unit[:, None]
        return Projection(loadings, self.trend @ loadings)


def _correlations_in_time(records: EncodedRows, trend: Floats, unit: Floats) -> tuple[float, float]:
    """Of the detrended features, pooled over them: the two correlations of `Background`."""
    design, trend = trend_design(records), trend / unit
    counts = sparse.csr_array(
        (records.counts.data / unit[records.counts.indices], records.counts.indices, records.counts.indptr),
        shape=records.counts.shape,
    )

    def product(left: Ints, right: Ints) -> float:
        own = counts[left].multiply(counts[right]).sum()
        cross = (explained[left] * design[right]).sum() + (explained[right] * design[left]).sum()
        return float(own - cross + (design[left] @ (trend @ trend.T) * design[right]).sum())

    def correlation(paired: Bools, lag: Ints | int) -> float:
        later, earlier = rows[paired], (rows - lag)[paired]
        spread = (product(later, later) + product(earlier, earlier)) / 2
        return float(np.clip(product(later, earlier) / max(spread, 1e-300), 0, MAX_AUTOCORRELATION))

    explained, rows, patient = counts @ trend.T, np.arange(records.n_rows), records.row_patient
    half = (np.diff(records.offsets)[patient] + 1) // 2
    near, paired = correlation(np.abs(records.gap - 1) < 0.5, 1), rows - half >= records.offsets[patient]
    return near, correlation(paired, half) - (near ** half[paired]).sum() / max(paired.sum(), 1)


@dataclass(frozen=True)
class Prior:
    """Weights are normal: each with its own variance, plus a part that follows the embeddings."""

    variances: Floats
    factors: Floats

    @classmethod
    def fit(cls, background: Background, signal: Signal, vectors: Floats) -> "Prior":
        """Start from equal variances, and then widen those of the features that stand out."""
        covariance = background.covariance
        own = np.diag(covariance)
        variance = EXPECTED_DISTANCE / max(own.sum(), 1e-12)
        length = np.sqrt(np.mean(np.sum(vectors**2, axis=1))) or 1.0
        equal = cls(np.full(len(own), variance), vectors * np.sqrt(variance) / length)
        weights = equal.weights(background, signal.difference, signal.information)
        unexplained = signal.difference - covariance @ weights
        # At the optimum, the weights' own part is their variance times the log likelihood's gradient.
        alone = unexplained * (1 + own * variance * signal.information)
        information = (signal.information / signal.inflation)[:, None]
        candidates, precision = variance * VARIANCE_MULTIPLES, information * own[:, None]
        shrunk = candidates / (1 + precision * candidates)
        log_evidence = np.log(shrunk / candidates) + shrunk * (information * alone[:, None]) ** 2
        mean = (softmax(np.log(VARIANCE_ODDS) + log_evidence / 2, axis=1) * shrunk).sum(axis=1)
        return cls(mean / (1 - precision[:, 0] * mean), equal.factors)

    def weights(self, background: Background, difference: Floats, information: float) -> Floats:
        """The posterior mean."""
        scaled = self.factors / self.variances[:, None]
        inner = np.eye(scaled.shape[1]) + self.factors.T @ scaled
        system = background.covariance - scaled @ (np.linalg.solve(inner, scaled.T) / information)
        system[np.diag_indices_from(system)] += 1 / (self.variances * information)
        factor = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
        return linalg.cho_solve(factor, difference, check_finite=False)
