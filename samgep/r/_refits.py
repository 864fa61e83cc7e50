"""Each regression as R needs it, with our own answer beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from samgep._arrays import Floats
from samgep.model import GLSResult, Regression
from samgep.stats import GLSData, GLSFit, LogisticData, LogisticFit, smoothed_outcomes

GLM_TOLERANCE = 1e-8
GLS_TOLERANCE = 1e-5
LIKELIHOOD_TOLERANCE = 1e-6
AT_BOUND = "phi or the power is at its limit, so R is given both"
AT_ZERO = "phi is 0, the least that these gaps allow, so R is given it"
PAIRS = (
    "gls takes no case weights, so R is given phi and the power and fits the rest by weighted least squares"
)


@dataclass(frozen=True)
class Refit:
    """The arguments of one function in fits.R. R estimates phi and the power where they are NaN.

    `ours` has the columns key (R's name for a value), term (the user's), python and tolerance.
    """

    member: str
    block: str
    fitter: str
    data: dict[str, Floats]
    ours: pd.DataFrame
    note: str = ""
    reml: bool = False
    phi: float = np.nan
    power: float = np.nan

    @property
    def name(self) -> str:
        return f"{self.member} {self.block}".strip()


def of_formula(fit: GLSResult) -> Refit:
    data = fit.data
    note, phi, power = _given_to_r(data.gap, fit.phi, fit.power, fit.at_bound)
    others = {"sigma": fit.sigma, "phi": fit.phi, "power": fit.power, "log_likelihood": fit.llf}
    # R does not count what it is given among the parameters.
    others |= {} if note else {"AIC": fit.aic, "BIC": fit.bic}
    ours = our_values(data.terms, fit.params.to_numpy(), fit.bse.to_numpy(), GLS_TOLERANCE, others)
    columns = _series(data.design, data.gap, data.log_scale) | {"y": data.response}
    return Refit("", "gls", "gls", columns, ours, note, fit.method == "REML", phi, power)


def of_regression(regression: Regression) -> Iterator[Refit]:
    """One refit for a logistic model, and one for each dimension of an emission."""
    fit, data = regression.fit, regression.data
    if isinstance(fit, LogisticFit) and isinstance(data, LogisticData):
        yield _logistic(regression, fit, data)
        return
    assert isinstance(fit, GLSFit) and isinstance(data, GLSData)
    labelled = data.start is None and np.isin(data.pair_weights, (0, 1)).all()
    yield from (_labelled_emission if labelled else _weighted_emission)(regression, fit, data)


def _logistic(regression: Regression, fit: LogisticFit, data: LogisticData) -> Refit:
    design, outcomes, weights, penalty, notes = data.design, data.outcomes, data.weights, data.penalty, []
    if (outcomes % 1).any():
        notes.append("outcomes are posterior probabilities")
    if fit.smoothing:
        outcomes = smoothed_outcomes(outcomes, weights, fit.smoothing)
        notes.append(
            f"separated, so both fits move the outcomes {fit.smoothing:.2%} of the way to their mean"
        )
    ridge = np.zeros(design.shape[1]) if penalty is None else penalty
    if ridge.any():
        notes.append("the ridge penalty enters glm as prior rows")
    prior = np.eye(len(ridge))[ridge > 0]
    columns = {
        "prior": np.repeat([0.0, 1.0], [len(design), len(prior)]),
        "weight": np.append(weights, ridge[ridge > 0]),
        **_numbered("x", np.vstack([design, prior])),
        "y": np.append(outcomes, np.zeros(len(prior))),
    }
    ours = our_values(regression.terms, fit.coefficients, fit.standard_errors, GLM_TOLERANCE, {})
    return Refit(regression.member, regression.block, "glm", columns, ours, "; ".join(notes))


def _labelled_emission(regression: Regression, fit: GLSFit, data: GLSData) -> Iterator[Refit]:
    row, _, state = np.nonzero(data.pair_weights)
    shared = _series(data.design[row, state], data.gap, data.log_scale)
    for k, response in enumerate(data.responses.T):
        note, phi, power = _given_to_r(data.gap, fit.phi[k], fit.power[k], fit.at_bound[k])
        others = {name: getattr(fit, name)[k] for name in ("sigma", "phi", "power", "log_likelihood")}
        errors = np.sqrt(np.diag(fit.covariance[k]))
        ours = our_values(regression.terms, fit.coefficients[k], errors, GLS_TOLERANCE, others)
        columns = shared | {"y": response}
        yield Refit(regression.member, f"emission_{k + 1}", "gls", columns, ours, note, False, phi, power)


def _weighted_emission(regression: Regression, fit: GLSFit, data: GLSData) -> Iterator[Refit]:
    whole_step, note = data.fit(), PAIRS
    if not np.allclose(whole_step.sigma, fit.sigma, rtol=1e-8, atol=0):
        fit, note = whole_step, f"{PAIRS}; this is EM's last step before it was shortened"
    row, before, state = np.nonzero(data.pair_weights)
    scale = np.exp(data.log_scale)
    shared = {
        "weight": data.pair_weights[row, before, state],
        "gap": data.gap[row],
        "scale": scale[row],
        "scale_before": scale[row - 1],
        **_numbered("x", data.design[row, state]),
        **_numbered("before", data.design[row - 1, before]),
    }
    for k, response in enumerate(data.responses.T):
        others = {"sigma": fit.sigma[k], "log_likelihood": fit.log_likelihood[k]}
        errors = np.sqrt(np.diag(fit.covariance[k]))
        ours = our_values(regression.terms, fit.coefficients[k], errors, GLS_TOLERANCE, others)
        columns = shared | {"y": response[row], "y_before": response[row - 1]}
        yield Refit(
            regression.member, f"emission_{k + 1}", "lm", columns, ours, note, False, fit.phi[k], fit.power[k]
        )


def _numbered(prefix: str, design: Floats) -> dict[str, Floats]:
    return {f"{prefix}{j}": column for j, column in enumerate(design.T, 1)}


def _series(design: Floats, gap: Floats, log_scale: Floats | None) -> dict[str, Floats]:
    series = np.cumsum(gap == 0)
    return {
        "series": series,
        "time": pd.Series(gap).groupby(series).cumsum().to_numpy(),
        "scale": np.ones(len(gap)) if log_scale is None else np.exp(log_scale),
        **_numbered("x", design),
    }


def _given_to_r(gap: Floats, phi: float, power: float, at_bound: bool) -> tuple[str, float, float]:
    """A note, phi and the power, where R's own search would run past the end of their range."""
    if at_bound:
        return AT_BOUND, phi, power
    return (AT_ZERO, 0.0, np.nan) if phi == 0 and gap.any() else ("", np.nan, np.nan)


def our_values(
    terms: Sequence[str], coefficients: Floats, errors: Floats, tolerance: float, others: dict[str, float]
) -> pd.DataFrame:
    """Tolerances are relative, but a coefficient near 0 is judged on the scale of its standard error."""
    estimated = [(j + 1, term, coefficients[j], errors[j]) for j, term in enumerate(terms) if errors[j] > 0]
    rows = [(f"x{j}", term, value, tolerance * max(abs(value), error)) for j, term, value, error in estimated]
    rows += [(f"se.x{j}", f"SE of {term}", error, GLS_TOLERANCE * error) for j, term, _, error in estimated]
    # Over millions of rows, rounding alone moves a log-likelihood by more than the usual tolerance.
    likelihood = max(LIKELIHOOD_TOLERANCE, 1e-11 * abs(others.get("log_likelihood", 0)))
    for name, value in others.items():
        allowed = {
            "sigma": GLS_TOLERANCE * value,
            "theta": GLS_TOLERANCE * value,
            "deviance": GLS_TOLERANCE * max(value, LIKELIHOOD_TOLERANCE),
            "phi": GLS_TOLERANCE,
            "power": GLS_TOLERANCE * max(abs(value), 1),
            "log_likelihood": likelihood,
            "AIC": 2 * likelihood,
            "BIC": 2 * likelihood,
        }
        rows.append((name, name, value, allowed[name]))
    return pd.DataFrame(rows, columns=["key", "term", "python", "tolerance"])
