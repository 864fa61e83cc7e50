"""A grid's folder.

`grid.json` says what the results are results of. A run appends each replicate to its file in `parts/`,
as one line of JSON, and the parts are folded into `replicates.csv` when it ends. Format 1 is the same,
with no estimands and one line to a part.
"""

import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

import samgep
from samgep._errors import InputError
from samgep._files import atomic_path
from samgep.data.tables import read_table, write_table
from samgep.simulations.grid._config import Config
from samgep.simulations.grid._kind import Kind, Row

FORMAT = 2
FIT = ["scenario", "replicate", "method"]
DTYPES = {"text": object, "integer": "int64", "number": "float64"}
WRITTEN = ("replicates.csv", "replicates.csv.gz", "parts", "summary.*", "differences.*", "rsimsum.csv")


@dataclass(frozen=True)
class Stored:
    """A folder's rows, its scenarios' settings by name, and the kind of study with its options."""

    replicates: pd.DataFrame
    scenarios: pd.DataFrame
    kind: Kind


@contextmanager
def claimed(folder: Path, config: Config) -> Iterator[None]:
    """Record the config and keep other runs out, unless the folder belongs to a config with other results."""
    from filelock import FileLock, Timeout

    manifest = {
        "format": FORMAT,
        "samgep": samgep.__version__,
        "seed": config.seed,
        **asdict(config.kind),  # type: ignore[call-overload]
        "generator": config.generator and f"{config.generator.name} {config.generator.fingerprint}",
        "methods": {name: plugin and plugin.fingerprint for name, plugin in config.methods.items()},
        "scenarios": config.scenarios,
    }
    _check_owner(folder, manifest, config.kind)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another grid is running in {folder}. Wait for it, or stop it and run again."
        ) from None
    with lock:
        _check_owner(folder, manifest, config.kind)
        with atomic_path(folder / "grid.json") as scratch:
            scratch.write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
        yield
        with suppress(OSError):
            (folder / ".lock").unlink()


def _check_owner(folder: Path, manifest: dict[str, Any], kind: Kind) -> None:
    if not (folder / "grid.json").exists():
        if taken := [path for pattern in WRITTEN for path in folder.glob(pattern)]:
            raise InputError(
                f"{folder} has {taken[0].name} and no grid.json, so it is not the folder of a grid."
            )
    elif change := _first_change(_read_manifest(folder), manifest, kind):
        raise InputError(
            f"{folder} belongs to another config: {change}. Its results are left as they are. "
            "Choose another folder, or delete this one to start again."
        )


def _first_change(old: dict[str, Any], new: dict[str, Any], kind: Kind) -> str | None:
    """Added scenarios and methods are no change, since no result depends on what else is in the grid."""
    for key in new:
        fixed = key not in ("format", "generator", "methods", "scenarios", *kind.summary_options)
        if fixed and old.get(key) != new[key]:
            return f"{key} was {old.get(key, 'not set')} and is now {new[key]}"
    if old["generator"] != new["generator"]:
        return "the generator has changed"
    for noun in ("method", "scenario"):
        if gone := [name for name in old[f"{noun}s"] if name not in new[f"{noun}s"]]:
            return f"{noun} {gone[0]!r} is no longer listed"
    for name, fingerprint in old["methods"].items():
        if fingerprint != new["methods"][name]:
            return f"the code of method {name!r} has changed"
    for name, before in old["scenarios"].items():
        now = new["scenarios"][name]
        for key in before | now:
            if before.get(key) != now.get(key):
                return f"{key} in scenario {name!r} was {before.get(key)!r} and is now {now.get(key)!r}"
    return None


@contextmanager
def new_part(folder: Path) -> Iterator[Callable[[list[Row]], None]]:
    """A function that stores one replicate's rows, safe from a kill as soon as it returns."""
    path = folder / "parts" / f"part-{secrets.token_hex(8)}.json"
    path.parent.mkdir(exist_ok=True)

    def append(rows: list[Row]) -> None:
        line = json.dumps(rows).encode() + b"\n"
        try:
            while line:
                line = line[file.write(line) :]
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None

    with path.open("wb", buffering=0) as file:
        yield append


def fold_parts(folder: Path, kind: Kind) -> Stored:
    """Parts go only after the table has their rows, so a kill at any moment loses nothing."""
    stored = read_folder(folder, lambda _: type(kind))
    write_table(stored.replicates, _table_path(folder))
    for part in _parts(folder):
        part.unlink()
    with suppress(OSError):
        (folder / "parts").rmdir()
    return stored


def read_folder(folder: Path, kind_of: Callable[[Mapping[str, Any]], type[Kind]]) -> Stored:
    """What a folder holds, whether or not its run has finished. `kind_of` reads its kind from grid.json."""
    manifest = _read_manifest(folder)
    kind_type: Any = kind_of(manifest)
    kind = kind_type(
        **{field.name: manifest[field.name] for field in fields(kind_type) if field.name in manifest}
    )
    table = _read_rows(folder, kind).drop_duplicates([*FIT, *kind.keys])
    orders = {"scenario": list(manifest["scenarios"]), "method": list(manifest["methods"])}
    orders |= {key: [subject[key] for subject in kind.subjects()] for key in kind.keys}
    places = {column: pd.Index(order).get_indexer(table[column]) for column, order in orders.items()}
    if unlisted := [column for column, place in places.items() if (place < 0).any()]:
        raise InputError(f"{folder} has results for a {unlisted[0]} that its grid.json does not list.")
    table = table.loc[table.assign(**places).sort_values([*FIT, *kind.keys]).index].reset_index(drop=True)
    scenarios = pd.DataFrame(
        list(manifest["scenarios"].values()), pd.Index(manifest["scenarios"], name="scenario")
    )
    return Stored(table, scenarios, kind)


def _read_rows(folder: Path, kind: Kind) -> pd.DataFrame:
    columns: dict[str, Any] = {"scenario": "text", "replicate": "integer", "method": "text"}
    columns |= dict.fromkeys(kind.keys, "text") | dict.fromkeys([*kind.numbers, "seconds"], "number")
    columns |= dict.fromkeys(["seed", "method_seed"] if kind.separate_seeds else ["seed"], "integer")
    columns |= {"status": "text", "error": "text"}
    rows: list[Row] = []
    # The parts are read first: a run that ends meanwhile moves their rows into the table.
    for part in _parts(folder):
        with suppress(FileNotFoundError), part.open("rb") as lines:
            for line in lines:
                # A kill or a power cut can leave a line unfinished. Its replicate then counts as not yet run.
                with suppress(ValueError):
                    rows += json.loads(line)
    table = pd.DataFrame(rows, columns=[*columns, "warning"])
    dtypes = {name: DTYPES[form] for name, form in (columns | {"warning": "text"}).items()}
    if (path := _table_path(folder)).exists():
        folded = read_table(path, columns, optional={"warning": "text"}, others=None).reindex(
            columns=table.columns
        )
        table = pd.concat([folded.astype(dtypes), table.astype(dtypes)], ignore_index=True)
    table = table.astype(dtypes)
    for name in ("error", "warning"):
        table[name] = table[name].where(table[name].notna(), "")
    return table if (table["warning"] != "").any() else table.drop(columns="warning")


def _table_path(folder: Path) -> Path:
    """A table that the user has gzipped stays so."""
    plain, zipped = folder / "replicates.csv", folder / "replicates.csv.gz"
    return zipped if zipped.exists() and not plain.exists() else plain


def _parts(folder: Path) -> list[Path]:
    return sorted(folder.glob("parts/part-*.json"))


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "grid.json"
    try:
        manifest = json.loads(path.read_text(encoding="utf-8"))
        newer = manifest["format"] > FORMAT
    except FileNotFoundError:
        raise InputError(f"{folder} has no grid.json, so it is not the folder of a grid.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged.") from None
    if newer:
        raise InputError(
            f"{folder} was written by a newer samgep (format {manifest['format']}). Upgrade to open it."
        )
    if not manifest.keys() >= {"samgep", "seed", "generator", "methods", "scenarios"}:
        raise InputError(f"{path} is damaged.")
    return manifest
