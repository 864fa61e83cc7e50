# The regressions inside samgep, in plain R.
#
# Each function takes a data frame with the response y and the design x1, x2, ..., and returns a named
# vector: x1, x2, ... are coefficients and se.x1, se.x2, ... their standard errors. A column that earlier
# ones explain is left out, and its coefficient is 0.

design_of <- function(data, prefix = "x") {
  as.matrix(data[grep(paste0("^", prefix, "[0-9]+$"), names(data))])
}

estimable <- function(design) {
  decomposition <- qr(design)
  colnames(design)[sort(decomposition$pivot[seq_len(decomposition$rank)])]
}

coefficients_of <- function(fit, design) {
  values <- setNames(numeric(ncol(design)), colnames(design))
  values[names(coef(fit))] <- coef(fit)
  values
}

# Logistic regression of shares y with case weights. A row with prior = 1 is a normal observation of 0 on
# the log-odds scale, which is how a ridge penalty enters glm.
fit_glm <- function(data, ...) {
  design <- design_of(data)
  family <- quasibinomial()
  prior <- data$prior == 1
  if (any(prior)) {
    family$linkinv <- function(eta) ifelse(prior, eta, binomial()$linkinv(eta))
    family$mu.eta <- function(eta) ifelse(prior, 1, binomial()$mu.eta(eta))
    family$variance <- function(mu) ifelse(prior, 1, mu * (1 - mu))
    family$dev.resids <- function(y, mu, wt) {
      ifelse(prior, wt * mu^2, binomial()$dev.resids(y, ifelse(prior, 0.5, mu), wt))
    }
    family$validmu <- function(mu) TRUE
  }
  terms <- estimable(design * sqrt(data$weight))
  fit_from <- function(start) {
    glm(reformulate(terms, "y", intercept = FALSE), family, data,
      weights = weight, start = start, control = glm.control(epsilon = 1e-12, maxit = 100)
    )
  }
  # glm's standard errors belong to its last iterate but one, so it is run again from its own answer.
  fit <- fit_from(coef(fit_from(numeric(length(terms)))))
  c(coefficients_of(fit, design), se = sqrt(diag(vcov(fit, dispersion = 1))))
}

starting_correlations <- function(data, phi) {
  gaps <- diff(data$time)[diff(data$series) == 0]
  if (!length(gaps) || isTRUE(phi == 0)) {
    return(list(NULL))
  }
  # corAR1 needs whole times, and cannot tell the sign of phi from even ones.
  signed <- all(gaps %% 1 == 0) && min(gaps) %% 2 == 1
  # Where most gaps are above 1 the likelihood is flat at 0, so a search stays on the side it starts on.
  signs <- if (signed && median(gaps) > 1) c(1, -1) else 1
  starts <- if (is.na(phi)) signs * 0.3^(1 / median(gaps)) else phi
  lapply(starts, if (signed) nlme::corAR1 else nlme::corCAR1, form = ~ time | series, fixed = !is.na(phi))
}

# GLS with AR(1) errors within a series and standard deviation sigma * scale^power. Phi and the power are
# estimated, unless they are given.
fit_gls <- function(data, reml, phi, power) {
  design <- design_of(data)
  variance <- NULL
  if (diff(range(log(data$scale))) > 1e-9) {
    variance <- if (is.na(power)) nlme::varPower(form = ~scale) else nlme::varPower(form = ~scale, fixed = power)
  }
  model <- reformulate(estimable(design), "y", intercept = FALSE)
  fit_from <- function(correlation, variance, ...) {
    nlme::gls(model, data, correlation, variance,
      method = if (reml) "REML" else "ML",
      control = nlme::glsControl(msMaxIter = 500, apVar = FALSE, returnObject = TRUE, ...)
    )
  }
  fits <- lapply(starting_correlations(data, phi), function(start) {
    # Across gaps, corAR1 can step onto phi = 1 and stop. corCAR1 is the same model for a positive phi.
    tryCatch(fit_from(start, variance), error = function(condition) {
      if (!inherits(start, "corAR1")) stop(condition)
      fit_from(nlme::corCAR1(abs(coef(start, unconstrained = FALSE)), formula(start), !is.na(phi)), variance)
    })
  })
  fit <- fits[[which.max(vapply(fits, logLik, 0))]]
  # nlme's default optimiser stops a digit or two short on large data; its other one finishes the job.
  polished <- tryCatch(
    fit_from(fit$modelStruct$corStruct, fit$modelStruct$varStruct, opt = "optim", msTol = 1e-14),
    error = function(condition) fit, warning = function(condition) fit
  )
  if (logLik(polished) > logLik(fit)) fit <- polished
  estimate <- function(part, given) {
    if (!is.na(given)) given else if (is.null(part)) 0 else unname(coef(part, unconstrained = FALSE))
  }
  c(coefficients_of(fit, design),
    se = sqrt(diag(vcov(fit))), sigma = fit$sigma,
    phi = estimate(fit$modelStruct$corStruct, phi), power = estimate(fit$modelStruct$varStruct, power),
    log_likelihood = as.numeric(logLik(fit)), AIC = AIC(fit), BIC = BIC(fit)
  )
}

# The same model with case weights on pairs of rows, which gls cannot take. Given phi and the power, it is
# weighted least squares of each row less what the row before it predicts.
fit_pairs <- function(data, reml, phi, power) {
  carried <- ifelse(data$gap > 0, phi^data$gap, 0)
  spread <- data$scale^power * sqrt(1 - carried^2)
  whiten <- function(now, before) (now - carried * (data$scale / data$scale_before)^power * before) / spread
  design <- whiten(design_of(data), design_of(data, "before"))
  terms <- estimable(design * sqrt(data$weight))
  fit <- lm.wfit(design[, terms, drop = FALSE], whiten(data$y, data$y_before), data$weight)
  sigma <- sqrt(weighted.mean(fit$residuals^2, data$weight))
  unscaled <- setNames(diag(chol2inv(qr.R(fit$qr))), terms)
  rows <- sum(data$weight)
  c(coefficients_of(fit, design),
    se = sigma * sqrt(unscaled * rows / (rows - length(terms))), sigma = sigma,
    log_likelihood = sum(data$weight * dnorm(fit$residuals * spread, sd = sigma * spread, log = TRUE))
  )
}

fitters <- list(glm = fit_glm, gls = fit_gls, lm = fit_pairs)
