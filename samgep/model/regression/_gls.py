"""`samgep.gls`: the model's own GLS behind a formula, with nlme's conventions."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, special

from samgep._arrays import Floats, Ints
from samgep._columns import find_columns
from samgep._errors import InputError, listed
from samgep.data.cohort import Rows
from samgep.formula import Formula, model_design
from samgep.stats import fit_gls

# R's threshold for a column that earlier columns explain.
COLLINEAR = 1e-7
AT_BOUND = "Phi or the power is at its limit, where the likelihood still rises."


@dataclass(frozen=True)
class GLSData:
    """The rows that a formula is fitted to, sorted by patient and time."""

    position: Ints  # in the user's frame
    terms: list[str]
    design: Floats
    response: Floats
    gap: Floats
    log_scale: Floats | None


@dataclass(frozen=True, repr=False, eq=False)
class GLSResult:
    """A fit by `samgep.gls`. Row results have the frame's index, and NaN where a row was left out.

    Attributes:
        params: The coefficients, under the names that R gives them.
        covariance: Their covariance matrix.
        sigma: The residual standard deviation where the variance covariate is 1.
        phi: The correlation of residuals one unit of time apart.
        power: The standard deviation is `sigma * covariate ** power`; 0 without a covariate.
        llf: The log-likelihood, restricted under REML.
        at_bound: Whether phi or the power stopped at its limit.
        fittedvalues: The fitted means.
        resid: The response less its fitted mean.
        pearson_resid: Residuals over their standard deviation.
        normalized_resid: Pearson residuals with the autocorrelation removed: independent if the model holds.
        data: The design, response and gaps that were fitted.
    """

    formula: str
    patient: str | None
    time: str | None
    variance_power: str | None
    method: str
    params: pd.Series
    covariance: pd.DataFrame
    sigma: float
    phi: float
    power: float
    llf: float
    converged: bool
    at_bound: bool
    fittedvalues: pd.Series
    resid: pd.Series
    pearson_resid: pd.Series
    normalized_resid: pd.Series
    data: GLSData

    @property
    def nobs(self) -> int:
        return len(self.data.response)

    @property
    def df_resid(self) -> int:
        return self.nobs - len(self.params)

    @property
    def bse(self) -> pd.Series:
        """The coefficients' standard errors."""
        return pd.Series(np.sqrt(np.diag(self.covariance)), self.params.index)

    @property
    def tvalues(self) -> pd.Series:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        return 2 * special.stdtr(self.df_resid, -self.tvalues.abs())

    @property
    def _n_parameters(self) -> int:
        return len(self.params) + 1 + bool(self.data.gap.any()) + (self.power != 0)

    @property
    def aic(self) -> float:
        return 2 * self._n_parameters - 2 * self.llf

    @property
    def bic(self) -> float:
        rows = self.df_resid if self.method == "REML" else self.nobs
        return float(np.log(rows)) * self._n_parameters - 2 * self.llf

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row per coefficient: term, estimate, standard_error, t, p, low, high."""
        if not 0 < level < 1:
            raise InputError(f"The level is between 0 and 1, not {level}.")
        margin = special.stdtrit(self.df_resid, (1 + level) / 2) * self.bse
        columns = {"estimate": self.params, "standard_error": self.bse, "t": self.tvalues, "p": self.pvalues}
        table = pd.DataFrame(columns | {"low": self.params - margin, "high": self.params + margin})
        return table.reset_index(names="term")

    def summary(self) -> str:
        """The fit, laid out like `summary` of an nlme fit."""
        number = "{:.7g}".format

        def row(**values: float) -> str:
            return pd.DataFrame([values]).to_string(index=False, float_format=number)

        coefficients = pd.DataFrame({"Value": self.params, "Std.Error": self.bse, "t-value": self.tvalues})
        coefficients["p-value"] = self.pvalues.map("{:.4f}".format)
        correlation = self.covariance / np.outer(self.bse, self.bse)
        below = correlation.where(np.tri(len(correlation), k=-1, dtype=bool)).iloc[1:, :-1]
        quartiles = self.pearson_resid.quantile([0, 0.25, 0.5, 0.75, 1])
        within = f" | {self.patient}" if self.patient else ""
        left_out = len(self.resid) - self.nobs
        sections = [
            f"Generalized least squares fit by {'REML' if self.method == 'REML' else 'maximum likelihood'}\n"
            f"  Model: {self.formula}\n{row(AIC=self.aic, BIC=self.bic, logLik=self.llf)}",
            f"Correlation Structure: AR(1)\n Formula: ~{self.time or 1}{within}\n"
            f" Parameter estimate(s):\n{row(Phi=self.phi)}",
            self.variance_power
            and "Variance function:\n Structure: Power of variance covariate\n"
            f" Formula: ~{self.variance_power}\n Parameter estimates:\n{row(power=self.power)}",
            f"Coefficients:\n{coefficients.to_string(float_format=number)}",
            len(below) and f" Correlation:\n{below.to_string(float_format='{:.3f}'.format, na_rep='')}",
            "Standardized residuals:\n"
            + row(**dict(zip(["Min", "Q1", "Med", "Q3", "Max"], quartiles, strict=True))),
            f"Residual standard error: {number(self.sigma)}\n"
            f"Degrees of freedom: {self.nobs} total; {self.df_resid} residual",
            left_out and f"Rows left out for missing values: {left_out}",
            not self.converged and "The fit did not converge.",
            self.at_bound and AT_BOUND,
        ]
        return "\n\n".join(section for section in sections if isinstance(section, str))

    def __repr__(self) -> str:
        return self.summary()


def gls(
    formula: str,
    frame: pd.DataFrame,
    patient: str | None = "patient",
    time: str | None = "time",
    variance_power: str | None = None,
    method: str = "REML",
) -> GLSResult:
    """Fit a linear model whose residuals are AR(1) within patients, in time proportional to the rows.

    It is nlme's `gls(formula, frame, corAR1(form = ~time | patient), varPower(form = ~variance_power))`,
    with `corCAR1` where times are not whole numbers. Rows with a missing value are left out.

    Args:
        formula: As in R, such as `"x ~ y * time + log(H)"`. Put unusual column names in backticks.
        frame: The data, in any order.
        patient: The column of ids, or None for one series.
        time: The column of numbers or dates, or None if a patient's rows are consecutive periods.
        variance_power: A positive column; the standard deviation is proportional to a power of it.
        method: "REML" or "ML".
    """
    method = str(method).upper()
    if method not in ("ML", "REML"):
        raise InputError(f"The method is 'REML' or 'ML', not {method!r}.")
    data = _read(formula, frame, patient, time, variance_power)
    # An orthonormal basis keeps the normal equations exact for terms like year and year^2.
    basis, triangle = linalg.qr(data.design, mode="economic", check_finite=False)
    pivots = np.abs(np.diag(triangle))
    if (collinear := pivots <= COLLINEAR * np.linalg.norm(triangle, axis=0)).any():
        raise InputError(
            f"Term {listed(np.array(data.terms)[collinear])} is a combination of the terms before it, "
            "so it cannot be estimated. Take it out of the formula."
        )
    # The correlation across a whole unit of time can underflow when rows are much closer than that.
    shortest = data.gap[data.gap > 0].min(initial=1.0)
    unit = 1.0 if shortest == 1 else shortest / 2
    gap = data.gap / unit
    reml = method == "REML"
    fit = fit_gls(basis[:, None], data.response[:, None], gap, data.log_scale, reml=reml)
    if not fit.converged[0]:
        warnings.warn("The GLS fit did not converge. Are there too few rows for the model?", stacklevel=2)
    elif fit.at_bound[0]:
        warnings.warn(AT_BOUND, stacklevel=2)

    inverse = linalg.solve_triangular(triangle, np.eye(len(triangle)))
    fitted = basis @ fit.coefficients[0]
    sd = fit.sigma[0] * (1 if data.log_scale is None else np.exp(fit.power[0] * data.log_scale))
    pearson = (data.response - fitted) / sd
    carried = np.where(gap > 0, fit.phi[0] ** gap, 0)

    def by_row(values: Floats) -> pd.Series:
        spread = np.full(len(frame), np.nan)
        spread[data.position] = values
        return pd.Series(spread, frame.index)

    return GLSResult(
        formula=formula,
        patient=patient,
        time=time,
        variance_power=variance_power,
        method=method,
        params=pd.Series(inverse @ fit.coefficients[0], data.terms),
        covariance=pd.DataFrame(inverse @ fit.covariance[0] @ inverse.T, data.terms, data.terms),
        sigma=float(fit.sigma[0]),
        phi=float(fit.phi[0] ** (1 / unit)),
        power=float(fit.power[0]),
        llf=float(fit.log_likelihood[0] - reml * np.log(pivots).sum()),
        converged=bool(fit.converged[0]),
        at_bound=bool(fit.at_bound[0]),
        fittedvalues=by_row(fitted),
        resid=by_row(data.response - fitted),
        pearson_resid=by_row(pearson),
        normalized_resid=by_row((pearson - carried * np.roll(pearson, 1)) / np.sqrt(1 - carried**2)),
        data=data,
    )


def _read(
    formula: str, frame: pd.DataFrame, patient: str | None, time: str | None, variance_power: str | None
) -> GLSData:
    if not isinstance(formula, str) or not isinstance(frame, pd.DataFrame):
        raise InputError("gls takes a formula as text, then a DataFrame.")
    if frame.columns.has_duplicates:
        raise InputError(f"Column {listed(frame.columns[frame.columns.duplicated()])} appears twice.")
    if frame.empty:
        raise InputError("The table has no rows.")

    def column(name: str) -> pd.Series:
        return frame[find_columns(frame, [name])[0]]

    ids = pd.Series(np.ones(len(frame), dtype=int)) if patient is None else column(patient)
    codes = pd.factorize(ids)[0]
    rows = Rows(ids, ids.groupby(codes).cumcount() + 1 if time is None else column(time))
    rows.refuse(codes < 0, ids, "every row needs a patient id")
    times = rows.times(codes)

    scale: Floats = np.ones(len(frame))
    if variance_power is not None:
        rule = "a variance covariate is a finite number above 0"
        scale = rows.numbers(column(variance_power), rule)
        rows.refuse((scale <= 0) | np.isinf(scale), column(variance_power), rule)
    parsed = Formula(formula, frame.columns)
    if parsed.response is None:
        raise InputError(f"Cannot read the formula {formula!r}: it has no response.")
    design = model_design(
        parsed, frame, ~np.isnan(scale) & frame[parsed.columns].notna().all(axis=1).to_numpy()
    )
    if not isinstance(design.response, np.ndarray) or design.response.ndim != 1:
        raise InputError(f"The response {parsed.response.label} must be one column of numbers.")
    if not design.names:
        raise InputError("The formula has no coefficient to estimate.")
    if len(design.response) <= len(design.names):
        raise InputError(
            f"{len(design.names)} coefficients need more than {len(design.response)} complete rows."
        )

    order = np.lexsort((times[design.kept], codes[design.kept]))
    position = np.flatnonzero(design.kept)[order]
    later = np.diff(codes[position], prepend=-1) == 0
    gap = np.where(later, np.diff(times[position], prepend=0.0), 0.0)
    if (repeated := later & (gap == 0)).any():
        earlier, row = position[np.argmax(repeated) - np.array([1, 0])]
        raise InputError(f"Duplicate patient and time: {rows.describe(row)} repeats row {earlier + 1}.")
    return GLSData(
        position=position,
        terms=design.names,
        design=design.matrix[order],
        response=design.response[order],
        gap=np.where(np.abs(gap - gap.round()) < 1e-9 * gap, gap.round(), gap),
        log_scale=None if variance_power is None else np.log(scale[position]),
    )
