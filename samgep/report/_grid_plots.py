"""The results of a simulation grid."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from samgep._errors import InputError, listed
from samgep._files import StrPath
from samgep.report._figures import HEADLINE_METRICS, colour, panels, plain, save_figure
from samgep.simulations import TITLES, GridResults

MARKERS = "osD^vPX*<>h"


def plot_factors(results: GridResults, metric: str = "auc") -> Figure:
    """One panel for each setting that varies, with 95% Monte Carlo intervals.

    A panel averages over the scenarios that differ in that setting alone. If there are none, it shows
    the scenarios by name.
    """
    summary = results.summary()
    if metric not in TITLES:
        raise InputError(f"Unknown metric {metric!r}. Choose from {listed(TITLES, 10)}.")
    factors = {name: levels for name in results.scenarios if len(levels := _levels(results, name))}
    names = results.scenarios.index
    factors = factors or {"scenario": pd.Series(pd.Categorical(names, names), names)}
    figure, axes = panels(len(factors), 3, (4.4, 3.6))
    for ax, (name, levels) in zip(axes, factors.items(), strict=True):
        _draw(ax, summary[summary["metric"] == metric], levels, name)
    figure.supylabel(TITLES[metric], fontsize="medium")
    return _with_legend(figure, axes[0])


def plot_labels(results: GridResults) -> Figure:
    """AUC, F1 and the two ABC gains against the number of labelled patients."""
    if (levels := _levels(results, "labels")).empty:
        raise InputError("No two scenarios differ in their number of labels alone.")
    summary = results.summary()
    figure, axes = panels(len(HEADLINE_METRICS), 2, (4.8, 3.6))
    for ax, metric in zip(axes, HEADLINE_METRICS, strict=True):
        _draw(ax, summary[summary["metric"] == metric], levels, "labelled patients")
        ax.set_ylabel(TITLES[metric])
    return _with_legend(figure, axes[0])


def save_grid_plots(results: GridResults, folder: StrPath) -> None:
    """Write `factors-METRIC.png` for four metrics, and `labels.png` if the number of labels varies."""
    for metric in HEADLINE_METRICS:
        save_figure(plot_factors(results, metric), Path(folder) / f"factors-{metric}.png")
    if len(_levels(results, "labels")):
        save_figure(plot_labels(results), Path(folder) / "labels.png")


def _levels(results: GridResults, factor: str) -> pd.Series:
    """The factor's level in each scenario that has counterparts at the other levels, alike in all else."""
    if factor not in results.scenarios:
        return pd.Series()
    settings = results.scenarios.dropna(subset=factor)
    others = [settings[name].astype(str) for name in settings if name != factor]
    groups = settings[factor].groupby(others or np.zeros(len(settings)), dropna=False)
    fullest = max(groups, key=lambda group: group[1].nunique())[1]
    if fullest.nunique() < 2:
        return pd.Series()
    levels = groups.filter(lambda group: set(group) == set(fullest))
    order = levels.unique()
    return levels.astype(pd.CategoricalDtype(np.sort(order) if levels.dtype.kind in "biuf" else order))


def _draw(ax: Axes, summary: pd.DataFrame, levels: pd.Series, name: str) -> None:
    categories, methods = levels.cat.categories, summary["method"].unique()
    numeric = categories.dtype.kind in "iuf"
    place = levels.cat.codes
    for number, method in enumerate(methods):
        rows = summary[summary["method"] == method].set_index("scenario").reindex(levels.index)
        sizes = place.groupby(place).size()
        # A level with a scenario missing is left blank: a mean of the rest would not be comparable.
        mean = rows["mean"].groupby(place).mean().where(rows["mean"].groupby(place).count() == sizes)
        error = np.sqrt((rows["mcse"] ** 2).groupby(place).sum()) / sizes
        degrees = (rows["replicates"] - rows["failures"] - 1).groupby(place).sum()
        shift = (number - (len(methods) - 1) / 2) * min(0.06, 0.45 / len(methods))
        ax.errorbar(
            mean.index + shift,
            mean,
            stats.t.ppf(0.975, degrees) * error,
            marker=MARKERS[number % len(MARKERS)],
            markersize=4.5,
            linestyle="-" if numeric else "none",
            linewidth=2 if number == 0 else 0.9,
            color=colour(number),
            label=plain(method),
        )
    ticks = [f"{level:g}" if numeric else plain(level) for level in categories]
    crowded = sum(map(len, ticks)) > 36
    ax.set_xticks(range(len(ticks)), ticks, rotation=30 * crowded, ha="right" if crowded else "center")
    ax.set(xlabel=plain(name), xlim=(-0.4, len(ticks) - 0.6))
    ax.grid(axis="y", alpha=0.3)


def _with_legend(figure: Figure, ax: Axes) -> Figure:
    figure.set_figwidth(figure.get_figwidth() + 2)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure
