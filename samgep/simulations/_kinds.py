"""The two kinds of grid, each with its built-in generator and methods: of classifiers, and of estimands."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import pandas as pd
from pydantic import Field

from samgep._errors import InputError, listed
from samgep.data import Cohort
from samgep.sampling import has_labels
from samgep.simulations._validation import check_fields, from_mapping
from samgep.simulations.generators import Scenario, StudySettings, simulate, simulate_study
from samgep.simulations.grid import Estimands, Generator, Kind, Method, Row, mean_scores
from samgep.simulations.methods import TARGETS, classifiers, estimators

METRICS = ("auc", "average_precision", "f1", "brier", "abc_cdf_gain", "abc_count_gain")


def kind_of(keys: Mapping[str, Any]) -> type[Kind]:
    """From a config, or a folder's manifest."""
    return StudyEstimands if "estimands" in keys else Classifiers


@dataclass(frozen=True)
class Classifiers(Kind):
    """Methods predict the labels of test patients. F1 is taken at the cut-off that has `specificity`."""

    specificity: Annotated[float, Field(gt=0, le=1)] = 0.95

    told_by = "This grid lacks the key estimands, so its methods are classifiers."
    arguments = drawn = ("train", "test")
    numbers = (*METRICS, "f1_cutoff")

    def __post_init__(self) -> None:
        check_fields(self)

    def split(self, drawn: Any) -> tuple[tuple[Cohort, Cohort], Cohort]:
        parts = drawn if isinstance(drawn, tuple) else (drawn.train, drawn.test)
        train, test = (Cohort(part) if isinstance(part, pd.DataFrame) else part for part in parts)
        if not (isinstance(train, Cohort) and isinstance(test, Cohort)):
            raise TypeError(f"A generator returns two Cohorts: (train, test). {self.told_by}")
        reviewed = test.patients.isin(train.patients[has_labels(train)])
        if reviewed.all():
            raise InputError("Every test patient has labels in the training cohort. Give them other ids.")
        test = test.select(test.patients[~reviewed])
        return (train, test.keep_labels([])), test

    def score(self, answer: Any, truth: Cohort) -> list[Row]:
        from samgep.metrics import score

        if not isinstance(answer, pd.DataFrame | Mapping):
            raise TypeError(
                f"The method returned {type(answer).__name__}, not a table with patient, time and "
                "probability, such as test.table(probability=...)."
            )
        scores = score(truth, pd.DataFrame(answer), specificity=self.specificity)
        return [{name: scores[name] for name in self.numbers}]

    def scores(self, replicates: pd.DataFrame) -> pd.DataFrame:
        return replicates[list(METRICS)]

    def summary(self, replicates: pd.DataFrame) -> pd.DataFrame:
        return mean_scores(replicates, replicates[[*METRICS, "seconds"]])

    def built_in_generator(self) -> Generator:
        return Generator(simulate, _labelled_scenario, asdict(Scenario()))

    def built_in_methods(self) -> Mapping[str, Method]:
        return classifiers()


def _labelled_scenario(settings: Mapping[str, Any]) -> dict[str, Any]:
    scenario = from_mapping(Scenario, settings)
    if not scenario.labels:
        raise InputError("labels must be a whole number from 1, since the methods learn from them.")
    return asdict(scenario)


@dataclass(frozen=True)
class StudyEstimands(Estimands):
    """Any estimands, with the simulated study and its estimators built in."""

    def built_in_generator(self) -> Generator:
        if unknown := [name for name in self.estimands if name not in TARGETS]:
            raise InputError(
                f"The built-in study has no estimand {listed(unknown)}. Name a generator of your own, "
                f"or choose from {', '.join(TARGETS)}."
            )
        return Generator(
            simulate_study, lambda given: asdict(from_mapping(StudySettings, given)), asdict(StudySettings())
        )

    def built_in_methods(self) -> Mapping[str, Method]:
        return estimators(self.estimands)
