"""Simulated cohorts, and grids of simulation experiments."""

from samgep.simulations._generator import Simulation, draw_counts, feature_names, simulate
from samgep.simulations._grid import run_grid
from samgep.simulations._history import HistoryPeers as HistoryPeers
from samgep.simulations._results import GridResults
from samgep.simulations._scenario import SCENARIOS, Scenario
from samgep.simulations._store import load_grid
from samgep.simulations._tables import TITLES as TITLES, cells as cells

__all__ = [
    "SCENARIOS",
    "GridResults",
    "Scenario",
    "Simulation",
    "draw_counts",
    "feature_names",
    "load_grid",
    "run_grid",
    "simulate",
]
