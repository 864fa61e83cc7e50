"""Inference on two-state Markov chains, knowing nothing of where the evidence came from."""

from samgep.chain._chain import Chain
from samgep.chain._posterior import Posterior

__all__ = ["Chain", "Posterior"]
