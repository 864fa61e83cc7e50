"""The results of a grid with estimands: zip, lollipop and nested-loop plots, and the planning of a review."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from samgep._errors import InputError, listed
from samgep.report._figures import TRUTH, colour, panels, plain
from samgep.simulations import TITLES, GridResults, planning_curves

MONTE_CARLO_95 = 1.96
MOST_ZIP_SCENARIOS, MOST_ZIP_LINES, MOST_LOLLIPOPS = 8, 1000, 200
ROW_INCHES = 0.17


def plot_zip(
    results: GridResults, estimand: str | None = None, scenarios: Sequence[str] | None = None
) -> Figure:
    """Every interval, less the truth, ranked by how far its estimate is from the truth in its own errors.

    The intervals that miss gather at the top. They end at the dashed line if the coverage is nominal.

    Args:
        results: A grid with estimands.
        estimand: By default, the first.
        scenarios: The rows of panels. By default, the first eight.

    Returns:
        A panel for each scenario and method.
    """
    estimand = _estimand(results, estimand)
    names = results.scenarios.index
    scenarios = list(names[:MOST_ZIP_SCENARIOS] if scenarios is None else scenarios)
    if unknown := [name for name in scenarios if name not in names]:
        raise InputError(f"Unknown scenario {listed(unknown)}. The scenarios are {listed(names)}.")
    fits = results.replicates[results.replicates["estimand"] == estimand]
    methods = fits["method"].unique()
    figure, axes = panels(len(scenarios) * len(methods), len(methods), (3.1, 2.7), share_y=True)
    for row, scenario in enumerate(scenarios):
        first = axes[row * len(methods)]
        first.set(ylabel="centile of |z|", ylim=(0, 100))
        for ax, method in zip(axes[row * len(methods) :], methods, strict=False):
            if ax is not first:
                ax.sharex(first)
            coverage = _draw_zip(ax, fits[(fits["scenario"] == scenario) & (fits["method"] == method)])
            ax.axhline(100 * _nominal(results, "coverage"), color=TRUTH, linestyle="--", linewidth=0.8)
            heading = f"{scenario}\n" if len(names) > 1 else ""
            ax.set_title(plain(f"{heading}{method}: {coverage}"), fontsize="small")
    figure.supxlabel(plain(f"Interval for {estimand}, less the truth"), fontsize="medium")
    return figure


def _draw_zip(ax: Axes, fits: pd.DataFrame) -> str:
    """Returns the coverage in words."""
    estimate, low, high = fits[["estimate", "low", "high"]].sub(fits["truth"], axis=0).dropna().to_numpy().T
    if len(estimate) == 0:
        return "no intervals"
    # In units of the interval's own reach towards the truth, so that 1 divides hits from misses.
    with np.errstate(all="ignore"):
        order = np.argsort(np.abs(estimate / np.where(estimate > 0, estimate - low, high - estimate)))
    ranks = np.unique(np.linspace(0, len(order) - 1, MOST_ZIP_LINES).astype(int))
    covers, shown = (low <= 0) & (high >= 0), order[ranks]
    finite = np.abs(np.r_[low, high, estimate])
    reach = 1.2 * np.quantile(finite[np.isfinite(finite)], 0.995)
    lower, upper = np.clip([low[shown], high[shown]], -reach, reach)
    colours = np.where(covers[shown], colour(5), colour(1))
    ax.hlines(100 * (ranks + 0.5) / len(order), lower, upper, colors=list(colours), linewidth=0.6)
    ax.axvline(0, color=TRUTH, linewidth=0.8)
    return f"{covers.mean():.1%} cover"


def plot_lollipop(
    results: GridResults, metrics: str | Sequence[str] = ("bias", "empirical_se", "coverage")
) -> Figure:
    """Each method's performance, joined to its ideal value, with a 95% Monte Carlo interval.

    Args:
        results: A grid with estimands.
        metrics: Of `results.summary()`.

    Returns:
        A panel for each metric, with a group of lollipops for each estimand and scenario.
    """
    _estimand(results, None)
    metrics = [metrics] if isinstance(metrics, str) else list(metrics)
    summary = _summary(results, metrics)
    keys = [name for name in ("estimand", "scenario") if summary[name].nunique() > 1] or ["estimand"]
    summary["group"], methods = summary[keys].agg(", ".join, axis=1), summary["method"].unique()
    groups = pd.Index(summary["group"].unique())
    if len(groups) * len(methods) > MOST_LOLLIPOPS:
        raise InputError(
            f"A plot has at most {MOST_LOLLIPOPS} lollipops. Use plot_nested_loop for many scenarios."
        )
    height = 1.2 + ROW_INCHES * len(groups) * (0.5 + 0.6 * len(methods))
    figure, axes = panels(len(metrics), len(metrics), (3.2, max(height, 2.2)), share_y=True)
    figure.set_figwidth(figure.get_figwidth() + 0.08 * groups.str.len().max())
    for ax, metric in zip(axes, metrics, strict=True):
        ideal = _nominal(results, metric)
        for number, method in enumerate(methods):
            rows = summary[(summary["metric"] == metric) & (summary["method"] == method)]
            place = groups.get_indexer(rows["group"]) + 0.8 * ((number + 0.5) / len(methods) - 0.5)
            ax.hlines(place, ideal, rows["mean"], color=colour(number), linewidth=0.7, alpha=0.6)
            error = MONTE_CARLO_95 * rows["mcse"]
            ax.errorbar(
                rows["mean"], place, xerr=error, fmt="o", color=colour(number), markersize=3.5, capsize=2
            )
        ax.axvline(ideal, color=TRUTH, linewidth=0.8)
        ax.set_xlabel(TITLES[metric])
    axes[0].set_yticks(range(len(groups)), list(map(plain, groups)))
    axes[0].set_ylim(len(groups) - 0.5, -0.5)
    return _with_methods(figure, methods)


def plot_nested_loop(results: GridResults, metric: str = "coverage", estimand: str | None = None) -> Figure:
    """One metric over all scenarios in a row, sorted by their settings, which are drawn as steps below.

    Args:
        results: A grid with estimands.
        metric: Of `results.summary()`.
        estimand: By default, the first.

    Returns:
        A figure with a line for each method.
    """
    estimand = _estimand(results, estimand)
    summary = _summary(results, [metric])
    means = summary[summary["estimand"] == estimand].pivot(index="scenario", columns="method", values="mean")
    settings = results.scenarios.loc[:, results.scenarios.nunique(dropna=False) > 1]
    levels = {
        name: pd.factorize(column, sort=column.dtype.kind in "biuf") for name, column in settings.items()
    }
    order = np.lexsort([np.arange(len(settings)), *(codes for codes, _ in reversed(levels.values()))])
    steps_height = 0.5 * max(len(levels), 1)
    figure, (top, bottom) = panels(2, 1, (8, (3.4 + steps_height) / 2))
    top.get_gridspec().set_height_ratios([3.4, steps_height])  # type: ignore[union-attr]
    methods, edges = summary["method"].unique(), np.arange(len(order) + 1)
    for number, method in enumerate(methods):
        values = means.reindex(index=settings.index[order], columns=methods)[method]
        top.stairs(values, edges, baseline=None, color=colour(number), linewidth=1.4)
    top.axhline(_nominal(results, metric), color=TRUTH, linestyle="--", linewidth=0.8)
    top.set(ylabel=TITLES[metric], title=plain(estimand), xticks=[], xlim=(0, len(order)))
    for row, (name, (codes, distinct)) in enumerate(levels.items()):
        bottom.stairs(0.45 * codes[order] / len(distinct) - row, edges, baseline=None, color="#777777")
        bottom.text(0, 0.5 - row, plain(f"{name}: {', '.join(map(str, distinct))}"), fontsize="small")
    bottom.set(xlim=(0, len(order)), ylim=(0.7 - max(len(levels), 1), 0.9))
    bottom.set_axis_off()
    return _with_methods(figure, methods)


def plot_planning(
    results: GridResults,
    estimand: str | None = None,
    *,
    width: float | None = None,
    power: float | None = None,
) -> Figure:
    """The intervals' width and the tests' power against the number of charts read.

    Args:
        results: A grid with estimands, in which the setting `charts` varies.
        estimand: By default, the first.
        width: The width that you need, drawn as a line.
        power: Likewise.

    Returns:
        Two panels for each combination of the other settings that vary, with 95% Monte Carlo intervals.
    """
    curves, estimand = planning_curves(results), _estimand(results, estimand)
    curves = curves[curves["estimand"] == estimand]
    designs, methods = curves["design"].unique(), results.replicates["method"].unique()
    figure, axes = panels(2 * len(designs), 2, (4.2, 3.2))
    goals = [(design, *goal) for design in designs for goal in (("width", width), ("power", power))]
    for ax, (design, metric, goal) in zip(axes, goals, strict=True):
        shown = curves[(curves["design"] == design) & (curves["metric"] == metric)]
        for number, method in enumerate(methods):
            rows = shown[shown["method"] == method]
            error = MONTE_CARLO_95 * rows["mcse"]
            ax.errorbar(rows["charts"], rows["mean"], error, marker="o", markersize=4, color=colour(number))
        if goal is not None:
            ax.axhline(goal, color=TRUTH, linestyle="--", linewidth=0.8)
        ax.set(
            xscale="log",
            xlabel="charts read",
            ylabel=TITLES[metric],
            ylim=(0, 1.02 if metric == "power" else None),
        )
        ax.set_xticks(shown["charts"].unique(), [f"{count:,}" for count in shown["charts"].unique()])
        ax.xaxis.set_minor_locator(NullLocator())
        ax.set_title(plain(", ".join(filter(None, [estimand, design]))), fontsize="medium")
        ax.grid(axis="y", alpha=0.3)
    return _with_methods(figure, methods)


def _estimand(results: GridResults, name: str | None) -> str:
    if not results.estimands:
        raise InputError("This plot needs a grid with estimands. Use plot_factors for one of classifiers.")
    if name is not None and name not in results.estimands:
        raise InputError(f"Unknown estimand {name!r}. The estimands are {listed(results.estimands, 30)}.")
    return name or results.estimands[0]


def _summary(results: GridResults, metrics: list[str]) -> pd.DataFrame:
    summary = results.summary()
    if unknown := [metric for metric in metrics if metric not in set(summary["metric"])]:
        raise InputError(
            f"Unknown metric {listed(unknown)}. Choose from {listed(summary['metric'].unique(), 20)}."
        )
    return summary[summary["metric"].isin(metrics)].copy()


def _nominal(results: GridResults, metric: str) -> float:
    if metric.endswith("coverage"):
        return vars(results.kind)["confidence"]
    return 1.0 if metric == "relative_width" else 0.0


def _with_methods(figure: Figure, methods: Sequence[str]) -> Figure:
    keys = [Line2D([], [], color=colour(number), marker="o", markersize=4) for number in range(len(methods))]
    figure.legend(
        keys, list(map(plain, methods)), loc="outside upper center", ncols=min(len(keys), 5), frameon=False
    )
    return figure
