"""Regressions by formula that answer as R's do."""

from samgep.model.regression._glm import glm
from samgep.model.regression._glm_result import GLMResult
from samgep.model.regression._gls import GLSResult, gls

__all__ = ["GLMResult", "GLSResult", "glm", "gls"]
