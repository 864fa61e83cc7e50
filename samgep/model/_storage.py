"""The model file: a zip archive of one JSON document and plain NumPy arrays."""

import json
import zipfile
import zlib
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from samgep import __version__
from samgep._errors import InputError
from samgep._files import StrPath, atomic_path
from samgep.model._blend import Blend, Setting
from samgep.model._clock import Clock
from samgep.model._context import Context
from samgep.model._em import Convergence
from samgep.model._emission import Emission
from samgep.model._encoding import Covariate, Encoding
from samgep.model._forest import Forest
from samgep.model._forest_chain import ForestChain
from samgep.model._mgp import MGP, Projection
from samgep.model._states import StateForm, States
from samgep.model._summary import Score, Size
from samgep.model._weights import L1Weights
from samgep.stats import GLSFit, LogisticFit

FORMAT = "samgep-model"
FORMAT_VERSION = 1
MAX_BYTES = 2**30


@dataclass(frozen=True)
class Stored:
    """All that a file holds. `vectors` are the embeddings of the features."""

    published: bool
    parameters: dict[str, Any]
    own_embeddings: bool
    encoding: Encoding
    vectors: np.ndarray
    blend: Blend
    size: Size
    scores: tuple[Score, ...]


# These classes' names and fields are the format: to change one, raise FORMAT_VERSION and migrate.
_PARTS = {
    part.__name__: part
    for part in (
        *(Stored, Size, Score, Encoding, Clock, Covariate, Blend, Setting, Convergence, L1Weights),
        *(MGP, Projection, States, StateForm, LogisticFit, Emission, GLSFit, ForestChain, Context, Forest),
    )
}


def write(stored: Stored, path: StrPath) -> None:
    arrays: list[np.ndarray] = []
    document = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__}
    text = json.dumps(document | {"model": _encode(stored, arrays)}, indent=1)
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
        # Entries opened by name have a fixed date, so the same model gives the same bytes.
        with archive.open("model.json", "w") as entry:
            entry.write(text.encode())
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w") as entry:
                np.save(entry, array, allow_pickle=False)


def read(path: StrPath) -> Stored:
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError("it unpacks to more than 1 GB")
            if archive.testzip() is not None:
                raise ValueError("a checksum is wrong")
            document = json.loads(archive.read("model.json"))
            if document["format"] != FORMAT:
                raise ValueError("it has another format")
            if document["version"] <= FORMAT_VERSION:
                return Stored(**vars(_decode(document["model"], archive)))
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise InputError(f"{path} is damaged, or is not a samgep model file ({error}).") from None
    raise InputError(
        f"{path} has format version {document['version']}, and samgep {__version__} reads up to version "
        f"{FORMAT_VERSION}. Upgrade samgep."
    )


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if is_dataclass(value):
        named = {field.name: _encode(getattr(value, field.name), arrays) for field in fields(value)}
        return {type(value).__name__: named}
    if isinstance(value, dict):
        return {"dict": {name: _encode(item, arrays) for name, item in value.items()}}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, archive) for item in value)
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        with archive.open(f"{content}.npy") as entry:
            return np.lib.format.read_array(entry, allow_pickle=False)
    named = {name: _decode(item, archive) for name, item in dict(content).items()}
    return named if kind == "dict" else _PARTS[kind](**named)
