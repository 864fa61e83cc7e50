"""Simulated cohorts and studies, and grids of simulation experiments."""

from samgep.simulations._planning import charts_needed, planning_curves as planning_curves
from samgep.simulations._results import TITLES as TITLES, GridResults
from samgep.simulations._run import load_grid, run_grid
from samgep.simulations.generators import (
    SCENARIOS,
    Scenario,
    Simulation,
    Study,
    StudySettings,
    draw_counts,
    feature_names,
    simulate,
    simulate_study,
)
from samgep.simulations.grid import cells as cells
from samgep.simulations.methods import HistoryPeers as HistoryPeers

__all__ = [
    "SCENARIOS",
    "GridResults",
    "Scenario",
    "Simulation",
    "Study",
    "StudySettings",
    "charts_needed",
    "draw_counts",
    "feature_names",
    "load_grid",
    "run_grid",
    "simulate",
    "simulate_study",
]
