"""Run a grid, or open one."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from samgep._files import StrPath
from samgep.data import write_table
from samgep.simulations._kinds import kind_of
from samgep.simulations._results import TITLES, GridResults
from samgep.simulations.grid import read_config, read_folder, run_missing, write_summary


def run_grid(
    config: StrPath | Mapping[str, Any],
    out: StrPath,
    *,
    replicates: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> GridResults:
    """Run a simulation grid, or resume it, and write its results and summaries to a folder.

    Args:
        config: A TOML file, or a dictionary with the same keys, whose methods and generator may be functions.
        out: The folder. Results already there are kept, and only those missing are computed.
        replicates: Overrides the config's.
        jobs: Local worker processes; by default, one for each core.
        scheduler: Instead, the address of a Dask scheduler.

    Returns:
        All the results in the folder.

    Example:
        >>> import numpy as np, samgep
        >>> def draw(random_state, n):
        ...     return np.random.default_rng(random_state).normal(size=n), {"mean": 0}
        >>> def wald(data, random_state):
        ...     return {"estimate": data.mean(), "se": data.std(ddof=1) / len(data) ** 0.5}
        >>> config = {"estimands": ["mean"], "generator": draw, "methods": [wald], "settings": {"n": 5}}
        >>> results = samgep.simulations.run_grid(config, "normal-mean", replicates=500, jobs=1)
        >>> bool(results.summary().set_index("metric").at["coverage", "mean"] < 0.92)
        True
    """
    checked, folder = read_config(config, kind_of, replicates), Path(out)
    with ExitStack() as limits:
        # A single job runs in this process. A grid with nothing built in is spared the model's import.
        if None in (checked.generator, *checked.methods.values()):
            from samgep.model import one_core

            limits.enter_context(one_core())
        results = GridResults(**vars(run_missing(checked, folder, jobs, scheduler)))
    caption = f"mean paired difference from {results.replicates['method'].iloc[0]} (Monte Carlo error)"
    write_summary(results.summary(), folder / "summary", TITLES, "mean (Monte Carlo error)")
    write_summary(results.differences(), folder / "differences", TITLES, caption)
    if results.estimands:
        write_table(results.to_rsimsum(), folder / "rsimsum.csv")
    return results


def load_grid(folder: StrPath) -> GridResults:
    """Open the results of a grid, whether or not its run has finished.

    Args:
        folder: The folder that `run_grid` or `samgep grid` wrote.

    Returns:
        The results stored so far.
    """
    return GridResults(**vars(read_folder(Path(folder), kind_of)))
