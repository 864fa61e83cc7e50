"""Regressions on arrays."""

from samgep.stats._bootstrap import REPLICATES, bootstrap, percentile_limits
from samgep.stats._compile_ahead import compiling_ahead
from samgep.stats._folds import deal_folds
from samgep.stats._gls import GLSFit, fit_gls
from samgep.stats._gram import gram
from samgep.stats._logistic import LogisticFit, fit_logistic, smoothed_outcomes
from samgep.stats._regression_data import GLSData, LogisticData
from samgep.stats._scores import Ranking, RowScores, auc, ratio

__all__ = [
    "REPLICATES",
    "GLSData",
    "GLSFit",
    "LogisticData",
    "LogisticFit",
    "Ranking",
    "RowScores",
    "auc",
    "bootstrap",
    "compiling_ahead",
    "deal_folds",
    "fit_gls",
    "fit_logistic",
    "gram",
    "percentile_limits",
    "ratio",
    "smoothed_outcomes",
]
