"""From settings and a cohort to a fit, its refits by folds and their scores."""

from samgep.model.fitting._method import Method
from samgep.model.fitting._scores import cross_validated_scores
from samgep.model.fitting._study import Study
from samgep.model.fitting._transfer import Transfer, is_new_site

__all__ = ["Method", "Study", "Transfer", "cross_validated_scores", "is_new_site"]
