"""The settings of a simulated study, and the hazards that both its patients and its true values follow."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import expit

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep.simulations._validation import check_at_most, check_fields
from samgep.simulations.generators._scenario import Autocorrelation, Counts, Effect, Patients

DAYS_A_YEAR = 365.25
MEAN_AGE, AGE_DEVIATION = 50.0, 10.0
# Log hazard ratios: for ten years of age, and of men against women.
RELAPSE_BY_AGE, RELAPSE_BY_SEX, DEATH_BY_AGE = 0.3, 0.3, 0.5
SHORTEST_SHARE_OF_YEARS = 1 / 3
MOST_ROWS = 10_000_000
Share = Annotated[float, Field(ge=0, le=1)]
YearlyRate = Annotated[float, Field(ge=0, le=10)]


@dataclass(frozen=True)
class StudySettings:
    """A comparison of two treatments in health records. Rates are per year.

    Attributes:
        patients: The size of the cohort.
        years: The longest follow-up. It is uniform between a third of this and all of it.
        horizon: The year at which risks and means are taken.
        period_days: The length of a row.
        relapse_rate: Of a control patient aged 50.
        rate_ratio: The effect of treatment on each patient's rate.
        frailty: The variance of a patient's own multiplier of the rate, which is gamma with mean 1.
        susceptible: The share of patients who can relapse at all; small for a rare phenotype.
        confounding: The log odds ratio of being treated, for ten years of age and for men against women.
        death_rate: At age 50.
        censoring_by_age: The log hazard ratio of the end of follow-up, for ten years of age.
        switching: The rate at which control patients start treatment.
        signal: The mean rise of ten codes' latent log counts in a period that is coded as a relapse.
        main_code: The chance that such a period has the code `relapse_code`.
        counts: "lognormal" or "log-t", as in `Scenario`.
        autocorrelation: Of the latent log counts, one period apart.
        uncoded: The share of control patients whose relapses leave no trace in the codes.
        uncoded_treated: The same in the treated arm.
        false_codes: The share of control patients' quiet periods that are coded as a relapse.
        false_codes_treated: The same in the treated arm.
        charts: How many charts are read.
        review: How they are drawn: at "random"; "stratified", with half from the patients who have
            `relapse_code`; or "informed", in two rounds that SAMGEP guides.
        missed: The chance that the reviewer overlooks a relapse.
        invented: The rate at which the reviewer records one that did not happen.
    """

    patients: Patients = 1000
    years: Annotated[float, Field(ge=0.1, le=50)] = 3.0
    horizon: Annotated[float, Field(gt=0)] = 2.0
    period_days: Annotated[int, Field(ge=1, le=3660)] = 91
    relapse_rate: Annotated[float, Field(gt=0, le=10)] = 0.5
    rate_ratio: Annotated[float, Field(ge=0.01, le=10)] = 0.6
    frailty: Annotated[float, Field(ge=0, le=10)] = 0.5
    susceptible: Annotated[float, Field(gt=0, le=1)] = 1.0
    confounding: Annotated[float, Field(ge=-5, le=5)] = 0.0
    death_rate: YearlyRate = 0.0
    censoring_by_age: Annotated[float, Field(ge=-2, le=2)] = 0.0
    switching: YearlyRate = 0.0
    signal: Effect = 1.2
    main_code: Share = 0.5
    counts: Counts = "lognormal"
    autocorrelation: Autocorrelation = 0.4
    uncoded: Share = 0.1
    uncoded_treated: Share = 0.1
    false_codes: Share = 0.02
    false_codes_treated: Share = 0.02
    charts: Annotated[int, Field(ge=2)] = 100
    review: Literal["random", "stratified", "informed"] = "random"
    missed: Share = 0.0
    invented: YearlyRate = 0.0

    def __post_init__(self) -> None:
        check_fields(self)
        check_at_most(self, "charts", "patients")
        check_at_most(self, "horizon", "years")
        if self.patients * self.years * DAYS_A_YEAR / self.period_days > MOST_ROWS:
            raise InputError(
                f"A study has at most {MOST_ROWS:,} rows. Take fewer patients or longer periods."
            )

    @property
    def periods_per_year(self) -> float:
        return DAYS_A_YEAR / self.period_days


@dataclass(frozen=True)
class Hazards:
    """What age and sex mean for each of some patients. `age` is in deviations from the mean."""

    settings: StudySettings
    age: Floats
    male: Floats

    @property
    def chance_treated(self) -> Floats:
        return expit(self.settings.confounding * (self.age + self.male - 0.5))

    @property
    def relapse(self) -> Floats:
        """Untreated, and before the frailty."""
        return self.settings.relapse_rate * np.exp(
            RELAPSE_BY_AGE * self.age + RELAPSE_BY_SEX * (self.male - 0.5)
        )

    @property
    def death(self) -> Floats:
        return self.settings.death_rate * np.exp(DEATH_BY_AGE * self.age)

    @property
    def censoring_power(self) -> Floats:
        """The chance of still being followed is the uniform one to this power."""
        return np.exp(self.settings.censoring_by_age * self.age)
