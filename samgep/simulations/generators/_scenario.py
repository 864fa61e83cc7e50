"""The generator's settings, and the twelve scenarios of the supplement."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from samgep._errors import InputError
from samgep.simulations._validation import check_at_most, check_fields, from_mapping

MOST_PATIENTS = 1_000_000
MOST_FEATURES = 10_000
MOST_PATIENT_FEATURES = 200_000_000
Patients = Annotated[int, Field(ge=1, le=MOST_PATIENTS)]
Chance = Annotated[float, Field(ge=0, lt=1)]
Effect = Annotated[float, Field(ge=-10, le=10)]
Autocorrelation = Annotated[float, Field(gt=-1, lt=1)]
Counts = Literal["lognormal", "log-t"]


@dataclass(frozen=True)
class Scenario:
    """What to simulate. The defaults are the reference scenario.

    Attributes:
        states: How the state moves: "correct" (SAMGEP's own model), "complex" (with interactions that
            SAMGEP lacks) or "independent" (of time and of the previous state).
        counts: "lognormal" or "log-t" (5 degrees of freedom).
        autocorrelation: Of the latent log counts, one period apart.
        labels: Training patients whose rows are labelled.
        patients: Training patients, labelled or not.
        informative: Features whose counts depend on the state.
        features: All features.
        effect: The mean rise of an informative feature's latent log count in state 1.
        block_correlation: Of the latent log counts, within blocks of ten features.
        phenotype: "relapsing", or "onset" for a state that never returns to 0.
        skipped: The chance that a period after the first has no row.
        test_patients: Further patients, all labelled, to score on.
    """

    states: Literal["correct", "complex", "independent"] = "correct"
    counts: Counts = "lognormal"
    autocorrelation: Autocorrelation = 0.4
    labels: Annotated[int, Field(ge=0)] = 100
    patients: Patients = 5000
    informative: Annotated[int, Field(ge=0)] = 20
    features: Annotated[int, Field(ge=1, le=MOST_FEATURES)] = 150
    effect: Effect = 0.55
    block_correlation: Chance = 0.3
    phenotype: Literal["relapsing", "onset"] = "relapsing"
    skipped: Chance = 0.0
    test_patients: Patients = 1000

    def __post_init__(self) -> None:
        check_fields(self)
        if (self.patients + self.test_patients) * self.features > MOST_PATIENT_FEATURES:
            raise InputError(f"Patients times features can be at most {MOST_PATIENT_FEATURES:,}.")
        check_at_most(self, "labels", "patients")
        check_at_most(self, "informative", "features")

    def changed(self, settings: Mapping[str, Any]) -> "Scenario":
        """A copy with other settings."""
        return from_mapping(Scenario, {**vars(self), **settings})


SCENARIOS = {
    "reference": Scenario(),
    "complex": Scenario(states="complex"),
    "independent": Scenario(states="independent"),
    "log-t": Scenario(counts="log-t"),
    "autocorrelation-0": Scenario(autocorrelation=0.0),
    "autocorrelation-0.8": Scenario(autocorrelation=0.8),
    "labels-50": Scenario(labels=50),
    "labels-200": Scenario(labels=200),
    "patients-1000": Scenario(patients=1000),
    "patients-20000": Scenario(patients=20000),
    "informative-5": Scenario(informative=5),
    "informative-100": Scenario(informative=100),
}
