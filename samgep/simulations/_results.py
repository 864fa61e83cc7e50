"""A grid's results, and their summaries with Monte Carlo errors."""

from dataclasses import dataclass

import pandas as pd
from scipy import stats

from samgep._errors import InputError, listed
from samgep.simulations._replicate import METRICS

CELL = ["scenario", "method", "metric"]


@dataclass(frozen=True)
class GridResults:
    """What `run_grid` and `load_grid` return.

    Attributes:
        replicates: One row per scenario, replicate and method, as in `replicates.csv`.
        scenarios: The generator's settings, indexed by scenario.
    """

    replicates: pd.DataFrame
    scenarios: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """For each `scenario`, `method` and `metric`: `mean` and its Monte Carlo error `mcse`.

        These are over the fits that succeeded. `replicates` counts all fits, and `failures` the rest.
        """
        groups = self._long([*METRICS, "seconds"]).groupby(CELL, sort=False)
        return groups.agg(
            mean=("value", "mean"),
            mcse=("value", "sem"),
            replicates=("value", "size"),
            failures=("failed", "sum"),
        ).reset_index()

    def differences(self, reference: str | None = None) -> pd.DataFrame:
        """Each method minus the reference (by default the first), within the replicates where both succeeded.

        The columns are `scenario`, `method`, `metric`, `reference`, `difference`, `mcse`, a 95% interval
        `low` to `high`, and the number of `pairs`.
        """
        methods = list(self.replicates["method"].unique())
        reference = methods[0] if reference is None and methods else reference
        if reference not in methods:
            raise InputError(f"There are no results of {reference!r}. The methods are {listed(methods, 20)}.")
        long = self._long(list(METRICS))
        chosen = long["method"] == reference
        paired = long[~chosen].merge(
            long[chosen], "left", ["scenario", "replicate", "metric"], suffixes=("", "_0")
        )
        gaps = (paired["value"] - paired["value_0"]).groupby([paired[name] for name in CELL], sort=False)
        table = gaps.agg(difference="mean", mcse="sem", pairs="count").reset_index()
        reach = table["mcse"] * stats.t.ppf(0.975, table["pairs"] - 1)
        table = table.assign(
            reference=reference, low=table["difference"] - reach, high=table["difference"] + reach
        )
        return table[[*CELL, "reference", "difference", "mcse", "low", "high", "pairs"]]

    def _long(self, metrics: list[str]) -> pd.DataFrame:
        table = self.replicates.assign(failed=self.replicates["status"] != "ok")
        long = table.melt(["scenario", "replicate", "method", "failed"], metrics, "metric")
        return long.assign(value=long["value"].mask(long["failed"]))
