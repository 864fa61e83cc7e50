"""Estimated curves with their bands."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from samgep._errors import InputError, listed
from samgep.report._figures import colour, panel, panels, plain

CURVE_COLUMNS = ("time", "estimate", "low", "high")
LINES = {
    "corrected": ("-", "label-corrected"),
    "reviewed": ("--", "reviewed charts alone"),
    "plug_in": (":", "plug-in"),
}


def plot_curves(table: pd.DataFrame, ax: Axes | None = None, ylabel: str = "Cumulative incidence") -> Figure:
    """A table from `cumulative_incidence` or `mean_episodes`: a colour per group, a line per method.

    The band is the label-corrected estimate's pointwise interval.
    """
    if missing := [name for name in CURVE_COLUMNS if name not in table]:
        raise InputError(f"This is not a curve: the table has no column {listed(missing)}.")
    figure, ax = panel(ax, (5.6, 4.0))
    by = [name for name in table if name not in (*CURVE_COLUMNS, "method", "se")]
    table = table.assign(method=table.get("method", "corrected"))
    keys = []
    for number, (values, group) in enumerate(
        table.groupby(by, sort=False, observed=True) if by else [((), table)]
    ):
        for method, curve in group.groupby("method", sort=False):
            main = method == "corrected"
            style: dict[str, Any] = {"color": colour(number), "marker": "o" if len(curve) == 1 else ""}
            ax.step(
                curve["time"],
                curve["estimate"],
                ls=LINES[method][0],
                lw=2 if main else 1.2,
                where="post",
                **style,
            )
            if main:
                ax.fill_between(
                    curve["time"],
                    curve["low"],
                    curve["high"],
                    step="post",
                    color=colour(number),
                    alpha=0.18,
                    lw=0,
                )
                ax.vlines(
                    curve["time"].iloc[-1],
                    curve["low"].iloc[-1],
                    curve["high"].iloc[-1],
                    colour(number),
                    alpha=0.5,
                )
        if by:
            name = ", ".join(f"{column} = {value}" for column, value in zip(by, values, strict=True))
            keys.append((Line2D([], [], color=colour(number), lw=2), plain(name)))
    if len(methods := table["method"].unique()) > 1:
        keys += [
            (Line2D([], [], color="#555555", ls=LINES[method][0]), LINES[method][1]) for method in methods
        ]
    if keys:
        ax.legend(*zip(*keys, strict=True), frameon=False, fontsize="small")
    ax.set(xlabel="Time", ylabel=ylabel, ylim=(0, None))
    return figure


def plot_estimates(incidence: pd.DataFrame, episodes: pd.DataFrame | None = None) -> Figure:
    """Cumulative incidence beside the mean number of episodes."""
    figure, axes = panels(1 if episodes is None else 2, 2, (5.0, 3.8))
    plot_curves(incidence, axes[0])
    if episodes is not None:
        plot_curves(episodes, axes[1], "Episodes per patient")
    return figure
