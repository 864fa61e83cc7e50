"""A grid's folder.

`grid.json` says what the results are results of. Each replicate lands in `parts/` as it ends, and the
parts are folded into `replicates.csv` when the run does.
"""

import json
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

import samgep
from samgep._errors import InputError
from samgep._files import StrPath, atomic_path
from samgep.data import read_table, write_table
from samgep.simulations._config import Config
from samgep.simulations._replicate import METRICS, Row
from samgep.simulations._results import GridResults

FORMAT = 1
KEY = ["scenario", "replicate", "method"]
COLUMNS: dict[str, Any] = {
    "scenario": "text",
    "replicate": "integer",
    "method": "text",
    **dict.fromkeys([*METRICS, "f1_cutoff", "seconds"], "number"),
    "seed": "integer",
    "status": "text",
    "error": "text",
}
DTYPES = {"text": object, "integer": "int64", "number": "float64"}


def load_grid(folder: StrPath) -> GridResults:
    """Open the results in a grid's folder, whether or not its run has finished."""
    return _load(Path(folder), _parts(Path(folder)))


def claim(folder: Path, config: Config) -> None:
    """Record the config, unless the folder belongs to one with other results."""
    manifest = {
        "format": FORMAT,
        "samgep": samgep.__version__,
        "seed": config.seed,
        "specificity": config.specificity,
        "generator": config.generator and f"{config.generator.name} {config.generator.fingerprint}",
        "methods": {name: plugin and plugin.fingerprint for name, plugin in config.methods.items()},
        "scenarios": config.scenarios,
    }
    # A folder with no results yet may belong to a run that is still on its first replicate.
    used = any((folder / name).exists() for name in ("grid.json", "replicates.csv", "parts"))
    if used and (change := _first_change(_read_manifest(folder), manifest)):
        raise InputError(
            f"{folder} belongs to another config: {change}. Its results are left as they are. "
            "Choose another folder, or delete this one to start again."
        )
    with atomic_path(folder / "grid.json") as scratch:
        scratch.write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def _first_change(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    """Added scenarios and methods are no change, since no result depends on what else is in the grid."""
    for key in ("samgep", "seed", "specificity"):
        if old[key] != new[key]:
            return f"{key} was {old[key]} and is now {new[key]}"
    if old["generator"] != new["generator"]:
        return "the generator has changed"
    for kind in ("method", "scenario"):
        if gone := [name for name in old[f"{kind}s"] if name not in new[f"{kind}s"]]:
            return f"{kind} {gone[0]!r} is no longer listed"
    for name, fingerprint in old["methods"].items():
        if fingerprint != new["methods"][name]:
            return f"the code of method {name!r} has changed"
    for name, before in old["scenarios"].items():
        now = new["scenarios"][name]
        for key in before | now:
            if before.get(key) != now.get(key):
                return f"{key} in scenario {name!r} was {before.get(key)!r} and is now {now.get(key)!r}"
    return None


def add_part(folder: Path, rows: list[Row]) -> None:
    with atomic_path(folder / "parts" / f"part-{secrets.token_hex(8)}.json") as scratch:
        scratch.write_text(json.dumps(rows), encoding="utf-8")


def fold_parts(folder: Path) -> GridResults:
    """Parts go only after the table has their rows, so a kill at any moment loses nothing."""
    parts = _parts(folder)
    results = _load(folder, parts)
    write_table(results.replicates, folder / "replicates.csv")
    for part in parts:
        part.unlink(missing_ok=True)
    with suppress(OSError):
        (folder / "parts").rmdir()
    return results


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
    if not manifest.keys() >= {"samgep", "seed", "specificity", "generator", "methods", "scenarios"}:
        raise InputError(f"{path} is damaged.")
    return manifest


def _load(folder: Path, parts: list[Path]) -> GridResults:
    manifest = _read_manifest(folder)
    rows: list[Row] = []
    if (folder / "replicates.csv").exists():
        rows += read_table(folder / "replicates.csv", COLUMNS, others=None).to_dict("records")
    for part in parts:
        # A power cut can leave a part empty. Its replicate then counts as not yet run.
        with suppress(ValueError):
            rows += json.loads(part.read_text(encoding="utf-8"))
    table = pd.DataFrame(rows, columns=list(COLUMNS)).drop_duplicates(KEY)
    table = table.astype({name: DTYPES[kind] for name, kind in COLUMNS.items()})
    table["error"] = table["error"].where(table["error"].notna(), "")
    places = {
        kind: pd.Index(list(manifest[f"{kind}s"])).get_indexer(table[kind]) for kind in ("scenario", "method")
    }
    if any((place < 0).any() for place in places.values()):
        raise InputError(f"{folder} has results for a scenario or method that its grid.json does not list.")
    table = table.loc[table.assign(**places).sort_values(KEY).index].reset_index(drop=True)
    scenarios = pd.DataFrame(
        list(manifest["scenarios"].values()), pd.Index(manifest["scenarios"], name="scenario")
    )
    return GridResults(table, scenarios)
