# Data frames to and from the command's files. Results take their ids and times from the user's own frame.

write_csv <- function(data, path) {
  utils::write.csv(data, path, row.names = FALSE, na = "", fileEncoding = "UTF-8")
  path
}

read_result <- function(path, text = character()) {
  header <- scan(path, "", sep = ",", nlines = 1, quiet = TRUE)
  classes <- ifelse(header %in% text, "character", NA)
  table <- utils::read.csv(path, colClasses = classes, na.strings = "", encoding = "UTF-8")
  # The command writes an apostrophe before text that a spreadsheet would run.
  table[!is.na(classes)] <- lapply(table[!is.na(classes)], function(x) sub("^'('*[-=+@])", "\\1", x))
  table
}

# write.csv keeps 15 digits, too few for ids and times.
exact_text <- function(x) {
  if (inherits(x, "POSIXt")) {
    format(as.POSIXct(x), "%Y-%m-%d %H:%M:%OS3", tz = clock_zone(x))
  } else if (inherits(x, "difftime")) {
    exact_text(as.numeric(x, units = "days"))
  } else if (is.double(x) && !inherits(x, c("Date", "integer64"))) {
    ifelse(is.na(x), NA, sprintf("%.17g", as.vector(unclass(x))))
  } else {
    as.character(x)
  }
}

# Daily rows stay a day apart across a change to summer time; finer rows need elapsed time.
clock_zone <- function(x) {
  if (length(unique(format(x, "%H"))) == 1) c(attr(x, "tzone"), "")[1] else "UTC"
}

write_cohort <- function(data, columns, folder) {
  if (!is.data.frame(data)) stop("The data must be a data frame.", call. = FALSE)
  needed <- unique(unlist(columns))
  refuse_columns(setdiff(needed, names(data)), "There is no column %s.")
  refuse_columns(intersect(needed, names(data)[duplicated(names(data))]), "Column %s appears twice.")
  data <- as.data.frame(data)[needed]
  for (key in c(columns$patient, columns$time)) {
    if (anyNA(data[[key]])) {
      stop(sprintf("Column '%s' has no value in row %d.", key, which(is.na(data[[key]]))[1]), call. = FALSE)
    }
    data[[key]] <- exact_text(data[[key]])
  }
  # A factor stays a category even when its levels look like numbers.
  for (name in columns$covariates) {
    if (is.factor(data[[name]]) || is.character(data[[name]])) {
      data[[name]] <- ifelse(is.na(data[[name]]), NA, paste("level", data[[name]]))
    }
  }
  write_csv(data, file.path(folder, "data.csv"))
}

refuse_columns <- function(names, template) {
  if (length(names)) stop(sprintf(template, toString(sQuote(utils::head(names, 5), FALSE))), call. = FALSE)
}

write_embeddings <- function(embeddings, folder) {
  if (is.null(embeddings)) {
    return(NULL)
  }
  embeddings <- as.matrix(embeddings)
  if (!is.numeric(embeddings) || is.null(rownames(embeddings))) {
    stop("The embeddings must be numbers, with the features' names as row names.", call. = FALSE)
  }
  table <- data.frame(concept = rownames(embeddings), unname(embeddings))
  write_csv(table, file.path(folder, "embeddings.csv"))
}

read_predictions <- function(path, data, columns) {
  keys <- stats::setNames(as.data.frame(data)[c(columns$patient, columns$time)], c("patient", "time"))
  values <- read_result(path)[-(1:2)]
  keys[names(values)] <- values
  keys
}
