"""The model file: a zip archive of one JSON document and plain NumPy arrays."""

import io
import json
import zipfile
import zlib
from functools import cache

import numpy as np

from samgep import __version__
from samgep._errors import InputError
from samgep._files import StrPath, atomic_path
from samgep.model.fitted import Fitted
from samgep.model.storage._codec import decode, encode
from samgep.model.storage._format_1 import migrate

FORMAT = "samgep-model"
FORMAT_VERSION = 2
DOCUMENT = "model.json"
MAX_BYTES = 2**30
# Parsed JSON can take thirty times its text. A model of 5,000 features with long names has about 1 MB.
MAX_DOCUMENT_BYTES = 2**22
# Trees, which fill a large file, unpack to a few times their size. A small file may unpack to any multiple.
MAX_EXPANSION, SMALL_BYTES = 50, 2**26
FASTEST_COMPRESSION = 1
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError),
    *(RuntimeError, LookupError, TypeError, ValueError, MemoryError),
)


def write_model(fitted: Fitted, path: StrPath) -> None:
    arrays: dict[str, np.ndarray] = {}
    document = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__}
    text = json.dumps(document | {"model": encode(fitted, arrays)}, ensure_ascii=False).encode()
    if len(text) > MAX_DOCUMENT_BYTES:
        raise InputError("The names of the features are too long for a model file. Shorten them.")
    with (
        atomic_path(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=FASTEST_COMPRESSION) as archive,
    ):
        # Entries opened by name have a fixed date, so the same model gives the same bytes.
        with archive.open(DOCUMENT, "w") as entry:
            entry.write(text)
        for name, array in arrays.items():
            with archive.open(name, "w") as entry:
                np.save(entry, array, allow_pickle=False)


def read_model(path: StrPath) -> Fitted:
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            _refuse_swelling(archive, file.seek(0, io.SEEK_END))
            document = json.loads(_content(archive, DOCUMENT))
            if document["format"] != FORMAT:
                raise ValueError("it has another format")
            if (version := document["version"]) <= FORMAT_VERSION:
                model = migrate(document["model"]) if version == 1 else document["model"]
                # An array that is named many times is still read once.
                return decode(Fitted, model, cache(lambda name: _array(archive, name)))
        except _DAMAGE as error:
            raise InputError(f"{path} is damaged, or is not a samgep model file ({error}).") from None
    raise InputError(
        f"{path} has format version {version}, and samgep {__version__} reads up to version "
        f"{FORMAT_VERSION}. Upgrade samgep."
    )


def _refuse_swelling(archive: zipfile.ZipFile, packed_bytes: int) -> None:
    entries = archive.infolist()
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        raise ValueError("it is compressed in another way")
    if archive.getinfo(DOCUMENT).file_size > MAX_DOCUMENT_BYTES:
        raise ValueError(f"its {DOCUMENT} is larger than {MAX_DOCUMENT_BYTES // 2**20} MB")
    most = min(max(MAX_EXPANSION * packed_bytes, SMALL_BYTES), MAX_BYTES)
    if sum(entry.file_size for entry in entries) > most:
        raise ValueError(f"it unpacks to more than {most // 2**20:,} MB")


def _content(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more is unpacked than the entry declares. Reading to its end verifies its checksum."""
    with archive.open(name) as entry:
        return entry.read(archive.getinfo(name).file_size)


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    return np.lib.format.read_array(io.BytesIO(_content(archive, name)), allow_pickle=False)
