# An estimate is a data frame with broom's column names. As for coxph, a ratio's coefficient is its logarithm.

plain_table <- function(x) {
  data.frame(as.list(x), check.names = FALSE)
}

tidy.samgep_estimate <- function(x, ...) {
  plain_table(x)
}

# Rows of an estimate are an estimate; a choice of columns is a plain table.
`[.samgep_estimate` <- function(x, ...) {
  part <- NextMethod()
  if (!is.data.frame(part)) {
    return(part)
  }
  if (!identical(names(part), names(x))) {
    return(plain_table(part))
  }
  kept <- setdiff(names(attributes(x)), "row.names")
  attributes(part)[kept] <- attributes(x)[kept]
  part
}

print.samgep_estimate <- function(x, digits = 3, ...) {
  writeLines(strwrap(attr(x, "description")))
  print(plain_table(x), digits = digits, row.names = FALSE, ...)
  invisible(x)
}

summary.samgep_estimate <- function(object, ...) {
  structure(list(estimates = object, basis = attr(object, "basis")), class = "summary.samgep_estimate")
}

print.summary.samgep_estimate <- function(x, ...) {
  print(x$estimates, ...)
  writeLines(c("", strwrap(c(x$basis, if (attr(x$estimates, "ratio")) "Standard errors are of the logarithm."))))
  invisible(x)
}

coefficient_scale <- function(object, values) {
  if (attr(object, "ratio")) log(values) else values
}

coef.samgep_estimate <- function(object, ...) {
  stats::setNames(coefficient_scale(object, object$estimate), row.names(object))
}

vcov.samgep_estimate <- function(object, ...) {
  rows <- row.names(object)
  if (!is.null(attr(object, "covariance"))) {
    return(attr(object, "covariance")[rows, rows, drop = FALSE])
  }
  covariance <- matrix(NA_real_, length(rows), length(rows), dimnames = list(rows, rows))
  diag(covariance) <- object$std.error^2
  covariance
}

confint.samgep_estimate <- function(object, parm, level = attr(object, "level"), ...) {
  if (!isTRUE(all.equal(level, attr(object, "level")))) {
    stop("These limits allow for few charts, so they cannot be rescaled. Estimate again with confidence = ", level, ".",
      call. = FALSE
    )
  }
  limits <- coefficient_scale(object, cbind(object$conf.low, object$conf.high))
  dimnames(limits) <- list(row.names(object), paste(50 * (1 + c(-level, level)), "%"))
  if (missing(parm)) limits else limits[parm, , drop = FALSE]
}

plot.samgep_estimate <- function(x, main = attr(x, "description"), ...) {
  main <- paste(strwrap(main, 60), collapse = "\n")
  is_curve <- "time" %in% names(x) && !"term" %in% names(x) && length(unique(x$time)) > 1
  if (is_curve) plot_curves(x, main, ...) else plot_forest(x, main, ...)
  invisible(x)
}

time_label <- function(unit) {
  if (is.null(unit)) "Time" else sprintf(if (grepl(" ", unit)) "Time (periods of %s)" else "Time (%ss)", unit)
}

plot_curves <- function(x, main, xlab = time_label(attr(x, "unit")), ylab = "Estimate", ...) {
  labels <- row_labels(x, setdiff(key_columns(x), "time"))
  curves <- split(plain_table(x), factor(labels, unique(labels)))
  colours <- rep_len(grDevices::palette.colors(8, "Okabe-Ito")[c(6, 7, 4, 8, 2, 3, 1)], length(curves))
  graphics::plot(range(x$time), range(0, x$conf.high, finite = TRUE),
    type = "n", bty = "l", las = 1, main = main, font.main = 1, xlab = xlab, ylab = ylab, ...
  )
  for (number in seq_along(curves)) {
    curve <- curves[[number]]
    corners <- rep(curve$time, each = 2)[-1]
    steps <- function(values) utils::head(rep(values, each = 2), -1)
    graphics::polygon(c(corners, rev(corners)), c(steps(curve$conf.low), rev(steps(curve$conf.high))),
      col = grDevices::adjustcolor(colours[number], 0.15), border = NA
    )
    graphics::lines(corners, steps(curve$estimate), col = colours[number], lwd = 2)
  }
  if (length(curves) > 1) graphics::legend("topleft", names(curves), col = colours, lwd = 2, bty = "n")
}

plot_forest <- function(x, main, xlab = sprintf("Estimate and %g%% interval", 100 * attr(x, "level")), ...) {
  no_effect <- if (attr(x, "ratio")) 1 else 0
  places <- rev(seq_len(nrow(x)))
  margins <- graphics::par("mai")
  margins[2] <- max(graphics::strwidth(row.names(x), "inches")) + 0.4
  old <- graphics::par(mai = margins)
  on.exit(graphics::par(old))
  graphics::plot(x$estimate, places,
    xlim = range(no_effect, x$conf.low, x$conf.high, finite = TRUE), ylim = c(0.5, nrow(x) + 0.5),
    log = if (attr(x, "ratio")) "x" else "", pch = 15, yaxt = "n", bty = "n", main = main, font.main = 1,
    xlab = xlab, ylab = "", ...
  )
  graphics::segments(x$conf.low, places, x$conf.high)
  graphics::abline(v = no_effect, lty = 3)
  graphics::axis(2, places, row.names(x), las = 1, tick = FALSE)
}
