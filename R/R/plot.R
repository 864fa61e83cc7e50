plot.samgep_fit <- function(x, newdata = NULL, patients = NULL, ...) {
  rows <- if (is.null(newdata)) held_out(fitted(x)) else predict(x, newdata, ...)
  if (x$columns$label %in% names(newdata)) rows$label <- as_labels(newdata[[x$columns$label]])
  ids <- exact_text(rows$patient)
  shown <- if (is.null(patients)) utils::head(unique(c(ids[rows$label %in% 1], ids)), 6) else exact_text(patients)
  if (!all(shown %in% ids)) stop("There is no patient ", setdiff(shown, ids)[1], ".", call. = FALSE)

  colours <- c("#0072B2", "#D55E00", "#222222")
  old <- graphics::par(
    mfrow = c(ceiling(length(shown) / 2), min(length(shown), 2)), mar = c(3, 3, 2, 1), oma = c(2, 0, 0, 0),
    mgp = c(1.8, 0.6, 0), bty = "l"
  )
  on.exit(graphics::par(old))
  for (id in shown) {
    own <- rows[ids == id, ]
    own <- own[order(own$time), ]
    graphics::plot(own$time, own$probability,
      type = "o", pch = 20, col = colours[1], ylim = c(0, 1), xlab = x$columns$time, ylab = "Probability",
      main = paste("Patient", id), font.main = 1
    )
    graphics::lines(own$time, own$cumulative_probability, type = "s", lty = 2, col = colours[2])
    if (!is.null(own$label)) graphics::points(own$time, own$label, pch = 4, col = colours[3])
  }
  graphics::legend(graphics::grconvertX(0.5, "ndc"), graphics::grconvertY(0, "ndc"),
    c("In this period", "By this period", "Label"),
    col = colours, lty = c(1, 2, NA), pch = c(20, NA, 4), horiz = TRUE, bty = "n", xjust = 0.5, yjust = 0, xpd = NA
  )
  invisible(rows[ids %in% shown, ])
}

# The model has seen a reviewed patient's labels, so its own curve would flatter it.
held_out <- function(rows) {
  for (name in grep("^held_out_", names(rows), value = TRUE)) {
    known <- !is.na(rows[[name]])
    rows[known, sub("^held_out_", "", name)] <- rows[[name]][known]
  }
  rows
}
