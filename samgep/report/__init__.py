"""Plots and the HTML report."""

from samgep.report._concept_plots import plot_concept_map, plot_hits, plot_hits_by_set, plot_sweeps
from samgep.report._estimand_plots import plot_lollipop, plot_nested_loop, plot_planning, plot_zip
from samgep.report._estimate_plots import plot_curves, plot_estimates
from samgep.report._figures import save_figure
from samgep.report._grid_plots import grid_plots as grid_plots, plot_factors, plot_labels, save_grid_plots
from samgep.report._html import write_report
from samgep.report._prediction_plots import (
    plot_calibration,
    plot_comparison,
    plot_cumulative,
    plot_roc,
    plot_tracks,
    save_prediction_plots,
)
from samgep.report._r_comparison import plot_r_comparison

__all__ = [
    "plot_calibration",
    "plot_comparison",
    "plot_concept_map",
    "plot_cumulative",
    "plot_curves",
    "plot_estimates",
    "plot_factors",
    "plot_hits",
    "plot_hits_by_set",
    "plot_labels",
    "plot_lollipop",
    "plot_nested_loop",
    "plot_planning",
    "plot_r_comparison",
    "plot_roc",
    "plot_sweeps",
    "plot_tracks",
    "plot_zip",
    "save_figure",
    "save_grid_plots",
    "save_prediction_plots",
    "write_report",
]
