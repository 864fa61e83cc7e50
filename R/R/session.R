# One Python process does the work for a whole R session. It is started by the first call.

session <- new.env()

samgep_command <- function() {
  unname(Sys.which(path.expand(getOption("samgep.command", "samgep"))))
}

samgep_available <- function() {
  nzchar(samgep_command())
}

# R puts the system's libraries first, where a Python from pyenv or conda would find the wrong libpython.
own_library_path <- function() {
  if (Sys.info()[["sysname"]] != "Linux") {
    return(NULL)
  }
  query <- c("CMD", "printenv", "LD_LIBRARY_PATH")
  added <- system2(file.path(R.home("bin"), "R"), query, stdout = TRUE, env = "LD_LIBRARY_PATH=")
  kept <- setdiff(strsplit(Sys.getenv("LD_LIBRARY_PATH"), ":")[[1]], unlist(strsplit(added, ":")))
  paste0("LD_LIBRARY_PATH=", shQuote(paste(kept, collapse = ":")))
}

# Patients' rows pass through a folder that only the user can read, and stay for the length of one call.
start_session <- function() {
  if (!samgep_available()) {
    stop(
      "The samgep command was not found. Install the Python package (in its source folder: pip install .), ",
      "then put the command on the PATH or set options(samgep.command = \"/path/to/samgep\").",
      call. = FALSE
    )
  }
  # A worker of mclapply inherits its parent's session, and needs one of its own.
  owner <- list(Sys.getpid(), samgep_command())
  if (identical(session$owner, owner)) {
    return(invisible())
  }
  end_session()
  session$folder <- tempfile("samgep")
  dir.create(session$folder, mode = "0700")
  file.create(in_session("log"))
  words <- shQuote(c(samgep_command(), "r-session", session$folder))
  command <- paste(c(own_library_path(), words, ">>", shQuote(in_session("log")), "2>&1"), collapse = " ")
  session$input <- pipe(command, "w")
  session$owner <- owner
}

in_session <- function(name) {
  file.path(session$folder, name)
}

end_session <- function() {
  if (identical(session$owner[[1]], Sys.getpid())) {
    # A process that is at work would not notice its input closing.
    if (file.exists(in_session("process"))) tools::pskill(as.integer(readLines(in_session("process"))))
    try(suppressWarnings(close(session$input)), silent = TRUE)
    unlink(session$folder, recursive = TRUE)
  }
  session$owner <- NULL
}

.onUnload <- function(path) {
  end_session()
}

# Whether Python is still there to hear the line.
send_line <- function(line) {
  sent <- try(silent = TRUE, {
    writeLines(line, session$input)
    flush(session$input)
  })
  !inherits(sent, "try-error")
}

# Show progress as messages until the reply is there.
await_reply <- function() {
  shown <- 0
  pause <- 0.001
  alive <- send_line("call")
  while (alive && !file.exists(in_session("reply"))) {
    Sys.sleep(pause)
    pause <- min(1.2 * pause, 0.02)
    alive <- send_line("")
    said <- readLines(in_session("log"), warn = FALSE)
    if (alive && length(said) > shown) message(paste(said[seq_along(said) > shown], collapse = "\n"))
    shown <- length(said)
  }
  if (!alive) {
    said <- paste(readLines(in_session("log"), warn = FALSE), collapse = "\n")
    stop("The samgep command ended, perhaps for lack of memory.\n", said, call. = FALSE)
  }
  file.create(in_session("log"))
}

# Arguments that are NULL keep Python's defaults. Python's warnings and errors become R's.
call_samgep <- function(name, arguments) {
  call <- pack(list(name = name, arguments = without_null(arguments)))
  start_session()
  answered <- FALSE
  # After an interrupt, Python's late reply would be taken for the next call's.
  on.exit(if (answered) unlink(in_session(c("call", "reply"))) else end_session())
  writeBin(call, in_session("call"))
  await_reply()
  reply <- unserialize(readBin(in_session("reply"), "raw", file.size(in_session("reply"))))
  answered <- TRUE
  for (text in reply$warnings) warning(text, call. = FALSE)
  if (!is.null(reply$error)) stop(reply$error, call. = FALSE)
  reply$value
}

without_null <- function(values) {
  values[!vapply(values, is.null, NA)]
}
