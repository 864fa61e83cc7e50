samgep <- function(data, patient = "patient", time = "time", label = "label", utilization = "utilization",
                   features = NULL, covariates = NULL, phenotype = c("relapsing", "onset"),
                   embeddings = NULL, e_step = c("window", "exact"), seed = 0,
                   paper = FALSE, l1 = NULL, ar_scale = NULL, blend = NULL, surrogate = NULL) {
  if (missing(utilization) && !utilization %in% names(data)) utilization <- NULL
  roles <- list(patient = patient, time = time, label = label, utilization = utilization)
  if (is.null(features)) features <- setdiff(names(data), c(unlist(roles), covariates, "label", "utilization"))
  if (!is.character(features)) stop("The features must be column names.", call. = FALSE)
  columns <- c(roles, list(covariates = covariates, features = features))
  settings <- list(
    covariate = covariates, phenotype = match.arg(phenotype), e_step = match.arg(e_step),
    seed = format(seed, scientific = FALSE),
    paper = paper, l1 = l1, ar_scale = ar_scale, blend = blend, surrogate = surrogate
  )
  with_folder(function(folder) {
    table <- write_cohort(data, columns, folder)
    files <- list(embeddings = write_embeddings(embeddings, folder), out = folder)
    run_samgep(c("fit", table), c(roles, settings, files), folder)
    model <- file.path(folder, "model.samgep")
    predictions <- read_predictions(file.path(folder, "predictions.csv"), data, columns)
    predictions$label <- as_labels(data[[label]])
    structure(
      list(
        model = read_bytes(model), report = read_bytes(file.path(folder, "report.html")), columns = columns,
        summary = read_summary(model, folder), fitted = predictions
      ),
      class = "samgep_fit"
    )
  })
}

read_bytes <- function(path) {
  readBin(path, "raw", file.size(path))
}

as_labels <- function(x) {
  text <- tolower(as.character(x))
  ifelse(text %in% c("1", "true", "yes"), 1, ifelse(text %in% c("0", "false", "no"), 0, NA))
}

read_summary <- function(model, folder) {
  tables <- file.path(folder, "summary")
  text <- run_samgep(c("summary", model), list(out = tables), folder)
  paths <- list.files(tables, full.names = TRUE)
  parts <- lapply(paths, read_result, text = c("feature", "term", "detail"))
  names(parts) <- sub("[.]csv$", "", basename(paths))
  parts$convergence$converged <- as.logical(parts$convergence$converged)
  structure(parts, text = text, class = "summary.samgep_fit")
}

predict.samgep_fit <- function(object, newdata, member = NULL, given_labels = FALSE, past_only = FALSE, ...) {
  chkDots(...)
  if (missing(newdata)) stop("Give newdata. fitted() has the predictions for the training rows.", call. = FALSE)
  columns <- object$columns
  if (!given_labels) columns$label <- NULL
  roles <- columns[intersect(c("patient", "time", "label", "utilization"), names(columns))]
  with_folder(function(folder) {
    out <- file.path(folder, "predictions.csv")
    files <- c(write_model(object, file.path(folder, "model.samgep")), write_cohort(newdata, columns, folder))
    settings <- list(member = member, given_labels = given_labels, past_only = past_only, out = out)
    run_samgep(c("predict", files), c(roles, settings), folder)
    read_predictions(out, newdata, columns)
  })
}

write_model <- function(object, path) {
  writeBin(object$model, path)
  invisible(path)
}

write_report <- function(object, path) {
  writeBin(object$report, path)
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
