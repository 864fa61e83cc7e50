"""Every metric as a function of patient weights, so that a bootstrap is a few matrix products."""

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Floats, Ints
from samgep._errors import InputError
from samgep.metrics._calls import call_shares
from samgep.stats import RowScores, percentile_limits, ratio

DEFAULT_CUTOFF = 0.5


class Scorer:
    """One method's predictions, as `scored_rows` gives them.

    Attributes:
        weights: Each patient's weight in the review design.
    """

    def __init__(self, rows: pd.DataFrame, cutoff: float | None, specificity: float | None) -> None:
        for value, kind in ((1, "cases"), (0, "controls")):
            if not (rows["answer"] == value).any():
                raise InputError(f"There are no labelled {kind} (label {value}) to score the predictions on.")
        rows = rows.assign(patient=pd.factorize(rows["patient"])[0])
        charts = rows.groupby("patient")[["answer", "probability", "weight"]].max()
        ever, highest, self.weights = charts.to_numpy().T
        self.n_patients, self.n_cases = len(charts), int(rows["label"].sum())
        rows = rows.dropna(subset="label")
        patient = rows["patient"].to_numpy()
        label, probability, weight = rows[["label", "probability", "weight"]].to_numpy().T
        controls = probability[label == 0], weight[label == 0]
        if not (label == 0).any():
            controls = highest[ever == 0], self.weights[ever == 0]
        self._cutoff = _choose_cutoff(*controls, cutoff, specificity)
        called, each = probability >= self._cutoff, np.arange(self.n_patients)
        self._by_period = RowScores(label, probability, patient, self.n_patients)
        self._by_patient = RowScores(ever, highest, each, self.n_patients)
        by_patient = call_shares(ever == 1, highest >= self._cutoff, each, self.n_patients)
        self._shares = call_shares(label == 1, called, patient, self.n_patients) | {
            f"patient_{name}": share for name, share in by_patient.items()
        }
        self._f1_terms = np.array(
            [np.bincount(patient, terms, self.n_patients) for terms in (2 * called * label, called + label)]
        )
        known = rows["episodes"].notna().to_numpy()
        rows, patient = rows[known], patient[known]
        had_event, episodes = rows["had_event"].to_numpy(), rows["episodes"].to_numpy()
        self._curves = {
            "abc_cdf": _CurveArea(
                had_event, rows["cumulative_probability"].to_numpy(), patient, self.n_patients, once=True
            ),
            "abc_count": _CurveArea(
                episodes, rows["expected_episodes"].to_numpy(), patient, self.n_patients, once=False
            ),
        }

    def __call__(self, weights: Floats) -> dict[str, Floats]:
        """Each metric for each column of `weights` (patients x weightings)."""
        auc, average_precision, brier = self._by_period(weights)
        metrics = {
            "auc": auc,
            "average_precision": average_precision,
            "f1": ratio(*(self._f1_terms @ weights)),
            "f1_cutoff": np.full(len(auc), self._cutoff),
            "brier": brier,
        }
        for name, curve in self._curves.items():
            metrics[name], metrics[f"{name}_gain"] = curve.area_and_gain(weights)
        metrics |= {name: share(weights) for name, share in self._shares.items()}
        return metrics | {"patient_auc": self._by_patient(weights)[0]}

    def limits(self, samples: pd.DataFrame, seed: int) -> pd.DataFrame:
        """Each metric's `low` and `high`, given its values in the resamples, one metric a row."""
        limits = pd.DataFrame(percentile_limits(samples.to_numpy()).T, samples.index, ["low", "high"])
        if self.n_patients == 1:
            return limits
        names = list(RowScores.NAMES)
        limits.loc[names] = self._by_period.limits(samples.loc[names].to_numpy(), self.weights, seed).T
        # Of the three scores by patient, only the AUC is reported.
        aucs = samples.loc[["patient_auc"] * len(names)].to_numpy()
        limits.loc["patient_auc"] = self._by_patient.limits(aucs, self.weights, seed)[:, 0]
        for name, share in self._shares.items():
            limits.loc[name] = share.limits(self.weights)
        return limits


def check_cutoff(cutoff: float | None, specificity: float | None) -> None:
    if cutoff is not None and specificity is not None:
        raise InputError("Give a cut-off or a specificity, not both.")
    if cutoff is not None and not 0 <= cutoff <= 1:
        raise InputError(f"The cut-off is a probability from 0 to 1, not {cutoff}.")
    if specificity is not None and not 0 < specificity <= 1:
        raise InputError(f"The specificity is above 0 and at most 1, not {specificity}.")


def _choose_cutoff(
    controls: Floats, weights: Floats, cutoff: float | None, specificity: float | None
) -> float:
    check_cutoff(cutoff, specificity)
    if specificity is None:
        return DEFAULT_CUTOFF if cutoff is None else cutoff
    order = np.argsort(controls)
    below = np.cumsum(weights[order])
    # The margin keeps rounding in the sum from passing over a specificity that is met exactly.
    last = np.searchsorted(below / below[-1], specificity - 1e-9)
    return float(np.nextafter(controls[order[last]], np.inf))


class _CurveArea:
    """The area between patients' true and predicted curves, beside that of one curve for everybody.

    With `once`, only a first event counts, and a patient is at risk until it happens.
    """

    def __init__(self, truth: Floats, predicted: Floats, patient: Ints, n_patients: int, once: bool) -> None:
        def total(terms: Floats) -> Floats:
            return np.bincount(patient, terms, n_patients).astype(float)

        elapsed = np.arange(len(patient)) - np.searchsorted(patient, patient) + 1
        before = np.where(elapsed == 1, 0.0, np.roll(truth, 1))
        share = 1 / np.bincount(patient)[patient]
        at_risk = 1 - before if once else np.ones(len(truth))
        self._totals = np.array(
            [total(share), total(share * np.abs(predicted - truth)), total(truth - before), total(at_risk)]
        )
        # The null's error depends only on the rows elapsed and the true value: pool rows alike in both.
        base = len(truth) + 1
        cells, cell = np.unique(elapsed * base + truth.astype(np.int64), return_inverse=True)
        self._elapsed, self._truth = np.divmod(cells[:, None], base)
        self._shares = sparse.csr_array((share, (cell, patient)), shape=(len(cells), n_patients))
        self._once = once

    def area_and_gain(self, weights: Floats) -> tuple[Floats, Floats]:
        patients, errors, events, at_risk = self._totals @ weights
        rate = ratio(events, at_risk)
        null = 1 - (1 - rate) ** self._elapsed if self._once else rate * self._elapsed
        null_errors = ((self._shares @ weights) * np.abs(null - self._truth)).sum(axis=0)
        return ratio(errors, patients), 1 - ratio(errors, null_errors)
