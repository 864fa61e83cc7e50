"""Regressions on arrays."""

from samgep.stats._bootstrap import REPLICATES, TAILS, times_drawn
from samgep.stats._gls import GLSFit, fit_gls
from samgep.stats._gram import gram
from samgep.stats._logistic import LogisticFit, fit_logistic, smoothed_outcomes
from samgep.stats._recording import recording
from samgep.stats._scores import Ranking, auc, ratio

__all__ = [
    "REPLICATES",
    "TAILS",
    "GLSFit",
    "LogisticFit",
    "Ranking",
    "auc",
    "fit_gls",
    "fit_logistic",
    "gram",
    "ratio",
    "recording",
    "smoothed_outcomes",
    "times_drawn",
]
