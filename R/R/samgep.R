samgep <- function(data, patient = "patient", time = "time", label = "label", utilization = "utilization",
                   features = NULL, covariates = NULL, phenotype = c("relapsing", "onset"),
                   embeddings = NULL, e_step = c("window", "exact"), seed = 0,
                   paper = FALSE, l1 = NULL, ar_scale = NULL, blend = NULL, surrogate = NULL, review_log = NULL) {
  if (!is.null(features) && !is.character(features)) stop("The features must be column names.", call. = FALSE)
  columns <- list(
    patient = patient, time = time, label = label, utilization = utilization,
    covariates = covariates, features = features
  )
  review_log <- as_source(review_log)
  fit <- call_samgep("fit", list(
    cohort = as_cohort(data, columns), phenotype = if (!missing(phenotype)) match.arg(phenotype),
    embeddings = as_embeddings(embeddings), e_step = match.arg(e_step), random_state = seed,
    paper = paper, l1 = l1, ar_scale = ar_scale, blend = blend, surrogate = surrogate, review_log = review_log
  ))
  columns$features <- fit$features
  predictions <- with_keys(fit$fitted, data, columns)
  predictions$label <- if (isTRUE(label %in% names(data))) as_labels(data[[label]]) else NA
  structure(
    list(
      model = fit$model, columns = columns, data = data, review_log = review_log, fitted = predictions,
      summary = structure(fit$tables, text = fit$text, class = "summary.samgep_fit")
    ),
    class = "samgep_fit"
  )
}

as_labels <- function(x) {
  text <- tolower(as.character(x))
  ifelse(text %in% c("1", "true", "yes"), 1, ifelse(text %in% c("0", "false", "no"), 0, NA))
}

predict.samgep_fit <- function(object, newdata, member = NULL, given_labels = FALSE, past_only = FALSE, ...) {
  if (missing(newdata)) stop("Give newdata. fitted() has the predictions for the training rows.", call. = FALSE)
  columns <- object$columns
  if (!given_labels) columns$label <- NULL
  cohort <- as_cohort(with_stored_levels(newdata, object), columns)
  settings <- list(member = member, given_labels = given_labels, past_only = past_only, ...)
  with_keys(call_samgep("predict", c(list(model = object$model, cohort = cohort), settings)), newdata, columns)
}

code_shift <- function(object, newdata) {
  columns <- object$columns[names(object$columns) != "label"]
  call_samgep("code_shift", list(model = object$model, cohort = as_cohort(newdata, columns)))
}

# A fit that samgepr 0.1.0 stored has no data, and knows each category as "level" and its name.
with_stored_levels <- function(data, object) {
  for (name in if (is.null(object$data)) intersect(object$columns$covariates, names(data))) {
    if (is.factor(data[[name]]) || is.character(data[[name]])) data[[name]] <- paste("level", data[[name]])
  }
  data
}

write_model <- function(object, path) {
  writeBin(object$model, path)
  invisible(path)
}

write_report <- function(object, path, by = NULL, effects = NULL, ...) {
  page <- object$report
  if (is.null(page)) page <- call_samgep("report", as_study(object, NULL, list(by = by, effects = effects, ...))$arguments)
  writeBin(page, path)
  invisible(path)
}

fitted.samgep_fit <- function(object, ...) {
  object$fitted
}

summary.samgep_fit <- function(object, ...) {
  object$summary
}

print.summary.samgep_fit <- function(x, ...) {
  writeLines(attr(x, "text"))
  invisible(x)
}

print.samgep_fit <- function(x, ...) {
  text <- attr(x$summary, "text")
  writeLines(text[seq_len(match("", text) - 1)])
  invisible(x)
}
