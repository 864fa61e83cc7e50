"""The prior weights of the pool, from a few descriptors of the cohort and each member's merit.

The coefficients are the same for every cohort. `benchmarks/pool_rule.py` learns them across many cohorts,
but for those of the main codes, which were chosen with real and useless codes on training patients.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from samgep._arrays import Floats
from samgep.model.members._calibration import within_patient_correlation
from samgep.model.members._link import SHARED_TERMS
from samgep.model.members._reference import per_deviation
from samgep.model.members._rows import news
from samgep.model.members._training import Training

# The log of a member's share, up to a constant, and the weight of each shared term.
# Columns: 1, changes of state, the features' autocorrelation and lasting correlation, log charts, onset.
BY_COHORT = {
    "forest": (1.07, -1.29, -0.19, 2.45, 0.02, 0.39),
    "strongest_codes": (-0.41, 0.1, -0.64, -0.26, -0.02, -0.17),
    "all_codes": (-0.22, 0.45, 0.31, 1.22, -0.12, 0.03),
    "supervised": (-0.44, 0.42, 0.49, -1.11, 0.21, -0.09),
    "semi_supervised": (0.0, 0.33, 0.03, -2.3, -0.1, -0.17),
    "main_codes": (-1.1, 0.0, 0.0, 0.0, -1.0, 0.0),
    "own_row": (0.17, 0.78, 0.38, 0.36, 0.03, -0.13),
    "whole_record": (-0.01, -0.46, -0.25, -0.23, -0.03, 0.08),
    "log_time": (-0.04, -0.18, -0.05, 0.16, 0.0, 0.03),
    "log_utilization": (0.06, -0.03, -0.1, -0.05, -0.04, 0.03),
    "later_rows": (0.59, 0.14, 0.21, -0.11, -0.05, -0.01),
}
# Added to a member's log share, per unit of its held-out correlation with the labels.
BY_MERIT = 3.22
# Added to that of the main codes, per unit of their correlation with the other members, over all records.
# So a wrong code loses its share after a few charts.
BY_AGREEMENT = 4.0
# The shared terms of the main codes alone. A named code speaks for the patient as well as for the period.
OF_MAIN_CODES = np.array([0.4 * (term == "whole_record") for term in SHARED_TERMS])
# The descriptors of the cohort are 0 at these values.
USUAL_CHANGES, USUAL_AUTOCORRELATION, USUAL_LASTING, USUAL_CHARTS = 0.35, 0.3, 0.2, 50
# The rule is not extrapolated beyond these numbers of charts.
CHARTS = (5, 200)


@dataclass(frozen=True)
class Descriptors:
    """The columns of `BY_COHORT`, and each member's merit."""

    cohort: Floats
    merits: Floats

    @classmethod
    def of(cls, training: Training, held_out: Floats) -> "Descriptors":
        """From the members' held-out scores of the charts."""
        reviewed, background = training.reviewed, training.background
        alike, charts = within_patient_correlation(reviewed), np.clip(reviewed.n_patients, *CHARTS)
        cohort = (
            1,
            (1 - alike) ** 2 - USUAL_CHANGES,
            background.autocorrelation - USUAL_AUTOCORRELATION,
            background.lasting_correlation - USUAL_LASTING,
            np.log(charts / USUAL_CHARTS),
            training.problem.onset,
        )
        labelled = training.labelled
        columns = np.column_stack([labelled.labels - labelled.labels.mean(), held_out[reviewed.is_labelled]])
        # Each row is taken less what earlier rows predict of it, so that long charts do not dominate.
        covariance = np.cov(news(columns, labelled.is_first).T)
        correlations = covariance[0, 1:] / np.sqrt(covariance[0, 0] * np.diag(covariance)[1:] + 1e-18)
        # The rarer of the two kinds of chart limits what the labels can say.
        telling = 2 * min(len(np.unique(labelled.row_patient[labelled.labels == y])) for y in (0, 1))
        return cls(np.array(cohort), correlations * np.sqrt(min(telling, charts) / USUAL_CHARTS))

    def prior(self, members: list[str], reference: Floats) -> Floats:
        """The members' shares, and then the weights of the shared terms. A member without a row has zeros.

        `reference` has the members' standardised scores on the reference sample.
        """
        rows = np.array(
            [BY_COHORT.get(name, np.zeros(len(self.cohort))) for name in (*members, *SHARED_TERMS)]
        )
        shares, shared = np.split(rows @ self.cohort, [len(members)])
        shares += BY_MERIT * self.merits
        if (named := np.equal(members, "main_codes")).any() and not named.all():
            others = reference[:, ~named] @ softmax(shares[~named])
            shares[named] += BY_AGREEMENT * per_deviation(others) * others @ reference[:, named] / len(others)
        return np.concatenate([softmax(shares), shared])
