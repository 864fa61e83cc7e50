"""Run what a grid's folder still lacks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from joblib import cpu_count

from samgep._errors import InputError
from samgep._files import StrPath
from samgep._progress import track
from samgep.simulations._config import Config, read_config
from samgep.simulations._replicate import Replicate
from samgep.simulations._results import GridResults
from samgep.simulations._scenario import check_whole
from samgep.simulations._store import KEY, add_part, claim, fold_parts, load_grid
from samgep.simulations._tables import write_summaries
from samgep.simulations._workers import run_locally, run_on_cluster

MOST_JOBS = 1024


def run_grid(
    config: StrPath | Mapping[str, Any],
    out: StrPath,
    *,
    replicates: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> GridResults:
    """Run a simulation grid, or resume it, and write its results and summaries to the folder `out`.

    Args:
        config: A TOML file, or a dictionary with the same keys, whose methods and generator may be functions.
        out: The folder. Results already there are kept, and only those missing are computed.
        replicates: Overrides the config's.
        jobs: Local worker processes; by default, one for each core.
        scheduler: Instead, the address of a Dask scheduler.
    """
    checked, folder = read_config(config, replicates), Path(out)
    if jobs is not None:
        check_whole("jobs", jobs, 1, MOST_JOBS)
        if scheduler is not None:
            raise InputError("Give jobs for local workers or a scheduler for a cluster, not both.")
    claim(folder, checked)
    if pending := _pending(checked, load_grid(folder)):
        if scheduler is None:
            finished = run_locally(pending, jobs or cpu_count())
        else:
            finished = run_on_cluster(pending, scheduler)
        for rows in track(finished, "Data sets", len(pending)):
            add_part(folder, rows)
    results = fold_parts(folder)
    write_summaries(results, folder)
    return results


def _pending(config: Config, stored: GridResults) -> list[Replicate]:
    """All scenarios take turns, so that a stopped run is balanced and the time left is well estimated."""
    done = set(stored.replicates[KEY].itertuples(index=False, name=None))
    pending = []
    for number in range(1, config.replicates + 1):
        for scenario, settings in config.scenarios.items():
            methods = {
                name: plugin
                for name, plugin in config.methods.items()
                if (scenario, number, name) not in done
            }
            if methods:
                seed = config.seed_of(scenario, number)
                pending.append(
                    Replicate(scenario, number, seed, settings, config.generator, methods, config.specificity)
                )
    return pending
