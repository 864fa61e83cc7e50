"""The HTML report. It draws its charts as SVG, which is sharp in print and needs no plotting library."""

from samgep.report.page._page import write_analysis_report, write_report

__all__ = ["write_analysis_report", "write_report"]
