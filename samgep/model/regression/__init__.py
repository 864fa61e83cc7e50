"""Regressions by formula that answer as R's do."""

from samgep.model.regression._gls import GLSResult, gls

__all__ = ["GLSResult", "gls"]
