# The mean of a normal sample: a generator, and methods that behave well or badly.
draw <- function(random_state, n, mu = 0.5) list(truth = c(mean = mu), data = rnorm(n, mu))

wald <- function(data, random_state) {
  m <- mean(data)
  se <- sd(data) / sqrt(length(data))
  data.frame(estimand = "mean", estimate = m, se = se, low = m - 1.96 * se, high = m + 1.96 * se)
}

# Once the folder GATE has four visits, waits there until it has a file named open.
bootstrap <- function(data, random_state) {
  gate <- Sys.getenv("GATE")
  if (nzchar(gate)) {
    file.create(tempfile(paste0("visit-", Sys.getpid(), "-"), gate))
    while (length(dir(gate, "^visit-")) > 4 && !file.exists(file.path(gate, "open"))) {
      file.create(file.path(gate, paste0("waiting-", Sys.getpid())))
      Sys.sleep(0.05)
    }
  }
  cat("A method may print")
  c(estimate = mean(data), se = sd(replicate(20, mean(sample(data, replace = TRUE)))))
}

fussy <- function(data, random_state) {
  if (data[1] > 1) stop("too large, café")
  if (data[1] < 0) warning("negative")
  list(estimate = Sys.getpid())
}

quits <- function(data, random_state) quit()

endless <- function(data, random_state) repeat Sys.sleep(1)
