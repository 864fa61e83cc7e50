"""The data of a regression as one value, so that whoever fits it can hand it on, to R for example."""

from dataclasses import dataclass

from samgep._arrays import Floats
from samgep.stats._gls import GLSFit, fit_gls
from samgep.stats._logistic import LogisticFit, fit_logistic

MAX_GLS_STEPS = 500


@dataclass(frozen=True)
class LogisticData:
    """The arguments of `fit_logistic`."""

    design: Floats
    outcomes: Floats
    weights: Floats
    penalty: Floats | None

    def fit(self) -> LogisticFit:
        return fit_logistic(**vars(self))


@dataclass(frozen=True)
class GLSData:
    """The arguments of `fit_gls`."""

    design: Floats
    responses: Floats
    gap: Floats
    log_scale: Floats
    pair_weights: Floats
    start: GLSFit | None = None
    max_steps: int = MAX_GLS_STEPS

    def fit(self) -> GLSFit:
        return fit_gls(**vars(self))
