"""`samgep cohort`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from samgep._errors import InputError
from samgep._files import atomic_files
from samgep.cli._options import OutFile, Patient, refuse_overwrite


def command(
    source: Annotated[
        Path, typer.Argument(help="A table of dated events, a folder of OMOP tables, or a .duckdb file.")
    ],
    out: OutFile,
    period: Annotated[
        str, Option(help='Such as day, "2 weeks", month or "6 hours"; a number for numeric times.')
    ] = "month",
    review: Annotated[
        Path | None, Option(help="The chart-review sheet: patient, and date or start and end.")
    ] = None,
    phenotype: Annotated[str, Option(help="relapsing, or onset: 1 from the first event on.")] = "relapsing",
    follow_up: Annotated[
        Path | None, Option(help="The patients to keep, each with a start and an end.")
    ] = None,
    start: Annotated[str | None, Option(help="The study's first date or time.")] = None,
    end: Annotated[str | None, Option(help="The study's last date or time.")] = None,
    covariate: Annotated[
        list[str] | None, Option(help="A column of the follow-up table to keep; repeatable.")
    ] = None,
    features: Annotated[
        Path | None, Option(help="The codes to count: a table with a code or concept column.")
    ] = None,
    descendants: Annotated[
        bool, Option("--descendants", help="OMOP: a listed concept counts its descendants too.")
    ] = False,
    hierarchy: Annotated[Path | None, Option(help="Events: the same, by edges from child to parent.")] = None,
    min_patients: Annotated[int, Option(min=1, help="Leave out codes that fewer patients have.")] = 1,
    skip_empty: Annotated[
        bool, Option("--skip-empty", help="Leave out periods with no event and no visit.")
    ] = False,
    calendar: Annotated[Path | None, Option(help="Also write the dates of each period to this file.")] = None,
    patient: Patient = "patient",
    time: Annotated[str, Option(help="Events: the column of dates or times; `date` is found too.")] = "time",
    code: Annotated[str, Option(help="Events: the column of codes; `concept` is found too.")] = "code",
    count: Annotated[str, Option(help="Events: the column of counts, if any.")] = "count",
    visit: Annotated[str | None, Option(help="Events: a column of visit ids, for utilization.")] = None,
    visits: Annotated[
        Path | None, Option(help="Events: or a table of visits, with patient and date.")
    ] = None,
) -> None:
    """Count dated events or OMOP tables by patient and period, for `samgep fit`."""
    from samgep.data import cohort_from_events, cohort_from_omop, is_omop, write_table
    from samgep.data.tables import separator_for

    outputs = [out, calendar] if calendar else [out]
    for position, path in enumerate(outputs):
        refuse_overwrite(path, source, review, follow_up, features, hierarchy, visits, *outputs[:position])
        separator_for(path)  # refuses a format that cannot be written, before the long work
    shared: dict[str, Any] = {
        "follow_up": follow_up,
        "start": start,
        "end": end,
        "covariates": covariate or (),
        "features": features,
        "min_patients": min_patients,
        "review": review,
        "phenotype": phenotype.lower(),
        "skip_empty": skip_empty,
    }
    columns: dict[str, Any] = {"patient": patient, "time": time, "code": code, "count": count}
    tables: dict[str, Any] = {"visit": visit, "visits": visits, "hierarchy": hierarchy}
    if is_omop(source):
        if misplaced := [name for name, value in (columns | tables).items() if value not in (name, None)]:
            raise InputError(f"--{misplaced[0]} is for a table of events, and {source} is read as OMOP.")
        cohort = cohort_from_omop(source, period, descendants=descendants, **shared)
    elif descendants and not hierarchy:
        raise InputError("A table of events has no vocabulary: give --hierarchy for the descendants.")
    else:
        cohort = cohort_from_events(source, period, **(columns | tables | shared))
    with atomic_files(*outputs) as scratch:
        cohort.write(scratch[0])
        if calendar:
            write_table(cohort.calendar(), scratch[1])
    print(f"{cohort.summary()}\nWrote {out}")
