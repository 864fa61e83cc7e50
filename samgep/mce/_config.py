"""A benchmark's TOML file, checked before any work starts."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from samgep._errors import InputError, listed
from samgep._files import StrPath
from samgep.mce._hits import DEFAULT_K
from samgep.mce._methods import GRAPH_METHODS, METHODS, default_settings, method_name
from samgep.mce._sources import DataSource

_NUMBER = (int, float)
_TOP_LEVEL = {
    "sets": str,
    "k": list,
    "headline_k": _NUMBER,
    "n_seeds": list,
    "common_pool": bool,
    "count_seeds": bool,
    "random_state": int,
    "sources": dict,
    "methods": dict,
    "sweeps": list,
}
_SOURCE = {
    **dict.fromkeys(("graph", "events", "omop", "domain", "patient", "time", "code", "visit"), str),
    "enriched": bool,
    "window": (str, *_NUMBER),
}
_SWEEP = {"method": str, "source": str, "setting": str, "values": list, "settings": dict}


@dataclass(frozen=True)
class Run:
    """One embedding to train. `swept` names the setting that it varies, if it belongs to a sweep."""

    method: str
    source: str
    settings: dict[str, Any]
    swept: str | None = None


@dataclass(frozen=True)
class Config:
    sets: Path
    sources: dict[str, DataSource]
    runs: list[Run]
    sweeps: list[Run]
    k: list[float]
    headline_k: float
    n_seeds: list[int]
    common_pool: bool
    count_seeds: bool
    random_state: int


def read_config(path: StrPath) -> Config:
    """Paths in the file are relative to its folder."""
    try:
        return _parse(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")), Path(path).parent)
    except (InputError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from None


def _parse(given: dict[str, Any], folder: Path) -> Config:
    _check(given, _TOP_LEVEL, "The config", required=("sets", "sources"))
    headline_k, k, n_seeds = (
        given.get("headline_k", 500),
        given.get("k", DEFAULT_K),
        given.get("n_seeds", [1, 5]),
    )
    if not all(type(value) in _NUMBER and value > 0 for value in [headline_k, *k]):
        raise InputError("k and headline_k must be positive percentages.")
    if not n_seeds or not all(type(value) is int and value > 0 for value in n_seeds):
        raise InputError("n_seeds must list whole numbers, 1 or more.")

    sources = {}
    for name, options in given["sources"].items():
        _check(options, _SOURCE, f"The source {name!r}")
        paths = {key: folder / options[key] for key in ("graph", "events", "omop") if key in options}
        if absent := [path for path in paths.values() if not path.exists()]:
            raise InputError(f"The source {name!r} needs {absent[0]}, which does not exist.")
        sources[name] = DataSource(**(options | paths))

    seed = given.get("random_state", 0)
    methods = {
        method_name(name): _settings(method_name(name), settings)
        for name, settings in given.get("methods", {name: {} for name in METHODS}).items()
    }

    def run(method: str, source: str, extra: dict[str, Any], swept: str | None = None) -> Run:
        own = methods.get(method, {}) | _settings(method, extra)
        return Run(
            method, source, default_settings(method) | _settings(method, {"random_state": seed}) | own, swept
        )

    def suits(method: str, source: str) -> bool:
        return source in sources and sources[source].is_graph == (method in GRAPH_METHODS)

    runs = [run(method, source, {}) for source in sources for method in methods if suits(method, source)]
    if not runs:
        raise InputError("No method suits any source: graphs and records each have their own methods.")
    sweeps = []
    for sweep in given.get("sweeps", []):
        _check(sweep, _SWEEP, "A sweep", required=("method", "source", "setting", "values"))
        method, source, setting = method_name(sweep["method"]), sweep["source"], sweep["setting"]
        if not suits(method, source):
            raise InputError(f"A sweep runs {method} on {source!r}, which is not a source for that method.")
        sweeps += [
            run(method, source, sweep.get("settings", {}) | {setting: v}, setting) for v in sweep["values"]
        ]
    return Config(
        sets=folder / given["sets"],
        sources=sources,
        runs=runs,
        sweeps=sweeps,
        k=sorted({headline_k, *k}),
        headline_k=headline_k,
        n_seeds=sorted(set(n_seeds)),
        common_pool=given.get("common_pool", False),
        count_seeds=given.get("count_seeds", False),
        random_state=seed,
    )


def _settings(method: str, settings: Any) -> dict[str, Any]:
    """A setting has the type of its default; a whole number will do for a float, and stands for None."""
    kinds = {float: _NUMBER, str: str}
    _check(settings, {key: kinds.get(type(v), int) for key, v in default_settings(method).items()}, method)
    for key, value in settings.items():
        if not isinstance(value, str) and not (value > 0 or (key == "random_state" and value == 0)):
            raise InputError(f"{method} needs a positive {key}, not {value}.")
    return settings


def _check(table: Any, kinds: dict[str, Any], title: str, required: tuple[str, ...] = ()) -> None:
    if not isinstance(table, dict):
        raise InputError(f"{title} must be a table of settings, not {table!r}.")
    if unknown := [key for key in table if key not in kinds]:
        raise InputError(f"{title} has no setting {listed(unknown)}. It has {listed(kinds, 12)}.")
    if absent := [key for key in required if key not in table]:
        raise InputError(f"{title} needs {listed(absent)}.")
    for key, value in table.items():
        if not isinstance(value, kinds[key]):
            raise InputError(f"{title} has a value of the wrong type: {key} = {value!r}.")
