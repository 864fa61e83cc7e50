# Values cross in R's own binary format, of which Python reads plain vectors, lists and data frames.

pack <- function(x) {
  serialize(portable(x), NULL, version = 2)
}

portable <- function(x) {
  if (inherits(x, "POSIXt")) {
    # Times cross as the clock showed them, so that a day in the data stays that day.
    clock <- as.POSIXlt(x)
    seconds <- 86400 * unclass(as.Date(clock)) + 3600 * clock$hour + 60 * clock$min + clock$sec
    .POSIXct(unname(seconds), "UTC")
  } else if (inherits(x, "difftime")) {
    as.numeric(x, units = "days")
  } else if (is.data.frame(x)) {
    # A column of lists or a matrix can be neither a feature nor a covariate.
    flat <- vapply(x, function(column) inherits(column, "POSIXlt") || is.atomic(column) && NCOL(column) == 1, NA)
    twice <- names(x)[duplicated(names(x))]
    if (length(twice)) stop("Column ", sQuote(twice[1], FALSE), " appears twice.", call. = FALSE)
    structure(portable(unclass(x)[flat]), class = "data.frame")
  } else if (is.list(x)) {
    stats::setNames(lapply(x, portable), portable(names(x)))
  } else if (is.factor(x)) {
    structure(as.integer(x), levels = enc2utf8(levels(x)), class = class(x))
  } else if (inherits(x, c("Date", "integer64"))) {
    structure(as.vector(unclass(x)), class = intersect(class(x), c("Date", "integer64")))
  } else if (is.character(x)) {
    enc2utf8(as.vector(unclass(x)))
  } else if (is.null(x) || is.atomic(x) && !is.complex(x)) {
    as.vector(unclass(x))
  } else {
    stop("samgep cannot take a value of type ", typeof(x), ".", call. = FALSE)
  }
}
