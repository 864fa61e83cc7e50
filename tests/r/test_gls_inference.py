"""Predictions, anova, contrasts and intervals of samgep.gls, against nlme on its own data sets."""

import numpy as np
import pytest

import samgep

# Formula, a special case of it, samgep's arguments, and nlme's.
MODELS = {
    "Milk": (
        "protein ~ Diet * ns(Time, 3)",
        "protein ~ Diet + ns(Time, 3)",
        {"patient": "Cow", "time": "Time"},
        "corAR1(0.6, form = ~Time | Cow)",
    ),
    "Ovary": (
        "follicles ~ poly(Time, 3) + cos(2 * pi * Time)",
        "follicles ~ Time",
        {"patient": "Mare", "time": "Time"},
        "corCAR1(0.01, form = ~Time | Mare)",
    ),
    "Orthodont": (
        "distance ~ Sex * age",
        "distance ~ age",
        {"patient": "Subject", "time": "age", "variance_power": "age"},
        "corAR1(0.5, form = ~age | Subject), varPower(form = ~age)",
    ),
}


def close(theirs, rel=1e-5):
    return pytest.approx(theirs, rel=rel, abs=1e-9)


@pytest.fixture(params=[(name, method) for name in MODELS for method in ("ML", "REML")], ids=str)
def fitted(request, r, from_r):
    name, method = request.param
    formula, smaller, arguments, structures = MODELS[name]
    frame = from_r(f"nlme::{name}")
    r("library(nlme); library(splines)")
    r(f"fit <- gls({formula}, data, {structures}, method = '{method}')")
    r(f"smaller <- function() gls({smaller}, data, {structures}, method = 'ML')")
    return samgep.gls(formula, frame, method=method, **arguments), frame, smaller, arguments


def test_inference_equals_nlme(r, numbers, fitted):
    fit, frame, smaller, arguments = fitted
    table = fit.anova()
    assert list(table.index) == list(r("rownames(anova(fit))"))
    assert table[["df", "F"]].to_numpy().ravel() == close(numbers("anova(fit)[1:2]"))
    assert table["p"].to_numpy() == pytest.approx(numbers("anova(fit)[3]"), abs=1e-5)

    # The new rows reach beyond the fitted times, and lack some levels.
    time = arguments["time"]
    new = frame.head(9).assign(**{time: frame[time].head(9) * 2.5})
    r(f"new <- transform(head(data, 9), {time} = {time} * 2.5)")
    r("""model <- model.frame(formula(fit), data)
         rows <- model.matrix(terms(model), model.frame(terms(model), new))""")
    predicted = fit.predict(new, se=True)
    assert predicted["estimate"].to_numpy() == close(numbers("predict(fit, new)"))
    assert predicted["se"].to_numpy() == close(numbers("sqrt(diag(rows %*% vcov(fit) %*% t(rows)))"))

    weights = np.eye(len(fit.params))[1:3] + 0.5 * np.eye(len(fit.params))[2:4]
    r(f"L <- matrix(c{tuple(weights.ravel().tolist())}, 2, byrow = TRUE)")
    assert fit.joint_test(weights).to_numpy() == close(numbers("anova(fit, L = L)"), 1e-4)
    assert fit.contrast(weights)["t"][0] ** 2 == close(numbers("anova(fit, L = L[1, ])[2]")[0])

    theirs = numbers("do.call(rbind, intervals(fit))[, c(2, 1, 3)]")
    ours, exact = fit.intervals().to_numpy().ravel(), 3 * len(fit.params)
    assert ours[:exact] == close(theirs[:exact])
    # For the rest, nlme takes one-sided differences of the likelihood, whose error reaches 1% on Orthodont
    # and changes with its `.relStep`. The next test takes central differences in R, and agrees to 1e-5.
    assert ours[exact:] == close(theirs[exact:], 0.02 if fit.variance_power else 1e-3)

    if fit.method == "ML":
        table = fit.anova(samgep.gls(smaller, frame, method="ML", **arguments))
        theirs = numbers("anova(fit, smaller())[c('df', 'AIC', 'BIC', 'logLik', 'L.Ratio', 'p-value')]")
        assert table.to_numpy().ravel() == pytest.approx(theirs, rel=1e-5, nan_ok=True)


@pytest.mark.parametrize("method", ["ML", "REML"])
def test_intervals_follow_the_curvature_of_nlmes_likelihood(r, numbers, from_r, method):
    formula, _, arguments, _ = MODELS["Orthodont"]
    fit = samgep.gls(formula, from_r("nlme::Orthodont"), method=method, **arguments)
    r(f"""
        deviance <- function(at) {{
          held <- nlme::gls({formula}, data, nlme::corAR1(tanh(at[1]), ~age | Subject, fixed = TRUE),
            nlme::varPower(form = ~age, fixed = at[2]), method = '{method}')
          shift <- at[3] - log(held$sigma)
          (held$dims$N - held$dims$REML * held$dims$p) * (2 * shift + exp(-2 * shift)) - 2 * c(logLik(held))
        }}
        best <- c(atanh({fit.phi}), {fit.power}, log({fit.sigma}))
        hessian <- optimHess(best, deviance, control = list(ndeps = rep(1e-4, 3)))
        limits <- best + outer(sqrt(diag(solve(hessian / 2))), qnorm(c(0.05, 0.95)))
    """)
    theirs = numbers("rbind(tanh(limits[1, ]), limits[2, ], exp(limits[3, ]))")
    assert fit.intervals(0.9).loc[["phi", "power", "sigma"], ["low", "high"]].to_numpy().ravel() == close(
        theirs
    )
