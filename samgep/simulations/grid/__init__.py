"""A runner of simulation studies, which knows nothing of phenotyping.

A `Kind` says what a study's methods are given and how their answers are scored. `Estimands` is the kind
for estimates of known true values.
"""

from samgep.simulations.grid._config import Config, read_config
from samgep.simulations.grid._estimands import Estimands
from samgep.simulations.grid._kind import Generator, Kind, Method, Row, Task
from samgep.simulations.grid._performance import mean_scores, paired_differences
from samgep.simulations.grid._runner import run_missing
from samgep.simulations.grid._store import Stored, read_folder
from samgep.simulations.grid._tables import cells, write_summary

__all__ = [
    "Config",
    "Estimands",
    "Generator",
    "Kind",
    "Method",
    "Row",
    "Stored",
    "Task",
    "cells",
    "mean_scores",
    "paired_differences",
    "read_config",
    "read_folder",
    "run_missing",
    "write_summary",
]
