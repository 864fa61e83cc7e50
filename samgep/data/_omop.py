"""The tables of an OMOP common data model: a folder of files, or a DuckDB file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from samgep._errors import InputError, listed
from samgep._files import StrPath
from samgep.data._database import connect, load, quoted
from samgep.data._formats import Chunk, Sheet, numbered
from samgep.data._tables import Columns, Reader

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
_FILE = r"(?:(?:\d\w?|cdm|omop)[_-]|\w+\.)?{}(?:[_.-]\d+)?(?:\.(?:csv|tsv|txt)(?:\.(?:gz|bz2|xz|zip))?|\.parquet|)"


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
                raise InputError(
                    f"{self.path} is not a DuckDB file. Name the folder that holds the OMOP tables."
                )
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
        return _stacked([load(self.database, Reader(source, columns, optional or {})) for source in sources])

    def events(self, visits: bool = False) -> "DuckDBPyRelation":
        """All clinical events, in the form of `load_events`. The code is the concept id; "0" is unmapped."""
        stacked = []
        for table, (concept, date) in EVENT_TABLES.items():
            if self.has(table):
                columns: Columns = {"person_id": "id", (date, f"{date}time"): "time", concept: "integer"}
                rows = self.table(table, columns, {"visit_occurrence_id": "id"} if visits else {})
                visit = "visit_occurrence_id" if "visit_occurrence_id" in rows.columns else "NULL"
                stacked.append(
                    rows.select(
                        f"person_id AS patient, {date} AS time, {concept}::VARCHAR AS code, 1.0::DOUBLE AS count"
                        + (f", {visit} AS visit" if visits else "")
                    )
                )
        if not stacked:
            raise InputError(f"{self.path} has none of the OMOP tables {listed(EVENT_TABLES, 6)}.")
        return _stacked(stacked)

    def _parts(self, table: str) -> list[str]:
        return [name for name in self._entries if re.fullmatch(_FILE.format(table), name, re.IGNORECASE)]

    def _in_database(self, table: str) -> tuple[str, Sheet]:
        with connect(str(self.path)) as source:
            names = source.sql(f"FROM {self._sql_names[table]}").columns

        def read(positions: list[int], numbers: set[int]) -> Iterator[Chunk]:
            chosen = ", ".join(quoted(names[i]) for i in positions)
            with connect(str(self.path)) as source:
                rows = source.sql(f"SELECT {chosen} FROM {self._sql_names[table]}")
                yield from numbered(pa.RecordBatchReader.from_stream(rows))

        return f"{self.path}, table {table}", Sheet(names, [], read)


def _stacked(relations: list["DuckDBPyRelation"]) -> "DuckDBPyRelation":
    whole = relations[0]
    for relation in relations[1:]:
        whole = whole.union(relation)
    return whole
