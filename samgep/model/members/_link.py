"""From members' scores to probabilities: smoothing within a record, pooling, and calibration."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from samgep._arrays import Bools, Floats
from samgep.chain import Chain, Posterior
from samgep.model.members._calibration import persistent_paths
from samgep.model.members._member import Member
from samgep.model.members._rows import EncodedRows, fading_means

# The terms that follow the members' own.
SHARED_TERMS = ("own_row", "whole_record", "log_time", "log_utilization", "later_rows")


@dataclass(frozen=True)
class Link:
    """A logistic regression on `terms`.

    Attributes:
        trend: Each score's regression on a constant and log time, which is taken out before smoothing.
        by_row: Which scores know nothing of later rows, and so are smoothed.
        mix: The weights of those scores in the terms `own_row` and `whole_record`.
        near_decay: With `near_weight`, how much neighbouring rows count in a smoothed score.
        far_decay: How slowly rows fade in the mean over the whole record.
        persistence: The log odds ratio between neighbouring rows.
        coefficients: One for each member's score, and then those of `SHARED_TERMS`.
        end_shift: A constant and a slope in log time, added where later rows are missing. Scores there are
            smoothed less, and their wider spread would otherwise raise the mean probability.
        looks_ahead: Whether it has the term `later_rows`, which is what they add to a smoothed score.
        steadiness: How far the log odds move towards their mean over the neighbouring rows.
    """

    trend: Floats
    by_row: Bools
    mix: Floats
    near_decay: float
    near_weight: float
    far_decay: float
    onset: bool
    persistence: float
    coefficients: Floats
    intercept: float = 0.0
    end_shift: tuple[float, ...] = (0.0, 0.0)
    looks_ahead: bool = False
    steadiness: float = 0.0

    def terms(self, records: EncodedRows, scores: Floats, past_only: bool = False) -> Floats:
        log_time = np.log1p(records.time)
        scores = scores - self.trend[0] - log_time[:, None] * self.trend[1]
        near = fading_means(scores, records.is_first, self.near_decay, self.near_weight, past_only)
        own, mixed = scores @ self.mix, near @ self.mix
        far = fading_means(own[:, None], records.is_first, self.far_decay, past_only=past_only)[:, 0]
        members = np.where(self.by_row, near, scores)
        terms = [members, own - mixed, far - mixed, log_time, records.log_utilization]
        if self.looks_ahead:
            past = fading_means(own[:, None], records.is_first, self.near_decay, self.near_weight)[:, 0]
            terms.append(np.zeros(len(own)) if past_only else mixed - past)
        return np.column_stack(terms)

    def missing_future(self, records: EncodedRows) -> Floats:
        """The share of a row's later neighbours, by weight, that lies beyond the record's end."""
        rows_left = records.offsets[1:][records.row_patient] - 1 - np.arange(records.n_rows)
        return np.exp(np.log(self.near_decay) * rows_left)

    def steadying(self, records: EncodedRows, log_odds: Floats, past_only: bool = False) -> Floats:
        means = fading_means(log_odds[:, None], records.is_first, self.near_decay, past_only=past_only)
        return means[:, 0] - log_odds

    def log_odds(self, records: EncodedRows, terms: Floats, past_only: bool = False) -> Floats:
        log_odds = terms @ self.coefficients + self.intercept
        if self.steadiness:
            log_odds += self.steadiness * self.steadying(records, log_odds, past_only)
        shift = self.end_shift[0] + self.end_shift[1] * np.log1p(records.time)
        log_odds += shift if past_only else shift * self.missing_future(records)
        return _running_maximum(records, log_odds) if self.onset else log_odds

    def paths(self, records: EncodedRows, scores: Floats, past_only: bool = False) -> Posterior:
        log_odds = self.log_odds(records, self.terms(records, scores, past_only), past_only)
        return persistent_paths(records, expit(log_odds), self.persistence, self.onset)

    def rescaled(self, scale: float, shift: float) -> "Link":
        return replace(self, coefficients=scale * self.coefficients, intercept=scale * self.intercept + shift)


def _running_maximum(records: EncodedRows, values: Floats) -> Floats:
    # Each patient's values are lifted above all earlier patients', so one pass serves them all.
    lift = (np.ptp(values) + 1) * records.row_patient
    lifted = values + lift
    rises = lifted >= np.maximum.accumulate(lifted)
    return values[np.maximum.accumulate(np.where(rises, np.arange(len(values)), 0))]


class Linked(Member):
    """A member that has scores of its own, and a `link` that turns them into a chain."""

    kind = "linked"
    link: Link

    @abstractmethod
    def scores(self, records: EncodedRows, past_only: bool = False) -> Floats: ...

    def chain(self, records: EncodedRows, past_only: bool = False) -> Chain:
        chain = Chain.of(self.link.paths(records, self.scores(records, past_only), past_only))
        if self.link.onset:
            chain.log_potentials[:, 1, 0] = -np.inf
        return chain

    def posterior(self, records: EncodedRows) -> Posterior:
        if records.is_labelled.any():
            return super().posterior(records)
        return self.link.paths(records, self.scores(records))


@dataclass(frozen=True)
class Pool(Linked):
    """The link takes the scores of the members that have a share, in that order. The others are kept to be
    asked for by name.
    """

    kind = "pool"

    members: dict[str, Member]
    shares: dict[str, float]
    link: Link

    def scores(self, records: EncodedRows, past_only: bool = False) -> Floats:
        return np.hstack([self.members[name].scores(records, past_only) for name in self.shares])

    def parts(self) -> dict[str, tuple[Member, float]]:
        return {name: (member, self.shares.get(name, 0.0)) for name, member in self.members.items()}
