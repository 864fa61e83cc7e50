"""A grid's configuration, checked whole before any work starts."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from samgep._errors import InputError, listed
from samgep._files import StrPath
from samgep._settings import read_toml
from samgep.simulations._validation import check_fields
from samgep.simulations.grid._kind import Kind
from samgep.simulations.grid._plugins import Plugin

MOST_SCENARIOS, MOST_DATA_SETS = 10_000, 1_000_000
LONGEST_TIME_LIMIT = 1e6
Settings = dict[str, Any]
Entries = Annotated[list[Any], Field(min_length=1)]


@dataclass(frozen=True)
class _Keys:
    """The keys that every kind of grid has, as the user gave them."""

    seed: Annotated[int, Field(ge=0)] = 0
    replicates: Annotated[int, Field(ge=1)] = 20
    methods: Entries | None = None
    generator: Any = None
    time_limit: Annotated[float, Field(gt=0, le=LONGEST_TIME_LIMIT)] | None = None
    settings: Settings = field(default_factory=dict)
    scenarios: Annotated[list[Settings], Field(min_length=1)] = field(default_factory=lambda: [{}])
    factorial: dict[str, Entries] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True)
class Config:
    """A generator or method that is None is built in."""

    kind: Kind
    seed: int
    replicates: int
    time_limit: float | None
    scenarios: dict[str, Settings]
    methods: dict[str, Plugin | None]
    generator: Plugin | None

    def seeds(self, scenario: str) -> list[int]:
        """Each replicate's, from the scenario's settings and not its name or place. They fit R's integers."""
        built_in = None if self.generator else self.kind.built_in_generator()
        # Settings at their defaults are left out, so that a setting added later moves no seed.
        defaults = built_in.defaults if built_in else {}
        settings = {
            name: float(value) if isinstance(value, int) else value
            for name, value in self.scenarios[scenario].items()
            if value != defaults.get(name)
        }
        return [hashed_seed(self.seed, settings, number) for number in range(1, self.replicates + 1)]


def hashed_seed(*facts: Any) -> int:
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).digest()
    return int.from_bytes(digest[:4]) >> 1


def read_config(
    source: StrPath | Mapping[str, Any],
    kind_of: Callable[[Mapping[str, Any]], type[Kind]],
    replicates: int | None = None,
) -> Config:
    """From a TOML file or a mapping, whose keys tell `kind_of` which kind of study it is."""
    if isinstance(source, Mapping):
        return _config(source, kind_of(source), replicates, Path())
    path = Path(source)
    given = read_toml(path)
    try:
        return _config(given, kind_of(given), replicates, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _config(given: Mapping[str, Any], kind_type: Any, replicates: int | None, folder: Path) -> Config:
    common, own = ([entry.name for entry in fields(table)] for table in (_Keys, kind_type))
    if unknown := [key for key in given if key not in common + own]:
        raise InputError(
            f"Unknown key {listed(unknown)}. {kind_type.told_by} The keys are {', '.join(common + own)}; "
            "the generator's settings go under [settings], [[scenarios]] or [factorial]."
        )
    keys = _Keys(**{key: given[key] for key in common if key in given})
    kind = kind_type(**{key: given[key] for key in own if key in given})
    keys = keys if replicates is None else replace(keys, replicates=replicates)
    generator = None if keys.generator is None else Plugin.of(keys.generator, folder)
    scenarios = {name: _completed(name, settings, generator, kind) for name, settings in _scenarios(keys)}
    if keys.replicates > (most := MOST_DATA_SETS // len(scenarios)):
        raise InputError(
            f"replicates must be at most {most:,}: a grid has at most {MOST_DATA_SETS:,} data sets."
        )
    methods = _methods(keys.methods or list(kind.built_in_methods()), kind, folder)
    return Config(kind, keys.seed, keys.replicates, keys.time_limit, scenarios, methods, generator)


def _methods(references: list[Any], kind: Kind, folder: Path) -> dict[str, Plugin | None]:
    methods: dict[str, Plugin | None] = {}
    for number, reference in enumerate(references):
        if isinstance(reference, str) and ":" not in reference:
            if reference not in kind.built_in_methods():
                raise InputError(
                    f"Unknown method {reference!r}. The methods are {', '.join(kind.built_in_methods())}, "
                    'or your own as "file.py:function" or "file.R:function".'
                )
            name, plugin = reference, None
        else:
            plugin = Plugin.of(reference, folder)
            try:
                plugin.check_call(*kind.arguments, random_state=0)
            except InputError as error:
                raise InputError(f"{error} {kind.told_by}") from None
            # Such as one method written in both Python and R: the later is known by its file too.
            namesake = plugin.name in methods and isinstance(reference, str)
            name = reference if namesake and reference not in references[:number] else plugin.name
        if name in methods:
            raise InputError(f"Two methods are named {name!r}.")
        methods[name] = plugin
    return methods


def _scenarios(keys: _Keys) -> list[tuple[str, Settings]]:
    """Each listed scenario at each combination of the factorial's levels."""
    factors = keys.factorial
    if (count := len(keys.scenarios) * math.prod(map(len, factors.values()))) > MOST_SCENARIOS:
        raise InputError(f"That makes {count:,} scenarios; a grid can have {MOST_SCENARIOS:,}.")
    if twice := [
        name for name in factors if any(name in entry for entry in (keys.settings, *keys.scenarios))
    ]:
        raise InputError(f"Setting {listed(twice)} is under [factorial] and is also given one value.")
    scenarios = []
    for entry, levels in product(keys.scenarios, product(*factors.values())):
        own = {name: value for name, value in entry.items() if name != "name"}
        crossed = dict(zip(factors, levels, strict=True))
        title = entry.get("name", _describe(own))
        if not isinstance(title, str) or not title.isprintable():
            raise InputError(f"A scenario's name is one line of text, not {title!r}.")
        name = ", ".join(filter(None, [title.strip(), _describe(crossed)])) or "reference"
        scenarios.append((name, keys.settings | own | crossed))
    if repeated := [name for name, n in Counter(name for name, _ in scenarios).items() if n > 1]:
        raise InputError(f"Two scenarios are named {listed(repeated)}.")
    return scenarios


def _describe(settings: Settings) -> str:
    return ", ".join(f"{name}={value}" for name, value in sorted(settings.items()))


def _completed(name: str, settings: Settings, generator: Plugin | None, kind: Kind) -> Settings:
    try:
        if generator is None:
            if (built_in := kind.built_in_generator()) is None:
                raise InputError('Name a generator, as "file.py:function" or "file.R:function".')
            return built_in.complete(settings)
        for key, value in settings.items():
            if key == "random_state":
                raise InputError("The grid sets random_state itself, from seed.")
            if not isinstance(value, str | int | float) or value != value:
                raise InputError(f"{key} must be a number, text, true or false, not {value!r}.")
        generator.check_call(random_state=0, **settings)
    except InputError as error:
        raise InputError(f"In scenario {name!r}: {error}") from None
    return settings
