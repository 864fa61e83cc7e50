"""Inference on two-state Markov chains, knowing nothing of where the evidence came from.

The compiled loops fill arrays that Python allocates, because numba takes long to compile an allocation.
"""

from samgep.chain._chain import Chain
from samgep.chain._posterior import Posterior

__all__ = ["Chain", "Posterior"]
