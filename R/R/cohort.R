# Cohorts are data frames. The study's facts travel in their columns that start with samgep_.

cohort_from_events <- function(events, period = "month", follow_up = NULL, review = NULL, covariates = NULL, ...) {
  settings <- list(events = events, period = period, follow_up = follow_up, review = review, covariates = covariates, ...)
  build_cohort("cohort_from_events", settings)
}

cohort_from_omop <- function(cdm, period = "month", follow_up = NULL, review = NULL, covariates = NULL, ...) {
  settings <- list(cdm = cdm, period = period, follow_up = follow_up, review = review, covariates = covariates, ...)
  build_cohort("cohort_from_omop", settings)
}

build_cohort <- function(name, settings) {
  built <- call_samgep(name, lapply(settings, function(setting) as_source(as_mapping(setting))))
  message(built$summary)
  cohort <- built$table
  # The ids and covariates take the classes of the user's own, with follow_up having the last word.
  for (given in Filter(is.data.frame, settings[c("events", "follow_up")])) {
    id <- intersect(c(unlist(settings$patient), "patient", "person_id", "subject_id"), names(given))
    cohort <- restore(cohort, c(list(patient = if (length(id)) given[[id[1]]]), as.list(given)[unlist(built$covariates)]))
  }
  cohort
}

next_charts <- function(data, charts = 50, strategy = c("random", "informed"), model = NULL, review_log = NULL,
                        seed = 0, ...) {
  study <- as_study(model, data, list(review_log = review_log, ...))
  settings <- list(charts = charts, strategy = match.arg(strategy), random_state = seed)
  restore(call_samgep("next_charts", c(study$arguments, settings)), study$originals["patient"])
}

write_review_sheet <- function(data, review_log, path, ...) {
  study <- as_study(NULL, data, list(review_log = review_log, ...))
  full <- file.path(normalizePath(dirname(path), mustWork = FALSE), basename(path))
  call_samgep("write_review_sheet", c(study$arguments, list(path = full)))
  invisible(path)
}

apply_review <- function(data, sheet, ...) {
  study <- as_study(NULL, data, list(sheet = sheet, ...))
  built <- call_samgep("apply_review", study$arguments)
  message(built$summary)
  restore(built$table, study$originals[c("patient", unlist(built$covariates))])
}

evaluate <- function(data, predictions, seed = 0, ...) {
  if (inherits(predictions, "samgep_fit")) {
    study <- as_study(predictions, data, list(...))
    same <- identical(data, predictions$data)
    predictions <- if (same) stats::fitted(predictions) else stats::predict(predictions, data)
    study$arguments$model <- NULL
  } else {
    study <- as_study(NULL, data, list(...))
  }
  predictions <- with_even_times(predictions)
  broom_names(call_samgep("evaluate", c(study$arguments, list(table = predictions, random_state = seed))))
}

# What Python needs of a model and its data. `settings` may rename the columns, and name further covariates.
as_study <- function(model, data, settings) {
  is_fit <- inherits(model, "samgep_fit")
  if (is_fit && is.null(data)) data <- model$data
  columns <- if (is_fit) model$columns else default_columns
  roles <- names(settings) %in% c(names(default_columns), "features", "covariates")
  columns[names(settings)[roles]] <- settings[roles]
  settings <- settings[!roles]

  named <- unlist(lapply(settings[names(settings) %in% settings_that_name_columns], column_names))
  columns$covariates <- union(columns$covariates, intersect(named, names(data)))
  columns$covariates <- setdiff(columns$covariates, columns$features)
  if (is_fit && is.null(settings$review_log)) settings$review_log <- if (identical(data, model$data)) model$review_log
  if (is.data.frame(model)) model <- with_even_times(model)
  settings <- lapply(settings, function(setting) formula_text(as_mapping(setting)))
  files <- intersect(c("review_log", "sheet"), names(settings))
  settings[files] <- lapply(settings[files], as_source)
  arguments <- list(model = if (is_fit) model$model else as_source(model), cohort = as_cohort(data, columns))
  list(arguments = c(arguments, settings), originals = originals(data, columns))
}

settings_that_name_columns <- c("by", "terms", "adjust", "effects", "weights", "treatment_weights", "censoring_weights")

column_names <- function(x) {
  if (is.character(x)) {
    c(x, unlist(lapply(x, function(text) tryCatch(all.vars(str2lang(text)), error = function(error) NULL))))
  } else if (inherits(x, "formula")) {
    all.vars(x)
  }
}
