# Label-corrected estimates. Each is the method of that name of Python's samgep.estimate.Analysis.

cumulative_incidence <- function(model, data = NULL, by = NULL, times = NULL, ...) {
  estimate("cumulative_incidence", model, data, list(by = by, times = times, ...))
}

mean_episodes <- function(model, data = NULL, by = NULL, times = NULL, ...) {
  estimate("mean_episodes", model, data, list(by = by, times = times, ...))
}

restricted_mean <- function(model, data = NULL, by = NULL, times, ...) {
  estimate("restricted_mean", model, data, list(by = by, times = times, ...))
}

episode_rate <- function(model, data = NULL, by = NULL, ...) {
  estimate("episode_rate", model, data, list(by = by, ...))
}

annual_rate <- function(model, data = NULL, by = NULL, ...) {
  estimate("annual_rate", model, data, list(by = by, ...))
}

share_with_event <- function(model, data = NULL, by = NULL, ...) {
  estimate("share_with_event", model, data, list(by = by, ...))
}

risk_difference <- function(model, data = NULL, by, times, ...) {
  estimate("risk_difference", model, data, list(by = by, times = times, ...))
}

risk_ratio <- function(model, data = NULL, by, times, ...) {
  estimate("risk_ratio", model, data, list(by = by, times = times, ...))
}

restricted_mean_difference <- function(model, data = NULL, by, times, ...) {
  estimate("restricted_mean_difference", model, data, list(by = by, times = times, ...))
}

rate_ratio <- function(model, data = NULL, formula, by = NULL, ...) {
  estimate("rate_ratio", model, data, list(terms = right_side(formula), by = by, ...))
}

hazard_ratio <- function(model, data = NULL, formula, by = NULL, ...) {
  estimate("hazard_ratio", model, data, list(terms = right_side(formula), by = by, ...))
}

proportional_hazards <- function(model, data = NULL, formula, ...) {
  estimate("proportional_hazards", model, data, list(terms = right_side(formula), ...))
}

totals <- function(model, data = NULL, by = NULL, ...) {
  analyse("totals", model, data, list(by = by, ...))$table
}

at_risk <- function(model, data = NULL, by = NULL, times = NULL, ...) {
  analyse("at_risk", model, data, list(by = by, times = times, ...))$table
}

baseline_table <- function(model, data = NULL, by = NULL, ...) {
  analyse("baseline_table", model, data, list(by = by, ...))$table
}

balance <- function(model, data = NULL, treatment_weights, ...) {
  analyse("balance", model, data, list(treatment_weights = treatment_weights, ...))$table
}

right_side <- function(formula) {
  if (inherits(formula, "formula") && length(formula) == 3) {
    stop("The outcome is the phenotype, so the formula has no left side: write ~ arm + age.", call. = FALSE)
  }
  formula
}

analyse <- function(target, model, data, settings) {
  if (inherits(data, "formula")) stop("Name the formula, as in formula = ~ arm, or give the data first.", call. = FALSE)
  if (inherits(settings$by, "formula")) settings$by <- all.vars(settings$by)
  study <- as_study(model, data, settings)
  result <- call_samgep("estimate", c(list(name = target), study$arguments))
  result$table <- restore(result$table, study$originals[settings$by])
  result
}

estimate <- function(target, model, data, settings) {
  result <- analyse(target, model, data, settings)
  table <- broom_names(result$table)
  row.names(table) <- make.unique(row_labels(table))
  covariance <- result$covariance
  if (!is.null(covariance)) covariance <- matrix(covariance, nrow(table), dimnames = rep(list(row.names(table)), 2))
  structure(table,
    class = c("samgep_estimate", "data.frame"), description = result$description, basis = result$basis,
    level = result$confidence, unit = result$unit, covariance = covariance,
    ratio = target %in% c("risk_ratio", "rate_ratio", "hazard_ratio", "proportional_hazards")
  )
}

broom_names <- function(table) {
  renamed <- c(se = "std.error", low = "conf.low", high = "conf.high", p = "p.value")
  names(table)[names(table) %in% names(renamed)] <- renamed[names(table)[names(table) %in% names(renamed)]]
  table
}

# The columns before the estimate say what it is of.
key_columns <- function(table) {
  names(table)[seq_len(match("estimate", names(table)) - 1)]
}

row_labels <- function(table, keys = key_columns(table)) {
  parts <- lapply(keys, function(key) {
    if (key %in% c("term", "method")) as.character(table[[key]]) else paste0(key, "=", table[[key]])
  })
  if (length(parts)) do.call(paste, c(parts, sep = ", ")) else rep("all", nrow(table))
}
