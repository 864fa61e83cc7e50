# Data frames on their way to Python, and their ids, factors and dates on the way back.

default_columns <- list(patient = "patient", time = "time", label = "label", utilization = "utilization")

# as.character keeps 15 digits, too few for ids and times.
exact_text <- function(x) {
  if (is.double(x) && !inherits(x, c("Date", "POSIXt", "integer64"))) {
    ifelse(is.na(x), NA, sprintf("%.17g", as.vector(unclass(x))))
  } else {
    as.character(x)
  }
}

# A table with one row per patient and period, and what each of its columns is.
as_cohort <- function(data, columns = default_columns) {
  if (!is.data.frame(data)) stop("The data must be a data frame.", call. = FALSE)
  absent <- setdiff(c(columns$patient, columns$time), names(data))
  if (length(absent)) stop("There is no column ", sQuote(absent[1], FALSE), ".", call. = FALSE)
  # As one string of bytes, a cohort that Python has seen is known at once, and is not checked again.
  pack(list(table = with_even_times(data, columns$time), columns = without_null(columns)))
}

# Daily rows stay a day apart across a change to summer time; finer rows need elapsed time.
with_even_times <- function(data, time = "time") {
  times <- data[[time]]
  if (inherits(times, "POSIXt") && length(unique(format(times, "%H"))) > 1) {
    data[[time]] <- .POSIXct(as.double(as.POSIXct(times)), "UTC")
  }
  data
}

# Give each column of `table` the class and levels of the column of that name in `originals`.
restore <- function(table, originals) {
  for (name in intersect(names(table), names(originals))) {
    original <- originals[[name]]
    found <- match(exact_text(table[[name]]), exact_text(original))
    if (!anyNA(found[!is.na(table[[name]])])) table[[name]] <- original[found]
  }
  table
}

# The user's own columns, under the names that results give them.
originals <- function(data, columns) {
  c(list(patient = data[[columns$patient]]), as.list(data)[setdiff(names(data), c("patient", "time"))])
}

# Predictions come in the order of the data's rows, and take their ids, times and row names from them.
with_keys <- function(predictions, data, columns) {
  keys <- stats::setNames(as.data.frame(data)[c(columns$patient, columns$time)], c("patient", "time"))
  keys[names(predictions)[-(1:2)]] <- predictions[-(1:2)]
  keys
}

as_embeddings <- function(embeddings) {
  if (is.null(embeddings)) {
    return(NULL)
  }
  embeddings <- as.matrix(embeddings)
  if (!is.numeric(embeddings) || is.null(rownames(embeddings))) {
    stop("The embeddings must be numbers, with the features' names as row names.", call. = FALSE)
  }
  data.frame(concept = rownames(embeddings), unname(embeddings))
}

# A formula's right-hand side, or a whole formula, as text. Python parses it, and runs none of it.
formula_text <- function(x) {
  if (!inherits(x, "formula")) {
    return(x)
  }
  deparse1(if (length(x) == 2) x[[2]] else x, backtick = TRUE)
}

# A named vector is a mapping, such as c(transplant = "death").
as_mapping <- function(x) {
  if (is.atomic(x) && !is.null(names(x))) as.list(x) else x
}

# Python started in another working directory, perhaps.
as_source <- function(x) {
  if (is.character(x) && length(x) == 1 && file.exists(x)) normalizePath(x) else x
}
