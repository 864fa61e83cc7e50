"""How good predictions are, with bootstrap intervals over patients."""

from samgep.metrics._evaluate import compare, evaluate, score
from samgep.metrics._files import read_for_scoring as read_for_scoring
from samgep.metrics._matching import beside_truth
from samgep.metrics._members import cross_validate_members
from samgep.metrics._scorer import check_f1_rule as check_f1_rule

__all__ = [
    "beside_truth",
    "compare",
    "cross_validate_members",
    "evaluate",
    "score",
]
