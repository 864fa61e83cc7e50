"""A cohort as numbers: the choices made once from the training cohort."""

from samgep.model.encoding._encoding import Encoding

__all__ = ["Encoding"]
