"""The same fits in R, side by side."""

from samgep.r._bridge import RError, RWarning
from samgep.r._compare import compare, verdict, write_script
from samgep.r._mgp import predict

__all__ = ["RError", "RWarning", "compare", "predict", "verdict", "write_script"]
