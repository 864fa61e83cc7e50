"""Tables too long for memory, in a private DuckDB database."""

import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from samgep._errors import InputError, listed
from samgep._files import scratch_folder
from samgep.data.events._meds import meds_events
from samgep.data.tables import Kind, Name, Reader, Renamed, Source, fold, gathered

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

MEMORY_LIMIT = "2GB"
BATCH_ROWS = 1_000_000
_CLOCK = re.compile(r"(0 days )?\d\d?:\d\d.*")
_USUAL_NAMES = {
    "patient": ("patient", "patient_id", "person_id", "subject_id"),
    "time": ("time", "date", "event_date"),
    "code": ("code", "concept", "concept_id"),
}


@contextmanager
def connect(file: str = ":memory:") -> Iterator["DuckDBPyConnection"]:
    """A scratch database, or a user's file opened read-only.

    It uses no network. What outgrows memory goes to a private temporary folder, which is removed on
    leaving, or when the program is killed.

    Args:
        file: A DuckDB file. By default the database is a new one, in memory.

    Returns:
        A context manager for the connection.
    """
    import duckdb

    with scratch_folder() as folder:
        settings: dict = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": str(folder),
        }
        try:
            with duckdb.connect(file, read_only=file != ":memory:", config=settings) as database:
                database.execute("SET enable_progress_bar = false")
                if file == ":memory:":
                    database.execute("SET enable_external_access = false")
                else:  # its views may read local files
                    database.execute("SET disabled_filesystems = 'HTTPFileSystem,S3FileSystem'")
                yield database
        except (duckdb.IOException, duckdb.OutOfMemoryException, duckdb.PermissionException) as error:
            raise InputError(str(error).splitlines()[0]) from error


def quoted(name: str) -> str:
    """A name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def batches(rows: "DuckDBPyRelation") -> Iterator[pa.RecordBatch]:
    """A relation's rows, about a million at a time. DuckDB may hand them over in smaller pieces."""
    rows = rows.select("*")  # in older versions, a relation streams only once
    read = getattr(rows, "to_arrow_reader", None) or rows.fetch_arrow_reader  # renamed in DuckDB 1.5
    return gathered(read(BATCH_ROWS), BATCH_ROWS)


def load(database: "DuckDBPyConnection", reader: Reader) -> "DuckDBPyRelation":
    """Copy a table into the database, chunk by chunk. The relation's `alias` is its name in SQL."""
    name = f"table_{secrets.token_hex(6)}"
    # A time column has no type until its first value.
    unsettled = {column for column, kind in reader.kinds.items() if kind == "time"}
    for number, (_, chunk) in enumerate(reader.chunks()):
        rows = database.from_arrow(chunk)
        if number == 0:
            rows.limit(0).create(name)
        for column, sql_type in zip(chunk.column_names, rows.types, strict=True):
            if column in unsettled:
                settled = not pa.types.is_null(chunk[column].type)
                kind = sql_type if settled else "TIMESTAMP"
                database.execute(f"ALTER TABLE {name} ALTER {quoted(column)} TYPE {kind} USING NULL")
                unsettled -= {column} if settled else set()
        rows.insert_into(name)
    return database.table(name).set_alias(name)


def load_events(
    database: "DuckDBPyConnection",
    source: Source,
    patient: str = "patient",
    time: str = "time",
    code: str = "code",
    count: str = "count",
    visit: str | None = None,
) -> "DuckDBPyRelation":
    """Events as a relation with the columns patient, time, code and count, and visit if one is named.

    Time is a TIMESTAMP or a DOUBLE, and code is text. A column left at its default name may go by
    another usual name, and count is 1 if the table has none. Any cell may be NULL.

    Args:
        database: What `connect` gives.
        source: A table of events, or the folder of a MEDS data set.
        patient: Its column of ids.
        time: Its column of dates or numbers.
        code: Its column of codes.
        count: Its column of counts.
        visit: Its column of visit ids.

    Returns:
        The relation, which lasts as long as the database.
    """
    given = {
        "patient": patient,
        "time": time,
        "code": code,
        "count": count,
        **({"visit": visit} if visit else {}),
    }
    kinds: dict[str, Kind] = {
        "patient": "id",
        "time": "time",
        "code": "text",
        "count": "number",
        "visit": "id",
    }
    if len({*given.values()}) < len(given):
        raise InputError("A column is given for two purposes: check the patient, time, code and count names.")
    columns = {
        (_USUAL_NAMES.get(name, name) if name == role else name): kinds[role] for role, name in given.items()
    }
    optional = {"count": columns.pop("count")} if count == "count" else {}
    reader = Reader(meds_events(source), columns, optional)
    if time == "time" and (dates := [name for name in reader.unused if fold(name) in _USUAL_NAMES["time"]]):
        clock = reader.first_cells("time")
        if clock and all(map(_CLOCK.fullmatch, clock)):
            raise InputError(
                f"{reader.title} has times of day in 'time'. Name {dates[0]!r} as the time column or, "
                "for periods shorter than a day, join the two."
            )
    parts = [
        f"{quoted(name) if name in reader.kinds else '1.0::DOUBLE'} AS {role}" for role, name in given.items()
    ]
    return load(database, reader).select(", ".join(parts))


def load_visits(
    database: "DuckDBPyConnection", source: Source, patient: str, time: str
) -> "DuckDBPyRelation":
    """Visits in the form of `load_events`, without codes."""
    dates = ("time", time, "date", "visit_date", "start", "start_date", "visit_start_date")
    rows = load(database, Reader(source, {patient_names(patient): "id", dates: "time"}, {}))
    return rows.select("patient, time, NULL AS code, 1.0::DOUBLE AS count")


def patient_names(given: str) -> Name:
    """What the id column of a table that goes with the events may be called. It comes back as `patient`."""
    return Renamed("patient", tuple(dict.fromkeys((given, *_USUAL_NAMES["patient"]))))


def patient_columns(patient: str | Mapping[str, str], **tables: Source | None) -> dict[str, str]:
    """The name of each table's id column, or "patient" where it has one of the usual names.

    `patient` is one name, for every table that has such a column, or a name for each table.
    """
    given = {table: source for table, source in tables.items() if source is not None}

    def has(table: str, column: str) -> bool:
        return column == "patient" or bool(Reader(meds_events(given[table]), {}, {column: "id"}).kinds)

    if isinstance(patient, str):
        holders = [table for table in given if has(table, patient)]
        # If no table has the name, the first is asked for it, and its refusal lists the names that it has.
        patient = dict.fromkeys(holders or list(given)[:1], patient)
    named = {fold(table).replace("-", "_"): column for table, column in patient.items()}
    for table, column in named.items():
        if table not in given:
            raise InputError(f"An id column is named for {table!r}, but the tables are {listed(given)}.")
        if column != "patient":
            Reader(meds_events(given[table]), {column: "id"}, {})
    return {table: named.get(table, "patient") for table in tables}
