example_cohort <- function(patients = 200, reviewed = 50) {
  periods <- 12
  state <- matrix(stats::rbinom(patients, 1, 0.15), periods, patients, byrow = TRUE)
  for (period in 2:periods) {
    state[period, ] <- stats::rbinom(patients, 1, ifelse(state[period - 1, ] == 1, 0.55, 0.06))
  }
  patient <- as.vector(col(state))
  utilization <- stats::rlnorm(patients, 0.8, 0.5)[patient]
  rate_ratios <- c(steroids = 6, mri = 4, neurology = 3, numbness = 2, fatigue = 1.5, asthma = 1, lipids = 1)
  counts <- lapply(rate_ratios, function(ratio) stats::rpois(length(state), 0.15 * utilization * ratio^state))
  label <- ifelse(patient <= reviewed, as.vector(state), NA)
  data.frame(patient, time = as.vector(row(state)), label, utilization, counts)
}
