# R's values as bytes. samgep/samgepr/_wire.py is the other end, and describes the format.

wire_types <- c("NULL", "logical", "integer", "double", "character", "raw", "list")

write_value <- function(x, file) {
  put <- function(values) writeBin(values, file, endian = "little", useBytes = TRUE)
  x <- portable(x)
  type <- match(typeof(x), wire_types)
  if (is.na(type)) stop("samgep cannot take a value of type ", typeof(x), ".", call. = FALSE)
  kept <- attributes(x)[intersect(c("names", "class", "levels"), names(attributes(x)))]
  attributes(x) <- NULL
  put(c(type - 1L, length(x)))
  if (is.null(x)) {
    return(invisible())
  }
  if (is.list(x)) {
    for (element in x) write_value(element, file)
  } else if (is.character(x)) {
    text <- writeBin(enc2utf8(x), raw(), useBytes = TRUE)
    put(as.raw(is.na(x)))
    put(length(text))
    put(text)
  } else {
    put(x)
  }
  put(length(kept))
  for (name in names(kept)) {
    write_value(name, file)
    write_value(kept[[name]], file)
  }
}

# Times cross as the clock showed them, so that a day in the data stays that day.
portable <- function(x) {
  if (inherits(x, "POSIXt")) {
    clock <- as.POSIXlt(x)
    .POSIXct(86400 * unclass(as.Date(clock)) + 3600 * clock$hour + 60 * clock$min + clock$sec, "UTC")
  } else if (inherits(x, "Date")) {
    .Date(as.double(unclass(x)))
  } else if (inherits(x, "difftime")) {
    as.numeric(x, units = "days")
  } else if (is.data.frame(x)) {
    # A column of lists or a matrix can be neither a feature nor a covariate.
    flat <- vapply(x, function(column) inherits(column, "POSIXlt") || is.atomic(column) && NCOL(column) == 1, NA)
    structure(unclass(x)[flat], class = "data.frame")
  } else {
    x
  }
}

read_value <- function(file) {
  take <- function(what, n) readBin(file, what, n, endian = "little")
  head <- take("integer", 2)
  type <- wire_types[head[1] + 1]
  if (type == "NULL") {
    return(NULL)
  }
  if (type == "list") {
    x <- lapply(seq_len(head[2]), function(position) read_value(file))
  } else if (type == "character") {
    absent <- as.logical(take("raw", head[2]))
    x <- readBin(take("raw", take("integer", 1)), "character", head[2])
    Encoding(x) <- "UTF-8"
    x[absent] <- NA
  } else {
    x <- take(type, head[2])
    if (type == "double") x[is.nan(x)] <- NA
  }
  for (position in seq_len(take("integer", 1))) {
    name <- read_value(file)
    attr(x, name) <- read_value(file)
  }
  x
}
