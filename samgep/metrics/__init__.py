"""How good predictions are, with bootstrap intervals over patients."""

from samgep.metrics._evaluate import compare, evaluate, score
from samgep.metrics._matching import beside_truth

__all__ = ["beside_truth", "compare", "evaluate", "score"]
