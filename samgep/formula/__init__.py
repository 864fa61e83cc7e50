"""R's formulas and categories as design matrices."""

from samgep.formula._terms import Formula

__all__ = ["Formula"]
