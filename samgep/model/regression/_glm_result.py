"""What a glm fit holds and answers."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from samgep._arrays import Floats, Ints
from samgep._errors import InputError, listed
from samgep.model.regression._fit import NUMBER, Fit, two_sided_quantile
from samgep.model.regression._glm_input import GLMRows
from samgep.model.regression._glm_refits import between, profile_limits, sequential
from samgep.model.regression._glm_solver import (
    Solution,
    solve,
)
from samgep.model.regression._input import by_row

ESTIMATE_DISPERSION = ("gaussian", "quasi-poisson")
NOT_OVERDISPERSED = (
    "The counts vary no more than Poisson counts, so theta is infinite and the fit is Poisson's."
)


@dataclass(frozen=True, repr=False, eq=False)
class GLMResult(Fit):
    """A fit by `samgep.glm`. Row results have the frame's index, and NaN where a row was left out.

    Attributes:
        params: The coefficients on the scale of the link, under the names that R gives them.
        deviance: The residual deviance.
        dispersion: Pearson's estimate for the Gaussian and quasi-Poisson families, and otherwise 1.
        theta: For the negative binomial, whose variance is `mean + mean**2 / theta`; otherwise None.
        theta_se: Its standard error.
        llf: The log-likelihood; NaN for the quasi-Poisson family, which has none.
        fittedvalues: The fitted means.
        resid: The response less its fitted mean.
        pearson_resid: Residuals over their standard deviation at a dispersion of 1.
    """

    family: str
    weights: str | None
    patient: str | None
    deviance: float
    dispersion: float
    theta: float | None
    theta_se: float | None
    data: GLMRows
    # On the rows with a positive weight, in an orthonormal basis that `to_terms` turns into the terms.
    solution: Solution
    clusters: Ints | None
    to_terms: Floats

    @property
    def nobs(self) -> int:
        """The number of complete rows with a positive weight."""
        return len(self.solution.mean)

    @property
    def _test_freedom(self) -> float:
        return self.df_resid if self.family in ESTIMATE_DISPERSION and self.patient is None else np.inf

    @property
    def _n_parameters(self) -> int:
        return len(self.params) + (self.family in ("gaussian", "negative-binomial"))

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting a Gaussian variance or theta."""
        return 2 * self._n_parameters - 2 * self.llf

    @property
    def bic(self) -> float:
        """Schwarz's criterion."""
        return float(np.log(self.nobs)) * self._n_parameters - 2 * self.llf

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the intercept, if there is one, and the offset."""
        return solve(self.solution.problem.first_columns(int(self.encoder.formula.intercept))).deviance

    @property
    def deviance_resid(self) -> pd.Series:
        """Each row's signed share of the deviance: what R's `resid` gives by default."""
        data, mean = self.data, self.fittedvalues.to_numpy()[self.data.position]
        residuals = self.solution.problem.family.resid_dev(data.response, mean, data.weights)
        return by_row(residuals, data.position, self.frame.index)

    def predict(
        self, new: pd.DataFrame | None = None, se: bool = False, level: float = 0.95, *, type: str = "link"
    ) -> pd.Series | pd.DataFrame:
        """Predictions with the fit's own levels and knots, and each row's offset.

        Args:
            new: Rows with the columns of the formula's right side; by default, the fitted rows.
            se: Whether to add standard errors and intervals.
            level: The intervals' confidence level. They are made on the scale of the link.
            type: "link" for log odds or log counts, which is R's default too; or "response" for means.

        Returns:
            A Series on the rows' index, with NaN where a value is missing. With `se`, a table of
                estimate, se, low and high.
        """
        if type not in ("link", "response"):
            raise InputError(f"The type of a prediction is 'link' or 'response', not {type!r}.")
        table = self._predict_linear(new, se, level)
        if type == "response":
            link, linear = self.solution.problem.family.link, table
            table = pd.DataFrame(link.inverse(linear.to_numpy()), linear.index, linear.columns)
            if se:
                table["se"] = linear["se"] * link.inverse_deriv(linear["estimate"].to_numpy())
        return table if se else table["estimate"]

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """R's `confint`: profile-likelihood intervals. With clustered errors, the Wald intervals of `tidy`.

        Args:
            level: The confidence level.

        Returns:
            The columns estimate, low and high, indexed by term.
        """
        table = self.tidy(level).set_index("term")[["estimate", "low", "high"]]
        if self.patient is None:
            table[["low", "high"]] = profile_limits(self, two_sided_quantile(level))
            if len(unbounded := table.index[table.isna().any(axis=1)]):
                warnings.warn(
                    f"The likelihood is too flat to give a limit for {listed(unbounded)}.", stacklevel=2
                )
        return table

    def anova(self, *others: "GLMResult") -> pd.DataFrame:
        """The analysis of deviance: for the terms in order, or between fits.

        The tests are F tests where the dispersion is estimated, and otherwise chi-square tests.
        Deviances take rows to be independent, so clustered fits get Wald tests on the sandwich.

        Args:
            *others: Fits to the same rows, each to be tested against the one before it.

        Returns:
            df, deviance, df_resid, resid_deviance, F if there is one, and p, for each term or fit.
                Negative binomial fits are compared by likelihood_ratio, and clustered ones by chi_square.
        """
        return between([self, *others]) if others else sequential(self)

    def to_statsmodels(self) -> Any:
        """The fit as statsmodels' `GLMResults`, for diagnostics such as `get_influence()`.

        Returns:
            Results on the rows with a positive weight, whose errors are not clustered.
        """
        from statsmodels.genmod.generalized_linear_model import GLM

        problem = self.solution.problem
        design = pd.DataFrame(self.data.design[self.data.weights > 0], columns=self.params.index)
        model = GLM(problem.response, design, problem.family, problem.offset, var_weights=problem.weights)
        return model.fit(self.params.to_numpy(), scale=float(self.dispersion))

    def summary(self) -> str:
        """The fit, laid out like R's `summary` of a glm."""
        table = self.tidy().set_index("term").rename_axis(None).drop(columns=["low", "high"])
        statistic = table.columns[2]
        table.columns = ["Estimate", "Std. Error", f"{statistic} value", f"Pr(>|{statistic}|)"]
        link = type(self.solution.problem.family.link).__name__.lower()
        null_freedom = self.nobs - self.encoder.formula.intercept
        patients = 0 if self.clusters is None else len(np.unique(self.clusters))
        sections = [
            f"Generalized linear model: {self.family}, {link} link\n  Model: {self.formula}"
            + (f"\n  Weights: {self.weights}" if self.weights else "")
            + (f"\n  Event: {self.data.event}" if self.data.event else ""),
            "Coefficients:\n"
            + table.to_string(float_format=NUMBER, formatters={table.columns[3]: "{:.3g}".format}),
            self.patient and f"Standard errors are clustered by {self.patient} ({patients} patients).",
            f"(Dispersion parameter for {self.family} family taken to be {NUMBER(self.dispersion)})",
            f"    Null deviance: {NUMBER(self.null_deviance)} on {null_freedom} degrees of freedom\n"
            f"Residual deviance: {NUMBER(self.deviance)} on {self.df_resid} degrees of freedom\n"
            f"AIC: {'NA' if np.isnan(self.aic) else NUMBER(self.aic)}",
            self.theta
            and (
                NOT_OVERDISPERSED
                if np.isinf(self.theta)
                else f"Theta: {NUMBER(self.theta)}, standard error {NUMBER(self.theta_se)}"
            ),
            self.missing_note,
            not self.converged and "The fit did not converge.",
        ]
        return "\n\n".join(section for section in sections if section)
