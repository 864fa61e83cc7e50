"""Gradient steps on several cores, with the same result on any number of them.

Concepts are dealt into lanes. A task trains the vectors of one lane against the contexts of one lane, and
tasks that run at the same time share neither. So no thread reads what another writes.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np

from samgep._compile import compiled

# This many cores can work at once. More lanes would mean more passes over each batch.
LANES = 4
# Neighbouring concepts share a lane, because cores slow each other by writing to neighbouring memory.
RUN_LENGTH = 16


@compiled(inline="always")
def lane_of(concepts: Any) -> Any:
    """The lane of a concept, or of each in an array."""
    return concepts // RUN_LENGTH % LANES


def for_lane_pairs(pool: Executor, task: Callable[[int, int], None]) -> None:
    """Run `task(lane, context_lane)` for every pair of lanes."""
    lanes = np.arange(LANES)
    for shift in lanes:
        list(pool.map(task, lanes.tolist(), np.roll(lanes, shift).tolist()))
