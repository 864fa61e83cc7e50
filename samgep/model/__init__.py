"""The SAMGEP estimator and its file format, and gls and glm by formula."""

from samgep._threads import one_core as one_core
from samgep.model._estimator import SAMGEP
from samgep.model._functions import cross_fit, load, training_predictions as training_predictions
from samgep.model._published import PaperSAMGEP
from samgep.model._regressions import predict_with_fits as predict_with_fits, regressions as regressions
from samgep.model._stream import predict_file
from samgep.model._summary import Summary
from samgep.model._tables import cohort_for
from samgep.model.members import Regression as Regression
from samgep.model.regression import GLMResult, GLSResult, glm, gls

__all__ = [
    "SAMGEP",
    "GLMResult",
    "GLSResult",
    "PaperSAMGEP",
    "Summary",
    "cohort_for",
    "cross_fit",
    "glm",
    "gls",
    "load",
    "predict_file",
]
