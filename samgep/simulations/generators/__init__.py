"""Simulated data with known truths: cohorts to classify, and whole studies to estimate from."""

from samgep.simulations.generators._cohorts import Simulation, simulate
from samgep.simulations.generators._counts import draw_counts, feature_names
from samgep.simulations.generators._scenario import SCENARIOS, Scenario
from samgep.simulations.generators._study import Study, simulate_study
from samgep.simulations.generators._study_settings import StudySettings

__all__ = [
    "SCENARIOS",
    "Scenario",
    "Simulation",
    "Study",
    "StudySettings",
    "draw_counts",
    "feature_names",
    "simulate",
    "simulate_study",
]
