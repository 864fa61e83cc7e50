"""A fit by `samgep.glm`, repeated by R from the same formula and raw columns."""

import numpy as np

from samgep.formula import r_formula
from samgep.model import GLMResult
from samgep.r._refits import our_values
from samgep.r._scripts import Check, Script, Table, spline_library

# Of a coefficient. R stops when the deviance is steady, which is sooner than the coefficients are.
TOLERANCE = 1e-6
CONTROL = "control = glm.control(epsilon = 1e-12, maxit = 100)"


def glm_script(fit: GLMResult) -> Script:
    rows, own = fit.data, {}
    for name, column in (".weight", rows.prior_weights), (".patient", rows.clusters):
        if column is not None:
            own[name] = np.full(len(fit.frame), np.nan)
            own[name][rows.position] = column
    formula = r_formula(fit.encoder)
    arguments = "data = data" + (", weights = .weight, subset = .weight > 0" if fit.weights else "")
    others, values, note = {"deviance": fit.deviance}, ["deviance(fit)"], ""
    if fit.theta is not None and np.isfinite(fit.theta):
        call = f"MASS::glm.nb({formula}, {arguments},\n  {CONTROL})"
        others, values = others | {"theta": fit.theta}, [*values, "fit$theta"]
    else:
        family = "poisson" if fit.theta else fit.family.replace("-", "")
        call = f"glm({formula}, {family}, {arguments},\n  {CONTROL})"
        note = "theta is infinite, so R fits the Poisson model" if fit.theta else ""
    if np.isfinite(fit.llf):
        others, values = others | {"log_likelihood": fit.llf}, [*values, "logLik(fit)"]
    clustered = 'sandwich::vcovCL(fit, cluster = data[rownames(model.frame(fit)), ".patient"])'
    steps = [f"fit <- {call}", f"covariance <- {clustered if fit.patient else 'vcov(fit)'}"]
    ours = our_values(list(fit.params.index), fit.params.to_numpy(), fit.bse.to_numpy(), TOLERANCE, others)
    check = Check("glm", steps, f"c(coef(fit), sqrt(diag(covariance)), {', '.join(values)})", ours, note)
    return Script(spline_library(formula), [Table.of("data", own, fit.frame, {})], [check])
