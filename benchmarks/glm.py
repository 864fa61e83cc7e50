"""Time samgep.glm beside R's glm, MASS::glm.nb and sandwich::vcovCL. Needs Rscript, MASS and sandwich.

    python benchmarks/glm.py [--rows 10000 1000000]

Both go from a data frame and a formula to eight coefficients with standard errors, at their default
settings; reading the file is not timed. Times are CPU seconds on one thread, the best of several runs.
"""

import argparse

import numpy as np
import pandas as pd
from _fit_timing import time_in_python, time_in_r

import samgep

TERMS = "arm * age + sex + log(visits)"
COUNTS = f"count ~ {TERMS} + offset(log(years))"
# The formula, the family, and whether the errors are clustered.
MODELS = [
    (f"score ~ {TERMS}", "gaussian", False),
    (f"event ~ {TERMS}", "binomial", False),
    (COUNTS, "poisson", False),
    (COUNTS, "poisson", True),
    (COUNTS, "negative-binomial", False),
]


def records(rows: int) -> pd.DataFrame:
    """Ten rows a patient, three arms, and counts with theta 2."""
    rng = np.random.default_rng(0)
    arm, age, sex = rng.integers(3, size=rows), rng.normal(50, 12, rows).round(), rng.integers(2, size=rows)
    visits, years = 1 + rng.poisson(4, rows), rng.uniform(0.2, 3, rows).round(2)
    linear = -0.4 * arm + 0.02 * (age - 50) + 0.3 * sex + 0.5 * np.log(visits) - 1
    return pd.DataFrame(
        {
            "patient": np.arange(rows) // 10,
            "arm": pd.Categorical.from_codes(arm, ["a", "b", "c"]),
            "age": age,
            "sex": sex,
            "visits": visits,
            "years": years,
            "score": (linear + rng.normal(size=rows)).round(3),
            "event": (rng.logistic(size=rows) < linear).astype(int),
            "count": rng.poisson(years * np.exp(linear) * rng.gamma(2, 0.5, rows)),
        }
    )


def measure(frame: pd.DataFrame, formula: str, family: str, clustered: bool) -> dict[str, object]:
    small, patient = len(frame) <= 100_000, "patient" if clustered else None
    ours, seconds = time_in_python(
        lambda: samgep.glm(formula, frame, family, patient=patient), 20 if small else 2
    )
    call = (
        f"MASS::glm.nb({formula}, data)"
        if family == "negative-binomial"
        else f"glm({formula}, {family}, data)"
    )
    covariance = "sandwich::vcovCL(fit, data$patient)" if clustered else "vcov(fit)"
    r_seconds, _, r_values = time_in_r(call, frame, 5 if small else 2, covariance)
    return {
        "rows": len(frame),
        "family": family + ", clustered" * clustered,
        "samgep_s": seconds,
        "r_s": r_seconds,
        "times_faster": r_seconds / seconds,
        "largest_difference_in_se": (
            np.abs(np.r_[ours.params, ours.bse] - r_values) / np.tile(ours.bse, 2)
        ).max(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 1_000_000])
    frames = map(records, parser.parse_args().rows)
    results = [measure(frame, *model) for frame in frames for model in MODELS]
    print(pd.DataFrame(results).to_string(index=False, float_format="{:.3g}".format))
