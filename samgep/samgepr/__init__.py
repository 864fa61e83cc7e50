"""The Python side of the R package samgepr: one process that answers an R session's calls."""

from samgep.samgepr._session import serve

__all__ = ["serve"]
