"""Simulated cohorts, and grids of simulation experiments."""

from samgep.simulations._generator import Simulation, draw_counts, feature_names, simulate
from samgep.simulations._scenario import SCENARIOS, Scenario

__all__ = ["SCENARIOS", "Scenario", "Simulation", "draw_counts", "feature_names", "simulate"]
