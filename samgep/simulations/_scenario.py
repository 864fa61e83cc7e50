"""The generator's settings, and the twelve scenarios of the supplement."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

from samgep._errors import InputError, listed

CHOICES = {
    "states": ("correct", "complex", "independent"),
    "counts": ("lognormal", "log-t"),
    "phenotype": ("relapsing", "onset"),
}
MOST_PATIENTS = 1_000_000
MOST_FEATURES = 10_000
MOST_PATIENT_FEATURES = 200_000_000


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

    states: str = "correct"
    counts: str = "lognormal"
    autocorrelation: float = 0.4
    labels: int = 100
    patients: int = 5000
    informative: int = 20
    features: int = 150
    effect: float = 0.55
    block_correlation: float = 0.3
    phenotype: str = "relapsing"
    skipped: float = 0.0
    test_patients: int = 1000

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {listed(choices)}, not {getattr(self, name)!r}.")
        for name in ("patients", "test_patients"):
            check_whole(name, getattr(self, name), 1, MOST_PATIENTS)
        check_whole("features", self.features, 1, MOST_FEATURES)
        if (self.patients + self.test_patients) * self.features > MOST_PATIENT_FEATURES:
            raise InputError(f"Patients times features can be at most {MOST_PATIENT_FEATURES:,}.")
        check_whole("labels", self.labels, 0, self.patients, " (the number of patients)")
        check_whole("informative", self.informative, 0, self.features, " (the number of features)")
        self._check_real("autocorrelation", "above -1 and below 1", lambda value: -1 < value < 1)
        self._check_real("effect", "from -10 to 10", lambda value: -10 <= value <= 10)
        for name in ("block_correlation", "skipped"):
            self._check_real(name, "at least 0 and below 1", lambda value: 0 <= value < 1)

    def _check_real(self, name: str, wanted: str, possible: Callable[[Any], bool]) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, Real) or not possible(value):
            raise InputError(f"{name} must be a number {wanted}, not {value!r}.")

    def changed(self, settings: Mapping[str, Any]) -> "Scenario":
        """A copy with other settings."""
        known = [field.name for field in fields(self)]
        if unknown := [name for name in settings if name not in known]:
            raise InputError(f"Unknown setting {listed(unknown)}. The settings are {', '.join(known)}.")
        return replace(self, **settings)


def check_whole(name: str, value: Any, least: int, most: int, why: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}{why}, not {value!r}.")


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
