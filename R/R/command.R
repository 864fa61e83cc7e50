# Running the samgep command.

samgep_command <- function() {
  unname(Sys.which(path.expand(getOption("samgep.command", "samgep"))))
}

samgep_available <- function() {
  nzchar(samgep_command())
}

# TRUE is a switch, NULL and FALSE are left out, and a vector repeats its option.
as_options <- function(values) {
  flags <- paste0("--", gsub("_", "-", names(values)))
  unlist(Map(function(flag, value) {
    if (isTRUE(value)) flag else if (length(value) && !isFALSE(value)) paste0(flag, "=", value)
  }, flags, values), use.names = FALSE)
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

# Returns what the command printed. Its progress, warnings and errors become R's.
run_samgep <- function(arguments, options, folder) {
  if (!samgep_available()) {
    stop(
      "The samgep command was not found. Install the Python package (in its source folder: pip install .), ",
      "then put the command on the PATH or set options(samgep.command = \"/path/to/samgep\").",
      call. = FALSE
    )
  }
  printed <- file.path(folder, "printed.txt")
  words <- shQuote(c(samgep_command(), arguments, as_options(options)))
  process <- pipe(paste(c(own_library_path(), words, "2>&1 >", shQuote(printed)), collapse = " "), "r")
  said <- character()
  tryCatch(
    while (length(line <- readLines(process, n = 1, warn = FALSE))) {
      if (grepl("^[^:]+: [0-9]+(/[0-9]+, .* left)?$", line)) message(line) else said <- c(said, line)
    },
    finally = status <- close(process)
  )
  if (!identical(status, 0L)) {
    from <- match(TRUE, startsWith(said, "Error: "), nomatch = 1)
    stop(sub("^Error: ", "", paste(said[seq_along(said) >= from], collapse = "\n")), call. = FALSE)
  }
  for (line in said) warning(sub("^Warning: ", "", line), call. = FALSE)
  readLines(printed, warn = FALSE)
}

# Patients' rows stay in a folder that only the user can read, and only for the length of one call.
with_folder <- function(work) {
  folder <- tempfile("samgep")
  dir.create(folder, mode = "0700")
  on.exit(unlink(folder, recursive = TRUE))
  work(folder)
}
