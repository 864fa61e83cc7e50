"""How many charts a study needs, read off a grid in which their number varies."""

import math

import numpy as np
import pandas as pd

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep.simulations._results import GridResults


def planning_curves(results: GridResults) -> pd.DataFrame:
    """`width` and `power` with their `mcse`, by `charts`, for each `design`: the other settings that vary.

    A fit that failed has found nothing, so it counts against the power.
    """
    scenarios = results.scenarios
    if not results.estimands or "charts" not in scenarios or scenarios["charts"].nunique() < 2:
        raise InputError("Planning needs a grid with estimands, in which the setting charts varies.")
    others = scenarios.loc[:, scenarios.nunique(dropna=False) > 1].drop(columns="charts")
    designs = [
        ", ".join(f"{name}={others.at[scenario, name]}" for name in others) for scenario in others.index
    ]
    curves = results.summary().query("metric in ('width', 'power')")
    curves = curves.join(scenarios[["charts"]].assign(design=designs), on="scenario")
    is_power = curves["metric"] == "power"
    power = (curves["mean"].fillna(0) * (1 - curves["failures"] / curves["replicates"])).where(is_power)
    return curves.assign(
        mean=curves["mean"].mask(is_power, power),
        mcse=curves["mcse"].mask(is_power, np.sqrt(power * (1 - power) / curves["replicates"])),
    ).sort_values("charts", kind="stable")


def charts_needed(
    results: GridResults, *, width: float | None = None, power: float | None = None
) -> pd.DataFrame:
    """The fewest charts that give an interval this narrow, or a test this powerful, or both.

    Args:
        results: A grid with estimands, in which the setting `charts` varies.
        width: The mean distance between the limits; for a ratio, between their logs.
        power: The share of studies that reject the null value.

    Returns:
        `design` (the other settings that vary), `estimand`, `method` and `charts`. The number is interpolated
        between those of the grid, on a log scale. It is the grid's smallest if that is enough, and
        missing if its largest is not.
    """
    if width is None and power is None:
        raise InputError("Give the width or the power that you need.")
    if not (width is None or width > 0) or not (power is None or 0 < power < 1):
        raise InputError("width must be above 0, and power between 0 and 1.")
    rows = []
    for names, curves in planning_curves(results).groupby(["design", "estimand", "method"], sort=False):
        means = curves.pivot_table("mean", "charts", "metric", dropna=False)
        # A width falls as a power of the number of charts, so its log is nearly straight.
        shortfalls = [np.log(means["width"] / width)] if width else []
        shortfalls += [power - means["power"]] if power else []
        needed = [
            _first_enough(means.index.to_numpy(float), shortfall.to_numpy()) for shortfall in shortfalls
        ]
        rows.append((*names, np.max(needed)))
    return pd.DataFrame(rows, columns=["design", "estimand", "method", "charts"]).astype({"charts": "Int64"})


def _first_enough(charts: Floats, shortfall: Floats) -> float:
    """Where the shortfall reaches zero for the last time."""
    short = np.flatnonzero(~(shortfall <= 0))
    if len(short) == 0:
        return charts[0]
    if (last := short[-1]) == len(charts) - 1:
        return math.nan
    share = shortfall[last] / (shortfall[last] - shortfall[last + 1]) if np.isfinite(shortfall[last]) else 1
    return math.ceil(round(charts[last] * (charts[last + 1] / charts[last]) ** share, 6))
