"""`samgep cohort`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from samgep._errors import InputError, listed
from samgep._files import atomic_files
from samgep.cli._options import OutFile
from samgep.cli._outputs import check_output, header, table_of

if TYPE_CHECKING:
    from samgep.data import Cohort


def command(
    source: Annotated[
        Path,
        typer.Argument(
            help="A table of dated events, a MEDS folder, a folder of OMOP tables, or a .duckdb file."
        ),
    ],
    out: OutFile,
    period: Annotated[
        str, Option(help='Such as day, "2 weeks", month or "6 hours"; a number for numeric times.')
    ] = "month",
    review: Annotated[
        Path | None, Option(help="The chart-review sheet: patient, and date or start and end.")
    ] = None,
    review_date: Annotated[str | None, Option(help="Its column of event dates, if named otherwise.")] = None,
    phenotype: Annotated[str, Option(help="relapsing, or onset: 1 from the first event on.")] = "relapsing",
    patient: Annotated[
        list[str] | None,
        Option(help="The column of patient ids. For one table alone, such as review=record_id; repeatable."),
    ] = None,
    skip_empty: Annotated[
        bool, Option("--skip-empty", help="Leave out periods with no event and no visit.")
    ] = False,
    calendar: Annotated[Path | None, Option(help="Also write the dates of each period to this file.")] = None,
    follow_up: Annotated[
        Path | None,
        Option(help="The patients to keep, each with a start, an end and perhaps an exit."),
    ] = None,
    start: Annotated[str | None, Option(help="The study's first date or time.")] = None,
    end: Annotated[str | None, Option(help="The study's last date or time.")] = None,
    covariate: Annotated[
        list[str] | None,
        Option(help="A column of the follow-up table, or age or sex from OMOP or MEDS; repeatable."),
    ] = None,
    exits: Annotated[
        list[str] | None,
        Option(
            "--exit",
            help="What a value of exit means, as transplant=death or moved=censored; repeatable.",
        ),
    ] = None,
    cohort_id: Annotated[
        str | None, Option(help="The cohort_definition_id to keep, of that table or the CDM's own.")
    ] = None,
    features: Annotated[
        Path | None,
        Option(help="The codes to count: a table of codes or concepts, or an ATLAS concept set."),
    ] = None,
    min_patients: Annotated[int, Option(help="Leave out codes that fewer patients have.", min=1)] = 1,
    index: Annotated[
        str | None,
        Option(help="OMOP: a concept set's file, or ids such as 10,11: its first event is the index date."),
    ] = None,
    washout: Annotated[
        int, Option(help="OMOP: the days of observation that must come before that event.", min=0)
    ] = 0,
    descendants: Annotated[
        bool, Option("--descendants", help="OMOP: a listed concept stands for its descendants too.")
    ] = False,
    time: Annotated[str, Option(help="Events: the column of dates or times; `date` is found too.")] = "time",
    code: Annotated[str, Option(help="Events: the column of codes; `concept` is found too.")] = "code",
    count: Annotated[str, Option(help="Events: the column of counts, if any.")] = "count",
    visit: Annotated[str | None, Option(help="Events: a column of visit ids, for utilization.")] = None,
    visits: Annotated[
        Path | None, Option(help="Events: or a table of visits, with patient and date.")
    ] = None,
    hierarchy: Annotated[
        Path | None,
        Option(help="Events: edges from child to parent: a listed code counts its descendants too."),
    ] = None,
    names: Annotated[Path | None, Option(help="Events: what the codes are called: code and name.")] = None,
) -> None:
    """Count dated events or OMOP tables by patient and period, for `samgep fit`."""
    from samgep.data import cohort_from_events, cohort_from_omop, is_omop, write_table

    concepts = index.split(",") if index and re.fullmatch(r"\d+(, ?\d+)*", index) else index
    index_file = Path(concepts) if isinstance(concepts, str) else None
    _check_outputs(out, calendar, source, review, follow_up, features, hierarchy, visits, names, index_file)
    reviewed_before = _earlier_reviews(out)
    if review is None:
        _refuse_loss(out, reviewed_before, set())
    shared: dict[str, Any] = {
        "patient": _id_columns(
            patient or ["patient"],
            events=not is_omop(source) or None,
            visits=visits,
            follow_up=follow_up,
            review=review,
        ),
        "follow_up": follow_up,
        "start": start,
        "end": end,
        "covariates": covariate or (),
        "exits": _pairs("--exit", exits or []),
        "cohort_id": cohort_id,
        "features": features,
        "min_patients": min_patients,
        "review": review,
        "review_date": review_date,
        "phenotype": phenotype.lower(),
        "skip_empty": skip_empty,
    }
    for_events: dict[str, Any] = {"time": time, "code": code, "count": count, "visit": visit}
    for_events |= {"visits": visits, "hierarchy": hierarchy, "names": names}
    if is_omop(source):
        if misplaced := [name for name, value in for_events.items() if value not in (name, None)]:
            raise InputError(f"--{misplaced[0]} is for a table of events, and {source} is read as OMOP.")
        cohort = cohort_from_omop(
            source, period, index=concepts, washout=washout, descendants=descendants, **shared
        )
    elif index or washout:
        raise InputError(f"--index and --washout are for OMOP, and {source} is read as a table of events.")
    elif descendants and not hierarchy:
        raise InputError("A table of events has no vocabulary: give --hierarchy for the descendants.")
    else:
        cohort = cohort_from_events(source, period, **for_events, **shared)
    _refuse_loss(out, reviewed_before, _reviews(cohort))
    with atomic_files(out, *filter(None, [calendar])) as scratch:
        cohort.write(scratch[0])
        if calendar:
            write_table(cohort.calendar(), scratch[1])
    print(f"{cohort.summary()}\nWrote {out}")


def _pairs(option: str, values: list[str]) -> dict[str, str]:
    if malformed := [value for value in values if "=" not in value]:
        raise InputError(f"{option} takes two words with = between them, not {malformed[0]!r}.")
    return {left.strip(): right.strip() for left, _, right in (value.rpartition("=") for value in values)}


def _id_columns(values: list[str], **tables: Any) -> str | dict[str, str]:
    """Beside names for single tables, a name on its own is for all the others."""
    general = [value for value in values if "=" not in value]
    if len(general) > 1:
        raise InputError(f"Say which table each --patient is for, as in review={general[-1]}.")
    if general == values:
        return general[0]
    rest = {table: name for table, given in tables.items() if given for name in general}
    return rest | _pairs("--patient", [value for value in values if "=" in value])


def _check_outputs(out: Path, calendar: Path | None, source: Path, *inputs: Path | None) -> None:
    from samgep.data import is_omop
    from samgep.data.tables import separator_for

    for path in filter(None, (out, calendar)):
        is_parquet = separator_for(path) is None  # refuses a format that cannot be written, before the work
        if is_parquet and source.resolve() in path.resolve().parents and not is_omop(source):
            raise InputError(f"{path} would become a part of the input {source}. Write it elsewhere.")
    check_output(out, _is_own_cohort, source, *inputs)
    if calendar:
        check_output(calendar, table_of("patient", "time", "start", "end"), source, out, *inputs)


def _is_own_cohort(path: Path) -> bool:
    """A column that a user has added comes after those of the cohort's facts."""
    from samgep.data.cohort import FACT_COLUMNS

    columns = header(path)
    return columns[:2] == ["patient", "time"] and columns[-1] in FACT_COLUMNS


def _earlier_reviews(out: Path) -> set[tuple[str, str]]:
    from samgep.data import read_cohort

    if not out.exists() or not out.stat().st_size:
        return set()
    try:
        return _reviews(read_cohort(out, features=[]))
    except InputError as error:
        raise InputError(f"{out} has been changed, so it is left as it is. Move it. ({error})") from error


def _reviews(cohort: "Cohort") -> set[tuple[str, str]]:
    """The work that a table holds: whose charts are labelled, and whose were drawn."""
    import numpy as np

    labelled = ~np.isnan(cohort.labels)
    if cohort.chart_labels is not None:
        labelled |= ~np.isnan(cohort.chart_labels)
    patients = cohort.patients[np.unique(cohort.row_patient[labelled])]
    drawn = () if cohort.review_log is None else cohort.review_log["patient"]
    return {("labels", str(id_)) for id_ in patients} | {("draws", str(id_)) for id_ in drawn}


def _refuse_loss(out: Path, before: set[tuple[str, str]], after: set[tuple[str, str]]) -> None:
    for what in ("labels", "draws"):
        if lost := sorted(patient for kind, patient in before - after if kind == what):
            raise InputError(
                f"{out} has {what} that the new table would lose, for patient {listed(lost)}. "
                "Give their --review sheet, or choose another name for the output."
            )
