"""The CPU seconds of one regression on one thread, in Python and in R: the best of several runs."""

import os
import subprocess
import tempfile
import time
import timeit
from pathlib import Path

from threadpoolctl import threadpool_limits

# R's clock counts milliseconds, so each run repeats the fit until it has taken a tenth of a second.
SCRIPT = """
data <- read.csv("records.csv", stringsAsFactors = TRUE)
used <- function() sum(proc.time()[1:2])
seconds <- Inf
for (run in seq_len({runs})) {{
  gc()
  start <- used()
  fits <- 0
  while (used() - start < 0.1) {{
    fit <- {call}
    errors <- sqrt(diag({covariance}))
    fits <- fits + 1
  }}
  seconds <- min(seconds, (used() - start) / fits)
}}
cat(sprintf("%.17g", c(seconds, replace(logLik(fit), is.na(logLik(fit)), NaN), coef(fit), errors)))
"""


def time_in_python(fit, runs):
    """The result and its seconds. The first call, which imports and compiles, is not timed."""
    result = fit()
    with threadpool_limits(1):
        return result, min(timeit.repeat(lambda: fit().bse, timer=time.process_time, repeat=runs, number=1))


def time_in_r(call, frame, runs, covariance="vcov(fit)"):
    """The seconds, the log-likelihood, and the coefficients followed by their standard errors."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "records.csv"), index=False)
        Path(folder, "fit.R").write_text(SCRIPT.format(call=call, runs=runs, covariance=covariance))
        threads = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        printed = subprocess.check_output(["Rscript", "fit.R"], cwd=folder, env=os.environ | threads)
    seconds, log_likelihood, *values = map(float, printed.split())
    return seconds, log_likelihood, values
