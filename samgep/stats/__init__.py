"""Regressions on arrays."""

from samgep.stats._gls import GLSFit, fit_gls

__all__ = ["GLSFit", "fit_gls"]
