"""Do the metrics' intervals from 100 charts, random or guided, cover the values in the population?

python benchmarks/metric_coverage.py --trials 400
"""

import argparse

import numpy as np
import pandas as pd
from _rare import cohort_of, draw_study, simple_predictions

import samgep
from samgep._progress import quiet, track
from samgep.estimate import next_charts
from samgep.metrics import score

PATIENTS, CHARTS, SIGNAL, REPLICATES = 4000, 100, 4, 200
SETTINGS = ((0.3, "random"), (0.3, "informed"), (0.04, "informed"))


def coverage(prevalence: float, strategy: str, trials: int) -> pd.Series:
    frame = draw_study(PATIENTS, prevalence, SIGNAL, np.random.default_rng(0))
    truth, table = cohort_of(frame), simple_predictions(frame, SIGNAL)
    values, blank = pd.Series(score(truth, table)).drop("f1_cutoff"), truth.keep_labels([])
    covered = []
    for seed in track(range(trials), f"{prevalence:.0%}, {strategy}"):
        with quiet():
            log = next_charts(blank, CHARTS, strategy, model=table, random_state=seed)
            scores = samgep.evaluate(
                truth.select(log["patient"]), table, review_log=log, replicates=REPLICATES
            )
        scores = scores.set_index("metric").loc[values.index]
        covered.append((scores["low"] <= values) & (values <= scores["high"]))
    return pd.DataFrame(covered).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    columns = {f"{share:.0%}, {strategy}": coverage(share, strategy, trials) for share, strategy in SETTINGS}
    print(pd.DataFrame(columns).to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
