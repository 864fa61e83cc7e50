"""Time samgep.gls beside nlme::gls on simulated records with skipped periods. Needs Rscript and nlme.

    python benchmarks/gls.py [--rows 10000 100000]

Both go from a data frame and a formula to a fit with standard errors; reading the file is not timed.
Times are CPU seconds on one thread, the best of several runs.
"""

import argparse

import numpy as np
import pandas as pd
from _fit_timing import time_in_python, time_in_r

import samgep

FORMULA = "x ~ y * (log(H) + time)"
# apVar = FALSE spares nlme a Hessian that samgep.gls computes only for `intervals`.
NLME = """nlme::gls({formula}, data, nlme::corAR1(form = ~ time | patient), nlme::varPower(form = ~H),
  method = "{method}", control = nlme::glsControl(apVar = FALSE))"""


def records(rows: int) -> pd.DataFrame:
    """Patients with 1 to 40 rows, a quarter of the periods skipped, phi 0.4 and power 0.3."""
    rng = np.random.default_rng(0)
    patients, periods = rows // 10, 53
    noise = rng.normal(size=(patients, periods))
    for period in range(1, periods):
        noise[:, period] = 0.4 * noise[:, period - 1] + np.sqrt(1 - 0.4**2) * noise[:, period]
    seen = (np.arange(periods) < rng.integers(1, periods + 1, (patients, 1))) & (
        rng.random(noise.shape) < 0.75
    )
    patient, period = (index[:rows] for index in np.nonzero(seen))
    utilization = np.exp(rng.normal(0.8, 0.9, patients))[patient]
    state = (rng.random(rows) < 0.1).astype(int)
    mean = (
        1
        + 0.5 * np.log(utilization)
        + 0.02 * period
        + state * (1 + 0.3 * np.log(utilization) - 0.02 * period)
    )
    response = mean + utilization**0.3 * noise[patient, period]
    return pd.DataFrame({"patient": patient, "time": period, "H": utilization, "y": state, "x": response})


def measure(frame: pd.DataFrame, method: str) -> dict[str, object]:
    ours, seconds = time_in_python(lambda: samgep.gls(FORMULA, frame, variance_power="H", method=method), 10)
    call = NLME.format(formula=FORMULA, method=method)
    r_seconds, r_likelihood, r_values = time_in_r(call, frame, runs=3 if len(frame) <= 10_000 else 1)
    return {
        "rows": len(frame),
        "method": method,
        "samgep_s": seconds,
        "nlme_s": r_seconds,
        "times_faster": r_seconds / seconds,
        "loglik_difference": ours.llf - r_likelihood,
        "largest_relative_difference": np.abs(np.r_[ours.params, ours.bse] / r_values - 1).max(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    results = [
        measure(records(rows), method) for rows in parser.parse_args().rows for method in ("ML", "REML")
    ]
    print(pd.DataFrame(results).to_string(index=False, float_format="{:.3g}".format))
