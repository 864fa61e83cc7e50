"""How good predictions are, with bootstrap intervals over patients."""

from samgep.metrics._evaluate import compare, evaluate, score
from samgep.metrics._matching import beside_truth
from samgep.metrics._members import cross_validate_members

__all__ = ["beside_truth", "compare", "cross_validate_members", "evaluate", "score"]
