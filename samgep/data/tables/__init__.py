"""Tables in files of any usual format. Nothing here knows of patients."""

from samgep._columns import fold
from samgep.data.tables._cells import MISSING, by_distinct, settle_ids
from samgep.data.tables._header import Name, Renamed
from samgep.data.tables._sheet import Chunk, Sheet, numbered, open_frame
from samgep.data.tables._tables import Columns, Kind, Reader, Source, read_table
from samgep.data.tables._writer import separator_for, write_parts, write_table

__all__ = [
    "MISSING",
    "Chunk",
    "Columns",
    "Kind",
    "Name",
    "Reader",
    "Renamed",
    "Sheet",
    "Source",
    "by_distinct",
    "fold",
    "numbered",
    "open_frame",
    "read_table",
    "separator_for",
    "settle_ids",
    "write_parts",
    "write_table",
]
