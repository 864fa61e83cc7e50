"""What the runner needs to know about a kind of study."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

Row = dict[str, Any]


@dataclass(frozen=True)
class Task:
    """What a built-in method is given: the generator's data, the scenario's settings and a seed."""

    inputs: tuple[Any, ...]
    settings: Mapping[str, Any]
    random_state: int


@dataclass(frozen=True)
class Method:
    """A built-in method in two steps, so that those with one `prepare` share its result in a replicate."""

    prepare: Callable[[Task], Any]
    answer: Callable[[Any, Task], Any]


@dataclass(frozen=True)
class Generator:
    """A built-in generator. `complete` checks a scenario's settings, and adds the `defaults` to them."""

    draw: Callable[..., Any]
    complete: Callable[[Mapping[str, Any]], dict[str, Any]]
    defaults: Mapping[str, Any]


class Kind(ABC):
    """A dataclass whose fields are the config's keys that belong to this kind of study."""

    # A sentence for a user who may have meant another kind.
    told_by: ClassVar[str]
    # The names of what a method is given, before `random_state`.
    arguments: ClassVar[tuple[str, ...]]
    # The names of the two parts of a generator's result.
    drawn: ClassVar[tuple[str, str]]
    # The columns that tell apart the rows of one fit, and those of its numbers.
    keys: ClassVar[tuple[str, ...]] = ()
    numbers: ClassVar[tuple[str, ...]]
    # The fields that only summaries depend on, which may change when a grid is resumed.
    summary_options: ClassVar[tuple[str, ...]] = ()
    # Whether a method's random numbers are unrelated to the generator's, or start from the same seed.
    separate_seeds: ClassVar[bool] = False

    @abstractmethod
    def split(self, drawn: Any) -> tuple[tuple[Any, ...], Any]:
        """A generator's result as the methods' inputs, and the truth that they must not see."""

    @abstractmethod
    def score(self, answer: Any, truth: Any) -> list[Row]:
        """A method's answer as one row for each of `subjects`. A row with an `error` is a failure."""

    @abstractmethod
    def scores(self, replicates: pd.DataFrame) -> pd.DataFrame:
        """Each row's metrics that are plain means over replicates, and so have paired differences."""

    @abstractmethod
    def summary(self, replicates: pd.DataFrame) -> pd.DataFrame:
        """Every metric of every scenario and method, with its Monte Carlo error."""

    def subjects(self) -> list[Row]:
        """The values of `keys` in each row of one fit."""
        return [{}]

    def built_in_generator(self) -> Generator | None:
        """The generator of a config that names none."""
        return None

    def built_in_methods(self) -> Mapping[str, Method]:
        """The methods that a config may give by name alone."""
        return {}
