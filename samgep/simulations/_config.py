"""A grid's configuration, checked whole before any work starts."""

import hashlib
import json
import math
import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from samgep._errors import InputError, listed
from samgep._files import StrPath
from samgep.simulations._methods import METHODS
from samgep.simulations._plugins import Plugin
from samgep.simulations._scenario import Scenario, check_whole

KEYS = ("seed", "replicates", "methods", "specificity", "generator", "settings", "scenarios", "factorial")
MOST_SCENARIOS, MOST_DATA_SETS = 10_000, 1_000_000
Settings = dict[str, Any]


@dataclass(frozen=True)
class Config:
    """`methods` holds None for those built in, and `generator` is None for `simulate`."""

    seed: int
    replicates: int
    specificity: float
    scenarios: dict[str, Settings]
    methods: dict[str, Plugin | None]
    generator: Plugin | None

    def seed_of(self, scenario: str, replicate: int) -> int:
        """From the scenario's settings, not its name or place. It fits R's 32-bit integers."""
        # Settings at their defaults are left out, so that a setting added later moves no seed.
        defaults = {} if self.generator else asdict(Scenario())
        settings = {
            name: float(value) if isinstance(value, int) else value
            for name, value in self.scenarios[scenario].items()
            if value != defaults.get(name)
        }
        digest = hashlib.sha256(json.dumps([self.seed, settings, replicate], sort_keys=True).encode())
        return int.from_bytes(digest.digest()[:4]) >> 1


def read_config(source: StrPath | Mapping[str, Any], replicates: int | None = None) -> Config:
    if isinstance(source, Mapping):
        return _config(source, replicates, Path())
    path = Path(source)
    try:
        return _config(tomllib.loads(path.read_text(encoding="utf-8-sig")), replicates, path.parent)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a TOML file: {error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _config(given: Mapping[str, Any], replicates: int | None, folder: Path) -> Config:
    if unknown := [key for key in given if key not in KEYS]:
        raise InputError(
            f"Unknown key {listed(unknown)}. The keys are {', '.join(KEYS)}; "
            "the generator's settings go under [settings], [[scenarios]] or [factorial]."
        )
    seed, specificity = given.get("seed", 0), given.get("specificity", 0.95)
    check_whole("seed", seed, 0, 2**63 - 1)
    if isinstance(specificity, bool) or not isinstance(specificity, int | float) or not 0 < specificity <= 1:
        raise InputError(f"specificity must be a number above 0 and at most 1, not {specificity!r}.")
    generator = Plugin.of(given["generator"], folder) if "generator" in given else None
    scenarios = {name: _checked(name, settings, generator) for name, settings in _scenarios(given)}
    counts = [given.get("replicates", 20), *([] if replicates is None else [replicates])]
    for count in counts:
        check_whole("replicates", count, 1, MOST_DATA_SETS // len(scenarios))
    methods = _methods(given.get("methods", list(METHODS)), folder)
    return Config(int(seed), int(counts[-1]), float(specificity), scenarios, methods, generator)


def _methods(references: Any, folder: Path) -> dict[str, Plugin | None]:
    methods: dict[str, Plugin | None] = {}
    for reference in _list("methods", references):
        if isinstance(reference, str) and ":" not in reference:
            if reference not in METHODS:
                raise InputError(
                    f"Unknown method {reference!r}. The methods are {', '.join(METHODS)}, "
                    'or your own as "file.py:function".'
                )
            name, plugin = reference, None
        else:
            plugin = Plugin.of(reference, folder)
            plugin.check_call("train", "test", random_state=0)
            name = plugin.name
        if name in methods or (plugin and name in METHODS):
            raise InputError(f"Two methods are named {name!r}.")
        methods[name] = plugin
    return methods


def _scenarios(given: Mapping[str, Any]) -> list[tuple[str, Settings]]:
    """Each listed scenario at each combination of the factorial's levels."""
    shared = _table("[settings]", given.get("settings", {}))
    listing = [_table("a scenario", entry) for entry in _list("[[scenarios]]", given.get("scenarios", [{}]))]
    factors = {
        name: _list(f"{name} under [factorial]", levels)
        for name, levels in _table("[factorial]", given.get("factorial", {})).items()
    }
    if (count := len(listing) * math.prod(map(len, factors.values()))) > MOST_SCENARIOS:
        raise InputError(f"That makes {count:,} scenarios; a grid can have {MOST_SCENARIOS:,}.")
    if twice := [name for name in factors if any(name in entry for entry in (shared, *listing))]:
        raise InputError(f"Setting {listed(twice)} is under [factorial] and is also given one value.")
    scenarios = []
    for entry, levels in product(listing, product(*factors.values())):
        own = {name: value for name, value in entry.items() if name != "name"}
        crossed = dict(zip(factors, levels, strict=True))
        title = entry.get("name", _describe(own))
        if not isinstance(title, str) or not title.isprintable():
            raise InputError(f"A scenario's name is one line of text, not {title!r}.")
        name = ", ".join(filter(None, [title.strip(), _describe(crossed)])) or "reference"
        scenarios.append((name, shared | own | crossed))
    if repeated := [name for name, n in Counter(name for name, _ in scenarios).items() if n > 1]:
        raise InputError(f"Two scenarios are named {listed(repeated)}.")
    return scenarios


def _describe(settings: Settings) -> str:
    return ", ".join(f"{name}={value}" for name, value in sorted(settings.items()))


def _checked(name: str, given: Settings, generator: Plugin | None) -> Settings:
    settings = {key: value.item() if isinstance(value, np.generic) else value for key, value in given.items()}
    try:
        if generator is None:
            scenario = Scenario().changed(settings)
            check_whole("labels", scenario.labels, 1, scenario.patients)
            return asdict(scenario)
        for key, value in settings.items():
            if key == "random_state":
                raise InputError("The grid sets random_state itself, from seed.")
            if not isinstance(value, str | int | float) or value != value:
                raise InputError(f"{key} must be a number, text, true or false, not {value!r}.")
        generator.check_call(random_state=0, **settings)
    except InputError as error:
        raise InputError(f"In scenario {name!r}: {error}") from None
    return settings


def _list(what: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple | range | np.ndarray) or len(value) == 0:
        raise InputError(f"{what} must be a list that is not empty, not {value!r}.")
    return list(value)


def _table(what: str, value: Any) -> Settings:
    if not isinstance(value, Mapping):
        raise InputError(f"{what} must be a table of settings, not {value!r}.")
    return dict(value)
