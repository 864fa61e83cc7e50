"""The tables and views of a user's DuckDB file, which is never changed."""

import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from samgep._errors import InputError
from samgep.data.events import batches, connect, quoted
from samgep.data.tables import Chunk, Sheet, Use, numbered

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_COPY = "import shutil, sys; shutil.copyfile(*sys.argv[1:])"
_NOT_A_DATABASE = "not a valid DuckDB"


class DatabaseFile:
    """`tables` has each one's `schema.table`. A file that is in use is read from a copy in `scratch`."""

    def __init__(self, path: Path, scratch: Path) -> None:
        self._path = self._readable = path
        if path.suffix.lower() not in (".duckdb", ".ddb", ".db", ""):
            raise InputError(f"{path} is not a DuckDB file. Name the folder of OMOP tables.")
        try:
            self._list_tables()
        except InputError as error:
            if not _is_in_use(error):
                raise InputError(f"{path} is not a DuckDB file that can be read: {error}") from error
            self._readable = _snapshot(path, scratch)
            self._list_tables()

    def _list_tables(self) -> None:
        with self._connected() as source:
            listing = "SELECT table_catalog, table_schema, table_name FROM information_schema.tables"
            # Without the catalogue's name, a schema that is named like the file is ambiguous.
            self.tables = {
                ".".join(name[1:]): ".".join(map(quoted, name)) for name in source.sql(listing).fetchall()
            }

    def open(self, table: str) -> tuple[str, Sheet]:
        title, sql_name = f"{self._path}, table {table}", self.tables[table]
        with self._connected(title) as source:
            empty = source.sql(f"FROM {sql_name}")
            names, types = empty.columns, [*map(str, empty.types)]

        def read(uses: Mapping[int, Use]) -> Iterator[Chunk]:
            # Arrow has no type of its own for these.
            chosen = (
                quoted(names[i]) + "::VARCHAR" * (types[i] in ("HUGEINT", "UHUGEINT", "UUID")) for i in uses
            )
            with self._connected(title) as source:
                rows = source.sql(f"SELECT {', '.join(chosen)} FROM {sql_name}")
                yield from numbered(batch.columns for batch in batches(rows))

        return title, Sheet(names, read)

    @contextmanager
    def _connected(self, title: str | None = None) -> Iterator["DuckDBPyConnection"]:
        import duckdb

        try:
            with connect(str(self._readable)) as source:
                # A view may name Parquet or CSV files that lie beside the database.
                source.execute("SET file_search_path = ?", [str(self._path.resolve().parent)])
                yield source
        except (duckdb.Error, InputError) as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"{title} cannot be read: {reason}" if title else reason) from error


def _is_in_use(error: InputError) -> bool:
    """By another program, on Unix or on Windows, or by this one."""
    signs = ("lock", "another process", "already open", "different configuration")
    return any(sign in str(error) for sign in signs) and _NOT_A_DATABASE not in str(error)


def _snapshot(path: Path, scratch: Path) -> Path:
    """Copy a database with its log of recent changes. Its views refer to it by its name, so that is kept."""
    files = [path, path.with_name(path.name + ".wal")]

    def state() -> list[tuple[int, int]]:
        return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]

    before = state()
    # In another process: closing a file drops every lock that this one has on it, a notebook's own too.
    failed = any(
        subprocess.run(
            [sys.executable, "-ISc", _COPY, file, scratch / file.name], capture_output=True
        ).returncode
        for file in files
        if file.exists()
    )
    if failed or state() != before:
        raise InputError(
            f"{path} is held open by another program, and no steady copy could be made. "
            "Close it there, or open it there read-only."
        )
    return scratch / path.name
