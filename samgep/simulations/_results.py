"""A grid's results, and their summaries with Monte Carlo errors."""

from dataclasses import dataclass, field

import pandas as pd

from samgep._errors import InputError
from samgep.simulations._kinds import Classifiers, StudyEstimands
from samgep.simulations.grid import Estimands, Kind, paired_differences

TITLES = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "f1": "F1",
    "brier": "Brier score",
    "abc_cdf_gain": "ABC cdf gain",
    "abc_count_gain": "ABC count gain",
    "estimate": "Estimate",
    "bias": "Bias",
    "empirical_se": "Empirical standard error",
    "model_se": "Model standard error",
    "model_se_error": "Error of the model standard error, %",
    "mse": "Mean squared error",
    "rmse": "Root mean squared error",
    "coverage": "Coverage",
    "bias_eliminated_coverage": "Bias-eliminated coverage",
    "width": "Interval width",
    "power": "Power",
    "relative_precision": "Gain in precision over the first method, %",
    "relative_width": "Interval width over the first method's",
    "seconds": "CPU seconds",
}


@dataclass(frozen=True)
class GridResults:
    """What `run_grid` and `load_grid` return.

    Attributes:
        replicates: One row per scenario, replicate, method and any estimand, as in `replicates.csv`.
        scenarios: The generator's settings, indexed by scenario.
        kind: The config's options for scoring, such as `confidence`. By default, the usual ones.
    """

    replicates: pd.DataFrame
    scenarios: pd.DataFrame
    kind: Kind = field(default=None)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.kind is None:
            names = self.replicates.get("estimand")
            object.__setattr__(
                self, "kind", Classifiers() if names is None else StudyEstimands(names.unique().tolist())
            )

    @property
    def estimands(self) -> list[str]:
        """The estimands, in the config's order. A grid of classifiers has none."""
        return self.kind.estimands if isinstance(self.kind, Estimands) else []

    def summary(self) -> pd.DataFrame:
        """Each method's performance.

        Returns:
            For each `scenario`, any `estimand`, `method` and `metric`: its value `mean`, and its Monte Carlo
            error `mcse`. `replicates` counts all fits, and `failures` those that the value leaves out.
        """
        return self.kind.summary(self.replicates)

    def differences(self, reference: str | None = None) -> pd.DataFrame:
        """Each method minus another, within the replicates where both succeeded.

        Args:
            reference: The method to subtract. By default, the first.

        Returns:
            `scenario`, any `estimand`, `method`, `metric`, `reference`, `difference`, `mcse`, a 95% interval
            `low` to `high`, and the number of `pairs`.
        """
        return paired_differences(
            self.replicates, self.kind.scores(self.replicates), self.kind.keys, reference
        )

    def to_rsimsum(self) -> pd.DataFrame:
        """The estimates in the form that the R package rsimsum takes, as in `rsimsum.csv`.

        Returns:
            `scenario`, the settings that vary, `estimand`, `replicate`, `method`, `truth`, `estimate`, `se`,
            `low` and `high`. A fit that failed has no numbers.
        """
        if not self.estimands:
            raise InputError("rsimsum summarises estimates, and this grid has no estimands.")
        columns = ["estimand", "replicate", "method", "truth", "estimate", "se", "low", "high"]
        varying = self.scenarios.loc[:, self.scenarios.nunique(dropna=False) > 1]
        settings = varying.rename(columns={name: f"setting_{name}" for name in ("scenario", *columns)})
        return self.replicates[["scenario"]].join(settings, on="scenario").join(self.replicates[columns])
