"""The SAMGEP estimator and its file format, and GLS by formula."""

from samgep.model._estimator import SAMGEP, PaperSAMGEP, cross_fit, load
from samgep.model._formula import GLSResult, gls
from samgep.model._summary import Summary

__all__ = ["SAMGEP", "GLSResult", "PaperSAMGEP", "Summary", "cross_fit", "gls", "load"]
