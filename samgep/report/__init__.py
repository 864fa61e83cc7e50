"""Plots and the HTML report."""

from samgep.report._figures import save_figure
from samgep.report._prediction_plots import (
    plot_calibration,
    plot_comparison,
    plot_cumulative,
    plot_roc,
    plot_tracks,
)

__all__ = ["plot_calibration", "plot_comparison", "plot_cumulative", "plot_roc", "plot_tracks", "save_figure"]
