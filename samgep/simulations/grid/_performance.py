"""Summaries over replicates, each with its Monte Carlo error.

The measures of estimates are those of Morris, White and Crowther (2019), Statistics in Medicine 38:2074.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from samgep._arrays import Floats
from samgep._errors import InputError, listed

# A measure's value, its Monte Carlo error, and the number of replicates that it rests on.
Measure = tuple[float, float, int]
UNKNOWN = math.nan


def mean_scores(replicates: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """For each scenario, method and column of `scores`: the mean over the fits that succeeded."""
    groups = _long(replicates, scores, ()).groupby(["scenario", "method", "metric"], sort=False)
    return groups.agg(
        mean=("value", "mean"),
        mcse=("value", "sem"),
        replicates=("value", "size"),
        failures=("failed", "sum"),
    ).reset_index()


def paired_differences(
    replicates: pd.DataFrame, scores: pd.DataFrame, keys: Sequence[str], reference: str | None
) -> pd.DataFrame:
    """Each method's scores minus the reference's (by default the first's), within replicates."""
    from scipy.special import stdtrit

    methods = list(replicates["method"].unique())
    reference = methods[0] if reference is None and methods else reference
    if reference not in methods:
        raise InputError(f"There are no results of {reference!r}. The methods are {listed(methods, 20)}.")
    long, cell = _long(replicates, scores, keys), ["scenario", *keys, "method", "metric"]
    chosen = long["method"] == reference
    paired = long[~chosen].merge(
        long[chosen], "left", ["scenario", "replicate", *keys, "metric"], suffixes=("", "_0")
    )
    gaps = (paired["value"] - paired["value_0"]).groupby([paired[name] for name in cell], sort=False)
    table = gaps.agg(difference="mean", mcse="sem", pairs="count").reset_index()
    reach = table["mcse"] * stdtrit(table["pairs"] - 1, 0.975)
    table = table.assign(
        reference=reference, low=table["difference"] - reach, high=table["difference"] + reach
    )
    return table[[*cell, "reference", "difference", "mcse", "low", "high", "pairs"]]


def _long(replicates: pd.DataFrame, scores: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    names, failed = ["scenario", "replicate", *keys, "method"], replicates["status"] != "ok"
    table = pd.concat([replicates[names].assign(failed=failed), scores.mask(failed, axis=0)], axis=1)
    return table.melt([*names, "failed"], list(scores), "metric")


def performance(scored: pd.DataFrame) -> pd.DataFrame:
    """Every measure of each scenario, estimand and method, from replicates with their scores beside them.

    `failures` counts the replicates that a measure leaves out: the fit failed, or gave no number for it.
    """
    rows, methods = [], scored["method"].unique()
    numbers = scored.select_dtypes("number")
    columns = {name: numbers[name].to_numpy(float) for name in numbers}
    cells = scored.groupby(["scenario", "estimand", "method"], sort=False).indices
    for scenario, estimand in scored[["scenario", "estimand"]].drop_duplicates().to_numpy():
        fits = {
            method: {name: values[cells[cell]] for name, values in columns.items()}
            for method in methods
            if (cell := (scenario, estimand, method)) in cells
        }
        for method, own in fits.items():
            total = len(own["replicate"])
            with np.errstate(all="ignore"):
                measures = [*_measures(own), *_relative_measures(own, fits.get(methods[0]))]
            rows += [
                (scenario, estimand, method, metric, value, error, total, total - used)
                for metric, (value, error, used) in measures
            ]
    names = ["scenario", "estimand", "method", "metric", "mean", "mcse", "replicates", "failures"]
    return pd.DataFrame(rows, columns=names)


def _measures(fits: dict[str, Floats]) -> Iterator[tuple[str, Measure]]:
    # Spread is that of the errors, which is that of the estimates unless the truth varies by replicate.
    errors = fits["bias"]
    bias, empirical, model = _mean(errors), _deviation(errors), _root(_mean(fits["se"] ** 2))
    yield "estimate", _mean(fits["estimate"])
    yield "bias", bias
    yield "empirical_se", empirical
    yield "model_se", model
    ratio = np.float64(model[0]) / empirical[0]
    spread = np.hypot(np.float64(model[1]) / model[0], np.float64(empirical[1]) / empirical[0])
    yield "model_se_error", (100 * (ratio - 1), 100 * ratio * spread, model[2])
    yield "mse", _mean(fits["mse"])
    yield "rmse", _root(_mean(fits["mse"]))
    yield "coverage", _share(fits["coverage"])
    centre = fits["truth"] + bias[0]
    covers_centre = (fits["low"] <= centre) & (centre <= fits["high"])
    yield "bias_eliminated_coverage", _share(np.where(np.isnan(fits["coverage"]), np.nan, covers_centre))
    yield "width", _mean(fits["width"])
    yield "power", _share(fits["power"])
    yield "seconds", _mean(np.where(np.isnan(errors), np.nan, fits["seconds"]))


def _relative_measures(
    fits: dict[str, Floats], reference: dict[str, Floats] | None
) -> Iterator[tuple[str, Measure]]:
    """Against the first method, on the replicates in which both have a number."""

    def pairs(name: str) -> Floats:
        if reference is None:
            return np.empty((2, 0))
        _, own, theirs = np.intersect1d(fits["replicate"], reference["replicate"], return_indices=True)
        both = np.array([fits[name][own], reference[name][theirs]])
        return both[:, ~np.isnan(both).any(axis=0)]

    own, theirs = pairs("bias")
    if (count := len(own)) > 1:
        (variance, covariance), (_, their_variance) = np.cov(own, theirs)
        ratio, unshared = their_variance / variance, 1 - covariance**2 / (variance * their_variance)
        error = 200 * ratio * np.sqrt(np.maximum(unshared, 0) / (count - 1))
        yield "relative_precision", (100 * (ratio - 1), error, count)
    else:
        yield "relative_precision", (UNKNOWN, UNKNOWN, count)
    own, theirs = pairs("width")
    ratio = own.sum() / theirs.sum()
    yield "relative_width", (ratio, np.float64(_mean(own - ratio * theirs)[1]) / _mean(theirs)[0], len(own))


def _mean(values: Floats) -> Measure:
    deviation, _, count = _deviation(values)
    return (
        (float(np.nanmean(values)), deviation / math.sqrt(count), count) if count else (UNKNOWN, UNKNOWN, 0)
    )


def _deviation(values: Floats) -> Measure:
    known = values[~np.isnan(values)]
    if (count := len(known)) < 2:
        return UNKNOWN, UNKNOWN, count
    deviation = known.std(ddof=1)
    return deviation, deviation / math.sqrt(2 * (count - 1)), count


def _share(happened: Floats) -> Measure:
    share, _, count = _mean(happened)
    return share, math.sqrt(share * (1 - share) / count) if count else UNKNOWN, count


def _root(mean_square: Measure) -> Measure:
    """By the delta method."""
    value, error, count = mean_square
    return math.sqrt(value), error / (2 * math.sqrt(value)) if value else error, count
