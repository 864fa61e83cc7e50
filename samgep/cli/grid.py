from pathlib import Path
from typing import Annotated

import typer

from samgep.cli._options import OutFolder


def command(
    config: Annotated[Path, typer.Argument(help="A TOML file of scenarios, methods, replicates and a seed.")],
    out: OutFolder,
    replicates: Annotated[
        int | None, typer.Option(help="Replicates of each scenario, instead of the file's.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(help="Local worker processes. By default, one for each core.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler to run on.")] = None,
) -> None:
    """Run a simulation study, or resume it, and summarise it."""
    from samgep.report import save_grid_plots
    from samgep.simulations import cells, run_grid

    results = run_grid(config, out, replicates=replicates, jobs=jobs, scheduler=scheduler)
    save_grid_plots(results, out)
    print("Mean AUC (Monte Carlo error)")
    print(cells(results.summary(), "auc").stack().to_string())
    fits = results.replicates
    failed = fits[fits["status"] != "ok"]
    print(f"\n{len(fits):,} fits, {len(failed):,} failed. Results, summaries and plots are in {out}")
    for (method, error), count in failed.value_counts(["method", "error"]).head(5).items():
        print(f"  {method} failed {count:,} times: {error}")
    if len(failed) == len(fits):
        raise typer.Exit(1)
