"""The prior weights of the pool, from a few descriptors of the cohort and each member's merit.

The table is the same for every cohort: the mean of two runs of `benchmarks/pool_rule.py` on many cohorts.
The rest was chosen on training patients and on a simulated rare phenotype, whose episodes the AUC misses.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from samgep._arrays import Floats
from samgep.model.members._calibration import within_patient_correlation
from samgep.model.members._link import SHARED_TERMS
from samgep.model.members._reference import per_deviation
from samgep.model.members._training import Training

# The log of a member's share, up to a constant, and the weight of each shared term.
# Columns: 1, changes of state, the features' autocorrelation and lasting correlation, log charts, onset.
BY_COHORT = {
    "forest": (1.28, -0.7, -0.12, 3.01, 0.14, 0.52),
    "strongest_codes": (-0.59, 0.28, -0.46, -0.08, 0.04, -0.12),
    "all_codes": (-0.24, 0.12, 0.18, 0.78, -0.25, -0.02),
    "supervised": (-0.38, 0.22, 0.32, -1.4, 0.18, -0.17),
    "semi_supervised": (-0.07, 0.09, 0.08, -2.3, -0.12, -0.21),
    "main_codes": (-1.0, 0.0, 0.0, 0.0, -1.0, 0.0),
    "own_row": (0.23, 0.86, 0.52, 0.12, 0.02, -0.2),
    "whole_record": (-0.02, -0.43, -0.22, -0.08, -0.02, 0.1),
    "log_time": (-0.06, -0.15, -0.03, 0.18, -0.01, 0.05),
    "log_utilization": (0.06, 0.02, -0.06, -0.09, -0.05, 0.04),
    "later_rows": (0.6, 0.24, 0.25, -0.18, -0.05, 0.01),
}
# Added to a member's log share, per unit of its held-out log likelihood. At 1 this would be Bayes' rule.
BY_MERIT = 0.3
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
    """The columns of `BY_COHORT`, and each member's held-out log likelihood."""

    cohort: Floats
    merits: Floats

    @classmethod
    def of(cls, training: Training, merits: Floats) -> "Descriptors":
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
        return cls(np.array(cohort), merits)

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
