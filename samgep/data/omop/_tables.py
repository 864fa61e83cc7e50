"""The tables of an OMOP common data model: a folder of files, or a DuckDB file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from samgep._errors import InputError, listed
from samgep._files import StrPath
from samgep.data.events import batches, connect, load, quoted
from samgep.data.tables import Chunk, Columns, Kind, Name, Reader, Sheet, Use, numbered

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

# Each table of clinical events, with its concept and date columns.
EVENT_TABLES = {
    "condition_occurrence": ("condition_concept_id", "condition_start_date"),
    "drug_exposure": ("drug_concept_id", "drug_exposure_start_date"),
    "procedure_occurrence": ("procedure_concept_id", "procedure_date"),
    "device_exposure": ("device_concept_id", "device_exposure_start_date"),
    "measurement": ("measurement_concept_id", "measurement_date"),
    "observation": ("observation_concept_id", "observation_date"),
}
# An export's prefix, as in 2b_concept or cdm.concept; then the table; then a part number.
_FILE = r"(?:(?:\d\w?|cdm|omop)[_-]|\w+\.)?{}(?:[_.-]\d+)?"
_FILE += r"(?:\.(?:csv|tsv|txt)(?:\.(?:gz|bz2|xz|zip))?|\.parquet|)"


def is_omop(path: Path) -> bool:
    """Whether a path names a CDM rather than one table, which may itself be a folder of Parquet parts."""
    suffix = path.suffix.lower()
    return suffix in (".duckdb", ".ddb", ".db") or (path.is_dir() and suffix != ".parquet")


class Omop:
    """An OMOP CDM whose tables load into `database` (see `connect`) when they are asked for."""

    def __init__(self, database: "DuckDBPyConnection", path: StrPath) -> None:
        self.database, self.path = database, Path(path)
        if not self.path.exists():
            raise InputError(f"There is no folder or file {self.path}.")
        if self.path.is_dir():
            self._entries = sorted(entry.name for entry in self.path.iterdir())
            return
        with self.path.open("rb") as file:
            if file.read(12)[8:] != b"DUCK":
                raise InputError(f"{self.path} is not a DuckDB file. Name the folder of OMOP tables.")
        with connect(str(self.path)) as source:
            found = source.sql("SELECT table_schema, table_name FROM information_schema.tables").fetchall()
        self._sql_names = {
            f"{schema}.{table}": f"{quoted(schema)}.{quoted(table)}" for schema, table in found
        }
        self._entries = sorted(self._sql_names)

    def has(self, table: str) -> bool:
        return bool(self._parts(table))

    def table(self, table: str, columns: Columns, optional: Columns | None = None) -> "DuckDBPyRelation":
        """Some columns of a table, named and typed as for `read_table`."""
        parts = self._parts(table)
        if not parts:
            raise InputError(f"{self.path} has no {table} table.")
        if len({re.sub(r"(?<=[_.-])\d+(?=\.|$)", "#", part) for part in parts}) > 1:
            raise InputError(f"{self.path} has the {table} table more than once: {listed(parts)}. Keep one.")
        sources = (self.path / part if self.path.is_dir() else self._in_database(part) for part in parts)
        return _stacked([self._load(Reader(source, columns, optional or {})) for source in sources])

    def events(self, visits: bool = False, timed: bool = False) -> "DuckDBPyRelation":
        """All clinical events, in the form of `load_events`. The code is the concept id; "0" is unmapped.

        `visits` adds the visit id, and `timed` the time of day where a table has it.
        """
        found = [
            self.dated(table, *columns, visits, timed)
            for table, columns in EVENT_TABLES.items()
            if self.has(table)
        ]
        if not found:
            raise InputError(f"{self.path} has none of the OMOP tables {listed(EVENT_TABLES, 6)}.")
        return _stacked(found)

    def dated(
        self, table: str, concept: str | None, date: str, visits: bool, timed: bool
    ) -> "DuckDBPyRelation":
        """One table in the form of `events`."""
        columns: dict[Name, Kind] = {"person_id": "id", (date, f"{date}time"): "time"}
        extras: dict[str, Kind] = {"visit_occurrence_id": "id"} if visits else {}
        if concept:
            columns[concept] = "integer"
        if timed:
            extras[f"{date}time"] = "time"
        rows = self.table(table, columns, extras)
        clock, visit = (
            name if name in rows.columns else "NULL" for name in (f"{date}time", "visit_occurrence_id")
        )
        parts = (
            f"person_id AS patient, coalesce({clock}, {date}) AS time, {concept or 'NULL'}::VARCHAR AS code"
        )
        return rows.select(parts + ", 1.0::DOUBLE AS count" + (f", {visit} AS visit" if visits else ""))

    def near_misses(self, tables: Sequence[str]) -> list[str]:
        """Entries that are named almost like one of these tables, and so go unread."""
        read = {part for table in tables for part in self._parts(table)}
        return [
            entry
            for entry in self._entries
            if entry not in read
            and any(
                table in entry.lower() or get_close_matches(table, entry.lower().split("."), 1, 0.9)
                for table in tables
            )
        ]

    def _load(self, reader: Reader) -> "DuckDBPyRelation":
        rows = load(self.database, reader)
        for name, sql_type in zip(rows.columns, rows.types, strict=True):
            if reader.kinds[name] == "time" and str(sql_type) != "TIMESTAMP":
                raise InputError(f"{reader.title}, column {name!r}, has numbers. Write dates as YYYY-MM-DD.")
        return rows

    def _parts(self, table: str) -> list[str]:
        return [name for name in self._entries if re.fullmatch(_FILE.format(table), name, re.IGNORECASE)]

    def _in_database(self, table: str) -> tuple[str, Sheet]:
        with connect(str(self.path)) as source:
            names = source.sql(f"FROM {self._sql_names[table]}").columns

        def read(uses: Mapping[int, Use]) -> Iterator[Chunk]:
            chosen = ", ".join(quoted(names[i]) for i in uses)
            with connect(str(self.path)) as source:
                rows = source.sql(f"SELECT {chosen} FROM {self._sql_names[table]}")
                yield from numbered(batch.columns for batch in batches(rows))

        return f"{self.path}, table {table}", Sheet(names, read)


def _stacked(relations: list["DuckDBPyRelation"]) -> "DuckDBPyRelation":
    whole = relations[0]
    for relation in relations[1:]:
        whole = whole.union(relation)
    return whole
