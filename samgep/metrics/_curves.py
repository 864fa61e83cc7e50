"""The points of the ROC curve and of the calibration plot, from the rows that `scored_rows` gives."""

import numpy as np
import pandas as pd

from samgep.metrics._calls import Share

# Most rows have probabilities near zero, so equal-sized bins would show nothing of the rest.
CALIBRATION_EDGES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)


def roc_points(rows: pd.DataFrame) -> pd.DataFrame:
    """The weighted rates of `false` and `true` positives, from (0, 0) as the cut-off falls."""
    labels, probability, weight = rows.dropna(subset="label")[["label", "probability", "weight"]].to_numpy().T
    called = pd.DataFrame({"false": weight * (1 - labels), "true": weight * labels})
    rates = called.groupby(-probability).sum().cumsum() / called.sum()
    return pd.DataFrame(np.vstack([[0, 0], rates]), columns=called.columns)


def calibration_bins(rows: pd.DataFrame) -> pd.DataFrame:
    """In bands of probability: the mean `predicted`, and the share `observed` with its `low` and `high`."""
    rows, bins = rows.dropna(subset="label"), []
    for _, band in rows.groupby(np.digitize(rows["probability"], CALIBRATION_EDGES)):
        patients = band.groupby("patient")
        share = Share(patients["label"].sum().to_numpy(), patients.size().to_numpy(float))
        means = np.average(band[["probability", "label"]], axis=0, weights=band["weight"])
        bins.append((*means, *share.limits(patients["weight"].first().to_numpy())))
    return pd.DataFrame(bins, columns=["predicted", "observed", "low", "high"])
