"""What follows from any fit's coefficients and their covariance: tests, contrasts and predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from samgep._arrays import Floats
from samgep._errors import InputError, listed
from samgep.formula import Encoder

Weights: TypeAlias = Mapping[str, Any] | Sequence[Any] | pd.Series | pd.DataFrame | Floats
# A contrast follows from others if they leave less than this share of its standard error.
REDUNDANT = 1e-10
NUMBER = "{:.7g}".format


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """The part of a result that gls and glm share."""

    formula: str
    params: pd.Series
    # Times its transpose, this is the covariance. Errors made from it stay exact for terms like year^3.
    covariance_root: Floats
    llf: float
    converged: bool
    fittedvalues: pd.Series
    resid: pd.Series
    pearson_resid: pd.Series
    missing_note: str
    encoder: Encoder
    # The columns that the model uses, for refits. A result therefore holds patients' rows, as R's does.
    frame: pd.DataFrame

    @property
    def nobs(self) -> int:
        """The number of rows fitted."""
        raise NotImplementedError

    @property
    def df_resid(self) -> int:
        """Rows less coefficients."""
        return self.nobs - len(self.params)

    @property
    def _test_freedom(self) -> float:
        """The degrees of freedom of t and F tests. Infinity makes them z and chi-square tests."""
        return self.df_resid

    @property
    def covariance(self) -> pd.DataFrame:
        """The coefficients' covariance matrix."""
        return pd.DataFrame(
            self.covariance_root @ self.covariance_root.T, self.params.index, self.params.index
        )

    @property
    def bse(self) -> pd.Series:
        """The coefficients' standard errors."""
        return pd.Series(np.linalg.norm(self.covariance_root, axis=1), self.params.index)

    @property
    def tvalues(self) -> pd.Series:
        """Each coefficient over its standard error."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided, for a coefficient of 0."""
        return 2 * special.stdtr(self._test_freedom, -self.tvalues.abs())

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients with their Wald tests and intervals.

        Args:
            level: The intervals' confidence level.

        Returns:
            One row for each coefficient: term, estimate, standard_error, t (or z), p, low, high.
        """
        return self._wald_table(self.params, self.bse, level)

    def contrast(self, weights: Weights, level: float = 0.95) -> pd.DataFrame:
        """Weighted sums of the coefficients, each with its own test and interval.

        Args:
            weights: For one sum, a dictionary such as `{"armb": 1, "armb:time": 12}`; a coefficient that is
                not named has the weight 0. For several, a list of these, a dictionary of them by title, or
                a table with a row for each. Without names, a row has a weight for every coefficient.
            level: The intervals' confidence level.

        Returns:
            One row for each sum, with the columns of `tidy`.
        """
        table = self._weight_table(weights)
        estimate, error = self._combine(table.to_numpy())
        return self._wald_table(pd.Series(estimate, table.index), pd.Series(error, table.index), level)

    def joint_test(self, weights: Weights) -> pd.Series:
        """The Wald test that several weighted sums are all 0.

        Args:
            weights: As for `contrast`.

        Returns:
            df, F (or chi_square, where the coefficients have z tests) and p.
        """
        rows = self._weight_table(weights).to_numpy()
        estimate, error = self._combine(rows)
        # The shortest vector of standard normal errors that would explain the estimates. Sums that follow
        # from the others add nothing to its length, or to the count.
        spread = rows @ self.covariance_root / error[:, None]
        errors, _, count, _ = np.linalg.lstsq(spread, estimate / error, rcond=REDUNDANT)
        if not np.allclose(spread @ errors, estimate / error, atol=1e-6 * np.abs(errors).max()):
            raise InputError(f"There are too few patients to test {len(rows)} sums with clustered errors.")
        statistic = errors @ errors
        return pd.Series({"df": count, **wald_test(statistic, count, self._test_freedom)})

    def design_matrix(self, new: pd.DataFrame) -> pd.DataFrame:
        """R's `model.matrix` for new rows. The difference of two rows gives the weights of their contrast.

        Args:
            new: Rows with the columns of the formula's right side.

        Returns:
            A column for each coefficient, on the index of `new`.
        """
        return pd.DataFrame(self._encode(new)[0], new.index, self.params.index)

    def summary(self) -> str:
        """The fit as text."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary()

    def _encode(self, new: pd.DataFrame) -> tuple[Floats, Floats]:
        if not isinstance(new, pd.DataFrame):
            raise InputError(f"New rows come as a DataFrame, not a {type(new).__name__}.")
        return self.encoder.encode(new)

    def _predict_linear(self, new: pd.DataFrame | None, se: bool, level: float) -> pd.DataFrame:
        """The linear predictor, with se, low and high if they are wanted."""
        if new is None:
            fitted = self.fittedvalues.notna().to_numpy()
            rows = self._predict_linear(self.frame[fitted], se, level).set_axis(np.flatnonzero(fitted))
            return rows.reindex(range(len(fitted))).set_axis(self.frame.index)
        matrix, offset = self._encode(new)
        if not se:
            return pd.DataFrame({"estimate": matrix @ self.params.to_numpy() + offset}, new.index)
        estimate, error = self._combine(matrix)
        estimate, margin = estimate + offset, self._quantile(level) * error
        columns = {"estimate": estimate, "se": error, "low": estimate - margin, "high": estimate + margin}
        return pd.DataFrame(columns, new.index)

    def _combine(self, rows: Floats) -> tuple[Floats, Floats]:
        return rows @ self.params.to_numpy(), np.linalg.norm(rows @ self.covariance_root, axis=1)

    def _quantile(self, level: float) -> float:
        return two_sided_quantile(level, self._test_freedom)

    def _wald_table(self, estimate: pd.Series, error: pd.Series, level: float) -> pd.DataFrame:
        statistic, margin = estimate / error, self._quantile(level) * error
        columns = {
            "estimate": estimate,
            "standard_error": error,
            "z" if np.isinf(self._test_freedom) else "t": statistic,
            "p": 2 * special.stdtr(self._test_freedom, -statistic.abs()),
            "low": estimate - margin,
            "high": estimate + margin,
        }
        return pd.DataFrame(columns).reset_index(names="term")

    def _weight_table(self, weights: Weights) -> pd.DataFrame:
        names = self.params.index
        try:
            table = _as_table(weights, names).astype(float)
        except (TypeError, ValueError):
            raise InputError(
                f"Give weights by name, such as {{{names[-1]!r}: 1}}, or {len(names)} numbers for each row."
            ) from None
        if unknown := [name for name in table if name not in names]:
            raise InputError(f"There is no coefficient {listed(unknown)}. They are {listed(names, 12)}.")
        table = table.reindex(columns=names, fill_value=0.0)
        if table.empty or not (np.isfinite(table).all(axis=None) and table.any(axis=1).all()):
            raise InputError("Each contrast needs finite weights, and one that is not 0.")
        return table


def _as_table(weights: Any, names: pd.Index) -> pd.DataFrame:
    if isinstance(weights, pd.DataFrame):
        return weights
    if isinstance(weights, Mapping | pd.Series):
        weights = dict(weights)
        if weights and all(isinstance(row, Mapping | pd.Series) for row in weights.values()):
            return _as_table(list(weights.values()), names).set_axis(list(weights))
        weights = [weights]
    if all(isinstance(row, Mapping | pd.Series) for row in weights):
        named = dict.fromkeys((name for row in weights for name, _ in row.items()), 0.0)
        table = pd.DataFrame([named | dict(row) for row in weights])
    else:
        table = pd.DataFrame(np.atleast_2d(weights), columns=names)
    return table.set_axis([_written_out(row) for _, row in table.astype(float).iterrows()])


def _written_out(weights: pd.Series) -> str:
    """Such as "armb - 2 age"."""
    parts = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} '}{name}"
        for name, weight in weights[weights != 0].items()
    ]
    return " ".join(parts).removeprefix("+ ")


def two_sided_quantile(level: float, freedom: float = np.inf) -> float:
    if not 0 < level < 1:
        raise InputError(f"The level is between 0 and 1, not {level}.")
    tail = (1 + level) / 2
    return float(special.ndtri(tail) if np.isinf(freedom) else special.stdtrit(freedom, tail))


def wald_test(chi_square: Any, count: Any, freedom: float) -> dict[str, Any]:
    """The statistic and p: an F test if the variance was estimated on `freedom` degrees of freedom."""
    if np.isinf(freedom):
        return {"chi_square": chi_square, "p": special.chdtrc(count, chi_square)}
    return {"F": chi_square / count, "p": special.fdtrc(count, freedom, chi_square / count)}


def covariance_root(to_terms: Floats, covariance: Floats) -> Floats:
    """From the covariance of a basis's coefficients, which is singular if there are few clusters."""
    variances, axes = np.linalg.eigh(covariance)
    variances[variances < len(variances) * np.finfo(float).eps * variances.max()] = 0
    return to_terms @ (axes * np.sqrt(variances))
