from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from samgep.cli._options import OutFolder
from samgep.cli._outputs import check_output, figure, table_of, text_with

if TYPE_CHECKING:
    from samgep.simulations import GridResults

MOST_MESSAGES = 5
CELL = ("scenario", "method", "metric", "mcse")
OWN_FILES = {
    "summary.csv": table_of(*CELL, "mean", "replicates", "failures", optional=["estimand"]),
    "differences.csv": table_of(
        *CELL, "reference", "difference", "low", "high", "pairs", optional=["estimand"]
    ),
    "rsimsum.csv": text_with(r"\Ascenario,.*estimand,replicate,method,truth,estimate,se,low,high\n"),
    **dict.fromkeys(("summary.md", "differences.md"), text_with(r"\A## .*Monte Carlo error")),
    **dict.fromkeys(("summary.tex", "differences.tex"), text_with(r"\A% Needs")),
}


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
    from samgep.simulations import run_grid

    resumed = (out / "grid.json").exists()
    for name, own in OWN_FILES.items():
        check_output(out / name, own, config)
    results = run_grid(config, out, replicates=replicates, jobs=jobs, scheduler=scheduler)
    _print_headlines(results)
    succeeded = _print_troubles(results)
    if succeeded:
        from samgep.report import grid_plots, save_figure

        for name, plot in grid_plots(results).items():
            # Which plots there are depends on the results. In a grid's own folder, those names are its own.
            check_output(out / name, lambda path: resumed or figure(path), config)
            save_figure(plot(), out / name)
    print(f"Results, summaries and plots are in {out}")
    if not succeeded:
        raise typer.Exit(1)


def _print_headlines(results: "GridResults") -> None:
    import pandas as pd

    from samgep.simulations import TITLES, cells

    summary = results.summary()
    metrics = ("bias", "empirical_se", "coverage", "width", "power") if results.estimands else ("auc",)
    # To keep the lines short, one column says how many replicates were left out.
    summary["failures"] *= summary["metric"].isin(["coverage", "auc"])
    table = pd.concat({TITLES[metric]: cells(summary, metric).stack() for metric in metrics}, axis=1)
    print(f"Mean (Monte Carlo error)\n{table.to_string()}\n")


def _print_troubles(results: "GridResults") -> bool:
    """Returns whether any fit succeeded."""
    rows = results.replicates
    failed = rows[rows["status"] != "ok"]
    print(f"{len(rows):,} {'estimates' if results.estimands else 'fits'}, {len(failed):,} failed.")
    for column, verb in (("error", "failed"), ("warning", "warned")):
        if column in rows:
            counts = rows[rows[column] != ""].value_counts(["method", column])
            for (method, message), count in counts.head(MOST_MESSAGES).items():
                print(f"  {method} {verb} {count:,} times: {message}")
    return len(failed) < len(rows)
