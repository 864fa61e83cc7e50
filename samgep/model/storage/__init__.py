"""The model file, and the migration of earlier formats."""

from samgep.model.storage._codec import as_stored
from samgep.model.storage._file import read_model, write_model

__all__ = ["as_stored", "read_model", "write_model"]
