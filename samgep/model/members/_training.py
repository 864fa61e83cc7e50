"""What the default's members are fitted from, and what each fit returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from samgep._arrays import Bools, Floats
from samgep.model.members._discriminant import Background
from samgep.model.members._em import Convergence, EStep
from samgep.model.members._member import Member
from samgep.model.members._records import Records

FOLDS = 5
Result = TypeVar("Result")


@dataclass(frozen=True)
class Problem:
    """The user's settings, and the facts of the cohort that no label changes.

    `vectors` are the features' embeddings, and `surrogates` the positions of the main codes.
    """

    vectors: Floats
    onset: bool
    has_gaps: bool
    e_step: EStep
    surrogates: tuple[int, ...]


@dataclass(frozen=True)
class Training:
    """One fit's patients, reviewed or not. Members draw from `rng` in the order in which they are fitted."""

    problem: Problem
    background: Background
    records: Records
    rng: np.random.Generator
    _done: dict[Callable[..., Any], Any] = field(default_factory=dict)

    @cached_property
    def reviewed(self) -> Records:
        return self.records.of_patients(self.records.reviewed)

    @cached_property
    def folds(self) -> list[Bools]:
        """The groups of `reviewed` patients that members hold out in turn."""
        return self.reviewed.folds(FOLDS, self.rng)

    def once(self, work: Callable[["Training"], Result]) -> Result:
        """`work(self)`, done for the first member that needs it and kept for the others."""
        if work not in self._done:
            self._done[work] = work(self)
        return self._done[work]


@dataclass(frozen=True)
class Candidate:
    """A fitted member. `held_out` is its probability for each reviewed row, made without that patient."""

    member: Member
    held_out: Floats
    em: Convergence | None = None
