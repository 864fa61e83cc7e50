"""The results of a grid of classifiers, and the plots that any grid writes."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import stdtrit

from samgep._errors import InputError, listed
from samgep._files import StrPath
from samgep.report._estimand_plots import (
    MOST_LOLLIPOPS,
    plot_lollipop,
    plot_nested_loop,
    plot_planning,
    plot_zip,
)
from samgep.report._figures import HEADLINE_METRICS, colour, panels, plain, save_figure
from samgep.simulations import TITLES, GridResults

MARKERS = "osD^vPX*<>hpd8"
PLOTTED_ESTIMANDS, MOST_PLANNED_DESIGNS, LONGEST_NAME = 3, 8, 60


def plot_factors(results: GridResults, metric: str = "auc") -> Figure:
    """One panel for each setting that varies, with 95% Monte Carlo intervals.

    A panel averages over the scenarios that differ in that setting alone. If there are none, it shows
    the scenarios by name.

    Args:
        results: A grid of classifiers.
        metric: Of `results.summary()`.

    Returns:
        A figure with a line for each method.
    """
    summary = _summary(results)
    if metric not in (known := summary["metric"].unique()):
        raise InputError(f"Unknown metric {metric!r}. Choose from {listed(known, 10)}.")
    factors = {name: levels for name in results.scenarios if len(levels := _levels(results, name))}
    names = results.scenarios.index
    factors = factors or {"scenario": pd.Series(pd.Categorical(names, names), names)}
    figure, axes = panels(len(factors), 3, (4.4, 3.6))
    for ax, (name, levels) in zip(axes, factors.items(), strict=True):
        _draw(ax, summary[summary["metric"] == metric], levels, name)
    figure.supylabel(TITLES[metric], fontsize="medium")
    return _with_legend(figure, axes[0])


def plot_labels(results: GridResults) -> Figure:
    """AUC, F1 and the two ABC gains against the number of labelled patients.

    Args:
        results: A grid of classifiers, in which the setting `labels` varies.

    Returns:
        A figure of four panels, with a line for each method.
    """
    if (levels := _levels(results, "labels")).empty:
        raise InputError("No two scenarios differ in their number of labels alone.")
    summary = _summary(results)
    figure, axes = panels(len(HEADLINE_METRICS), 2, (4.8, 3.6))
    for ax, metric in zip(axes, HEADLINE_METRICS, strict=True):
        _draw(ax, summary[summary["metric"] == metric], levels, "labelled patients")
        ax.set_ylabel(TITLES[metric])
    return _with_legend(figure, axes[0])


def save_grid_plots(results: GridResults, folder: StrPath) -> None:
    """Write the usual plots of a grid as PNG files.

    For classifiers: `factors-METRIC` for four metrics, and `labels` if the number of labels varies. For
    estimands: `lollipop`, and for each of the first three `zip-ESTIMAND`, `nested-loop-METRIC-ESTIMAND` if
    there are several scenarios, and `planning-ESTIMAND` if the number of charts varies.

    Args:
        results: Of `run_grid` or `load_grid`.
        folder: Where to write them.
    """
    for name, plot in grid_plots(results).items():
        save_figure(plot(), Path(folder) / name)


def grid_plots(results: GridResults) -> dict[str, Callable[[], Figure]]:
    """What `save_grid_plots` draws, by file name."""
    plots: dict[str, Callable[[], Figure]] = {}
    if not results.estimands:
        plots = {
            f"factors-{metric}.png": partial(plot_factors, results, metric) for metric in HEADLINE_METRICS
        }
        return plots | (
            {"labels.png": partial(plot_labels, results)} if len(_levels(results, "labels")) else {}
        )
    scenarios = results.scenarios
    if len(scenarios) * len(results.estimands) * results.replicates["method"].nunique() <= MOST_LOLLIPOPS:
        plots["lollipop.png"] = partial(plot_lollipop, results)
    planning = (
        "charts" in scenarios and scenarios["charts"].dtype.kind in "iu" and scenarios["charts"].nunique() > 1
    )
    for estimand in results.estimands[:PLOTTED_ESTIMANDS]:
        name = re.sub(r"\W+", "_", estimand)[:LONGEST_NAME]
        plots[f"zip-{name}.png"] = partial(plot_zip, results, estimand)
        for metric in ("bias", "coverage") if len(scenarios) > 1 else ():
            plots[f"nested-loop-{metric}-{name}.png"] = partial(plot_nested_loop, results, metric, estimand)
        if planning and len(scenarios) <= MOST_PLANNED_DESIGNS * scenarios["charts"].nunique():
            plots[f"planning-{name}.png"] = partial(plot_planning, results, estimand)
    return plots


def _summary(results: GridResults) -> pd.DataFrame:
    if results.estimands:
        raise InputError(
            "This plot needs a grid of classifiers. Use plot_nested_loop for one with estimands."
        )
    return results.summary()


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
            stdtrit(degrees, 0.975) * error,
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
