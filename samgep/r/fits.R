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

# GLS with AR(1) errors within a series and standard deviation sigma * scale^power. Phi and the power are
# estimated, unless they are given.
fit_gls <- function(data, reml, phi, power) {
  design <- design_of(data)
  model <- reformulate(estimable(design), "y", intercept = FALSE)
  gaps <- diff(data$time)[diff(data$series) == 0]
  given <- c(phi = if (length(gaps)) phi else 0, power = if (diff(range(log(data$scale))) > 1e-9) power else 0)
  free <- is.na(given)
  # corAR1 needs whole times, and cannot tell the sign of phi from even ones.
  signed <- length(gaps) > 0 && all(gaps %% 1 == 0) && min(gaps) %% 2 == 1

  fit_at <- function(values, search = c(FALSE, FALSE), ar1 = if (signed) nlme::corAR1 else nlme::corCAR1) {
    nlme::gls(model, data,
      correlation = if (values[[1]] != 0) ar1(values[[1]], form = ~ time | series, fixed = !search[[1]]),
      weights = if (search[[2]]) nlme::varPower(form = ~scale) else nlme::varPower(form = ~scale, fixed = values[[2]]),
      method = if (reml) "REML" else "ML",
      control = nlme::glsControl(msMaxIter = 500, apVar = FALSE, returnObject = TRUE)
    )
  }
  search_from <- function(sign) {
    start <- ifelse(free, c(sign * 0.3^(1 / median(gaps)), 0), given)
    # Across gaps, corAR1 can step onto phi = 1 and stop. corCAR1 is the same model for a positive phi.
    tryCatch(fit_at(start, free), error = function(condition) fit_at(c(abs(start[1]), start[2]), free, nlme::corCAR1))
  }
  # Where most gaps are above 1 the likelihood is flat at phi = 0, so a search stays on the side it starts on.
  fits <- lapply(if (free[[1]] && signed && median(gaps) > 1) c(1, -1) else 1, search_from)
  searched <- fits[[which.max(vapply(fits, logLik, 0))]]
  found <- given
  found[free] <- unlist(lapply(searched$modelStruct[c("corStruct", "varStruct")[free]], coef, unconstrained = FALSE))

  # nlme stops about six digits in, and nearly collinear dimensions magnify that in the predictions.
  link <- if (signed) c(atanh, tanh) else c(qlogis, plogis)
  moved <- function(step) {
    step <- replace(c(0, 0), free, step)
    c(phi = link[[2]](link[[1]](found[[1]]) + step[1]), power = found[[2]] + step[2])
  }
  found <- moved(newton_step(function(step) as.numeric(logLik(fit_at(moved(step)))), sum(free)))
  fit <- fit_at(found)
  likelihood <- structure(logLik(fit), df = attr(logLik(searched), "df"))
  c(coefficients_of(fit, design),
    se = sqrt(diag(vcov(fit))), sigma = fit$sigma, found,
    log_likelihood = as.numeric(likelihood), AIC = AIC(likelihood), BIC = BIC(likelihood)
  )
}

# The step from 0 to the nearby maximum of f, by finite differences; 0 if there is none.
newton_step <- function(f, size, h = 2e-5) {
  if (size == 0) {
    return(numeric())
  }
  centre <- f(numeric(size))
  up <- apply(diag(h, size), 1, f)
  down <- apply(diag(-h, size), 1, f)
  hessian <- diag(up - 2 * centre + down, size)
  if (size == 2) hessian[2:3] <- f(c(h, h)) - sum(up) + centre
  if (any(eigen(hessian)$values >= 0)) {
    return(numeric(size))
  }
  step <- -h * solve(hessian, (up - down) / 2)
  if (max(abs(step)) < 0.01) step else numeric(size)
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
