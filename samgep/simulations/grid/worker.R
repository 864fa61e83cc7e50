# Runs a grid's R functions for one Python worker; _r_session.py is the other side. A line on standard
# input says that a request waits in the exchange file. A line on standard output gives the reply's size.
local({
  exchange <- commandArgs(trailingOnly = TRUE)[1]
  files <- new.env()

  # Only what Python has a form for: vectors, factors, dates, matrices, data frames and lists of them.
  plain <- function(value) {
    if (inherits(value, "POSIXlt")) value <- as.POSIXct(value)
    if (is.null(value)) return(NULL)
    if (!typeof(value) %in% c("logical", "integer", "double", "character", "list")) {
      stop("Python cannot be given an R ", class(value)[1], call. = FALSE)
    }
    kept <- attributes(value)
    kept <- kept[names(kept) %in% c("names", "dim", "levels", "class")]
    attributes(value) <- NULL
    if (is.list(value)) value <- lapply(value, plain)
    if (is.character(value)) value <- enc2utf8(value)
    attributes(value) <- kept
    value
  }

  # The packages that code cannot run without. One that it looks for with requireNamespace() is optional.
  packages_in <- function(code) {
    named_by <- function(code, callers) {
      if (!is.call(code) && !is.expression(code) && !is.pairlist(code)) return(NULL)
      found <- if (is.call(code) && length(code) > 1 && is.name(code[[1]]) &&
        as.character(code[[1]]) %in% callers && is.null(code$character.only)) {
        if (is.character(code[[2]]) || is.name(code[[2]])) as.character(code[[2]])
      }
      c(found, unlist(lapply(as.list(code), function(part) if (!missing(part)) named_by(part, callers))))
    }
    setdiff(named_by(code, c("::", ":::", "library", "require")), named_by(code, "requireNamespace"))
  }

  seeded <- function(seed) set.seed(seed, kind = "default", normal.kind = "default", sample.kind = "default")

  with_seed <- function(user_function, arguments, seed) {
    if (any(c("random_state", "...") %in% names(formals(user_function)))) arguments$random_state <- as.integer(seed)
    arguments
  }

  call_function <- function(request, arguments) {
    user_function <- files[[request$file]][[request$name]]
    seeded(request$seed)
    # Passed by name, so that an error's call or a model's does not spell out the data.
    arguments <- with_seed(user_function, arguments, request$seed)
    places <- lapply(seq_along(arguments), function(place) call("[[", quote(arguments), place))
    do.call(user_function, stats::setNames(places, names(arguments)))
  }

  actions <- list(
    load = function(request) {
      if (is.null(files[[request$file]])) {
        code <- parse(text = request$code, keep.source = FALSE, encoding = "UTF-8")
        for (package in packages_in(code)) {
          if (!requireNamespace(package, quietly = TRUE)) {
            stop("the R package ", package, ' is not installed. In R, run install.packages("', package, '")')
          }
        }
        scope <- new.env(parent = globalenv())
        seeded(0)
        eval(code, scope)
        files[[request$file]] <- scope
      }
      user_function <- files[[request$file]][[request$name]]
      if (!is.function(user_function)) stop("the file defines no function of that name")
      for (arguments in request$calls) {
        placeholders <- stats::setNames(as.list(seq_along(arguments)), arguments)
        match.call(user_function, as.call(c(quote(f), with_seed(user_function, placeholders, 0))))
      }
    },
    draw = function(request) {
      drawn <- call_function(request, request$settings)
      if (!is.list(drawn) || is.data.frame(drawn) || length(drawn) != 2) {
        stop("A generator returns list(", paste(request$parts, collapse = ", "), ").")
      }
      if (setequal(names(drawn), request$parts)) drawn <- drawn[request$parts]
      list(serialize(drawn[[1]], NULL), plain(drawn[[2]]))
    },
    convert = function(request) plain(unserialize(request$value)),
    fit = function(request) {
      answer <- call_function(request, unname(lapply(request$inputs, unserialize)))
      if (is.matrix(answer)) answer <- as.data.frame(answer)
      if (is.data.frame(answer) && !"estimand" %in% names(answer) && is.character(attr(answer, "row.names")) &&
        nrow(answer) > 1) {
        answer$estimand <- row.names(answer)
      }
      if (is.null(names(answer))) stop("A method returns a data frame or a named list, not ", class(answer)[1], ".")
      plain(lapply(as.list(answer), unname))
    }
  )

  answer <- function(request) {
    reply <- list()
    started <- proc.time()
    withCallingHandlers(
      tryCatch(
        reply$value <- actions[[request$action]](request),
        error = function(condition) reply$error <<- enc2utf8(conditionMessage(condition))
      ),
      warning = function(condition) {
        if (is.null(reply$warning)) reply$warning <<- enc2utf8(conditionMessage(condition))
        tryInvokeRestart("muffleWarning")
      },
      packageStartupMessage = function(condition) tryInvokeRestart("muffleMessage")
    )
    reply$seconds <- sum((unclass(proc.time()) - unclass(started))[-3], na.rm = TRUE)
    reply
  }

  signals <- file("stdin", "r")
  while (length(readLines(signals, 1))) {
    connection <- file(exchange, "rb", raw = TRUE)
    request <- unserialize(connection)
    close(connection)
    reply <- serialize(answer(request), NULL, version = 2)
    connection <- file(exchange, "r+b", raw = TRUE)
    writeBin(reply, connection)
    close(connection)
    while (sink.number()) sink()
    cat(sprintf("samgep-reply %.0f\n", length(reply)))
    flush(stdout())
  }
})
