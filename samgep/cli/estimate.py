"""samgep estimate"""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from samgep._errors import InputError
from samgep.cli import _options as options, _review_log as review

if TYPE_CHECKING:
    import pandas as pd

    from samgep.estimate import Analysis


def command(
    model: options.Model,
    table: options.Table,
    out: Annotated[
        Path | None, typer.Option(help="A file for all the estimates, whole curves included.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(help="A column to estimate within. Repeat it for more.")
    ] = None,
    terms: review.Terms = None,
    compare: Annotated[
        bool,
        typer.Option("--compare", help="Add the reviewed charts alone, and the predictions taken as true."),
    ] = False,
    plot: Annotated[Path | None, typer.Option(help="A .png, .pdf or .svg file for the curves.")] = None,
    review_log: review.ReviewLog = None,
    clock: Annotated[str, typer.Option(help="auto, shared, first_row or delayed_entry.")] = "auto",
    exclude_prevalent: Annotated[
        bool, typer.Option("--exclude-prevalent", help="Leave out each patient's first period.")
    ] = False,
    confidence: Annotated[float, typer.Option(help="The level of the intervals.")] = 0.95,
    patient: options.Patient = "patient",
    time: options.Time = "time",
    label: options.Label = "label",
    utilization: options.Utilization = "utilization",
) -> None:
    """Estimate incidence, episode rates and hazard ratios, corrected by the reviewed charts."""
    import pandas as pd

    from samgep import load, write_table
    from samgep._files import atomic_files
    from samgep.estimate import Analysis

    review_log, by, terms = review_log or review.find(table), by or [], terms or []
    for path in filter(None, (out, plot)):
        options.refuse_overwrite(path, model, table, review_log)
    if plot and (plot == out or plot.suffix.lower() not in (".png", ".pdf", ".svg")):
        raise InputError(f"--plot needs a .png, .pdf or .svg file of its own, not {plot}.")
    fitted = load(model)
    cohort = review.read_for(fitted, table, (patient, time, label, utilization), by + terms)
    settings: dict[str, Any] = {
        "clock": clock,
        "exclude_prevalent": exclude_prevalent,
        "confidence": confidence,
    }
    analysis = Analysis(fitted, cohort, review_log, **settings)

    results = _estimate(analysis, by, terms, compare, curve_needed=plot is not None)

    outputs = [path for path in (out, plot) if path]
    with atomic_files(*outputs) as scratch:
        if out:
            whole = pd.concat(
                {name: part.convert_dtypes() for name, part in results.items()}, names=["target"]
            )
            last = ["estimate", "low", "high"]
            write_table(whole[[*whole.columns.drop(last), *last]].reset_index("target"), scratch[0])
        if plot:
            from samgep.report import plot_estimates, save_figure

            save_figure(
                plot_estimates(results["cumulative_incidence"], results.get("mean_episodes")), scratch[-1]
            )
    print(f"{cohort}\n{analysis.describe()}")
    for name, part in results.items():
        print(f"\n{name.replace('_', ' ').capitalize()}")
        review.print_table(analysis.landmarks(part) if "time" in part else part)
    if outputs:
        print(f"\nWrote {' and '.join(map(str, outputs))}")


def _estimate(
    analysis: "Analysis", by: list[str], terms: list[str], compare: bool, curve_needed: bool
) -> dict[str, "pd.DataFrame"]:
    """Every target that the labels support. One that was asked for by an option must be among them."""
    # A covariate is constant within its own groups, so its ratio is across them.
    within = [name for name in by if name.casefold() not in map(str.casefold, terms)]
    targets = {
        "cumulative_incidence": partial(analysis.cumulative_incidence, by),
        "mean_episodes": partial(analysis.mean_episodes, by),
        "episode_rate": partial(analysis.episode_rate, by),
    }
    if len(by) == 1:
        targets["rate_ratio"] = partial(analysis.rate_ratio, by[0])
    if terms:
        targets["hazard_ratio"] = partial(analysis.hazard_ratio, terms, within)
    results, failed = {}, defaultdict(list)
    for name, target in targets.items():
        try:
            results[name] = target(compare=compare)
        except InputError as error:
            if name == "hazard_ratio" or (name == "cumulative_incidence" and curve_needed):
                raise
            failed[str(error)].append(name.replace("_", " "))
    if not results:
        raise InputError(next(iter(failed)))
    for reason, names in failed.items():
        print(f"Not estimated: {', '.join(names)}. {reason}", file=sys.stderr)
    return results
