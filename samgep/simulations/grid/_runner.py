"""Run what a grid's folder still lacks."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated

from pydantic import Field

from samgep._errors import InputError
from samgep._progress import track
from samgep.simulations._validation import check_fields
from samgep.simulations.grid._config import Config
from samgep.simulations.grid._replicate import Replicate, start_r
from samgep.simulations.grid._store import FIT, Stored, claimed, fold_parts, new_part, read_folder
from samgep.simulations.grid._workers import run_here, run_in_workers, run_on_cluster

MOST_JOBS = 1024


@dataclass(frozen=True)
class _Resources:
    jobs: Annotated[int, Field(ge=1, le=MOST_JOBS)] | None
    scheduler: str | None

    def __post_init__(self) -> None:
        check_fields(self)
        if self.jobs is not None and self.scheduler is not None:
            raise InputError("Give jobs for local workers or a scheduler for a cluster, not both.")


def run_missing(config: Config, folder: Path, jobs: int | None, scheduler: str | None) -> Stored:
    """Fit what the folder lacks, on `jobs` cores (by default all) or a Dask cluster. Return all it has."""
    from joblib import cpu_count

    jobs = _Resources(jobs, scheduler).jobs or cpu_count()
    # On a cluster it is the workers that need R, and each checks it before its first fit.
    if scheduler is None and (r := start_r(config)):
        r.close()
    with claimed(folder, config):
        if pending := _pending(config, read_folder(folder, lambda _: type(config.kind))):
            if scheduler is not None:
                run = run_on_cluster(config, pending, scheduler)
            elif jobs == 1 and config.time_limit is None:
                run = run_here(config, pending)
            else:
                run = run_in_workers(config, pending, jobs)
            with new_part(folder) as append, run as finished:
                # The wait for the first includes the workers' start, which says nothing of the time left.
                for rows in track(chain([next(finished)], finished), "Data sets", len(pending)):
                    append(rows)
        return fold_parts(folder, config.kind)


def _pending(config: Config, stored: Stored) -> list[Replicate]:
    """All scenarios take turns, so that a stopped run is balanced and the time left is well estimated."""
    rows_of = Counter(zip(*(stored.replicates[name].tolist() for name in FIT), strict=True))
    whole = len(config.kind.subjects())
    seeds = {scenario: config.seeds(scenario) for scenario in config.scenarios}
    pending = []
    for number in range(1, config.replicates + 1):
        for scenario in config.scenarios:
            if methods := tuple(name for name in config.methods if rows_of[scenario, number, name] < whole):
                pending.append(Replicate(scenario, number, seeds[scenario][number - 1], methods))
    return pending
