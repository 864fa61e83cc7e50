"""The `forest` member: extremely randomised trees on a row and its past, never on later rows."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import logit

from samgep._arrays import Bools, Floats, Ints
from samgep.model.members._fit_link import fit_link
from samgep.model.members._link import Link, Linked
from samgep.model.members._reference import Variables, dense_blocks
from samgep.model.members._rows import EncodedRows, fading_sums, relevance
from samgep.model.members._training import Candidate, Training
from samgep.model.members._trees import Trees

TREES = 100
# Each tree is grown on at most this many rows, so that more charts do not make prediction slower.
TREE_ROWS = 2_000
PAST_DECAY = 0.7
# Each fold's trees draw from this many of the variables' columns, the most relevant.
SCREENED = 96
# A column's odds of being drawn are this, plus its relevance over the mean.
LEAST_ODDS = 0.3
# Time and utilization are few beside the features, so they are drawn this much more often.
SETTING_ODDS = 2
SETTINGS = ("log_time", "log_utilization")
# Keeps the log odds of a unanimous vote finite.
VOTE_FLOOR = 0.01
# Each leaf describes at least this many of the cohort's patients, reviewed or not, so that it points to none.
FEWEST_PATIENTS = 5


@dataclass(frozen=True)
class Inputs:
    """Columns: time and utilization; the components and the `chosen` variables; the fading sums of those."""

    components: Floats
    chosen: Ints
    centre: Floats
    decay: float
    variables: Variables = field(default_factory=Variables)

    @property
    def width(self) -> int:
        return self.components.shape[1] + len(self.chosen)

    def of(self, records: EncodedRows) -> Floats:
        values, summed = self.variables.of(records), self.components.shape[1]
        inputs = np.empty((records.n_rows, len(SETTINGS) + 2 * self.width), dtype=np.float32)
        inputs[:, 0], inputs[:, 1] = np.log1p(records.time), records.log_utilization
        now = inputs[:, len(SETTINGS) : len(SETTINGS) + self.width]
        now[:, :summed] = values @ self.components - self.centre @ self.components
        now[:, summed:] = values[:, self.chosen].astype(np.float32).toarray()
        if self.centre[self.chosen].any():
            now[:, summed:] -= self.centre[self.chosen].astype(np.float32)
        inputs[:, len(SETTINGS) + self.width :] = fading_sums(now, records.is_first, self.decay)
        return inputs

    def variable_of_columns(self) -> Ints:
        """Each column's variable, or -1 for a setting or a component."""
        half = np.concatenate([np.full(self.components.shape[1], -1), self.chosen])
        return np.concatenate([np.full(len(SETTINGS), -1), half, half])


@dataclass(frozen=True)
class Forest(Linked):
    """Its score is the log odds of the trees' mean vote."""

    kind = "past_forest"

    inputs: Inputs
    trees: Trees
    vote_floor: float
    link: Link

    def scores(self, records: EncodedRows, past_only: bool = False) -> Floats:
        blocks = map(records.take, dense_blocks(records, 2 * self.inputs.width + len(self.trees.roots)))
        votes = np.concatenate([_votes(self.trees, self.inputs.of(block), 1) for block in blocks])
        return _log_odds(votes, self.vote_floor)


def fit_forest(training: Training) -> Candidate | None:
    """Each fold has its own trees, which saw none of its labels. The forest is all of them together."""
    if not training.reviewed.has_both_classes:
        return None
    reference, reviewed, rng = training.reference, training.reviewed, training.rng
    everything = Inputs(
        reference.components,
        np.arange(len(reference.unit)),
        reference.centre,
        PAST_DECAY,
        reference.variables,
    )
    columns, variable = everything.of(reviewed)[reviewed.is_labelled], everything.variable_of_columns()
    # `unit` is that of a recent value, which adds two such columns.
    scale = np.where(variable < 0, columns.std(axis=0) + 1e-12, reference.unit[variable] / 2)
    odds = _odds(training, np.divide(columns, scale.astype(np.float32)), variable >= 0)
    chosen = np.unique(variable[odds.any(axis=0) & (variable >= 0)])
    kept = np.isin(variable, chosen) | (variable < 0)

    inputs, draws = replace(everything, chosen=chosen), np.count_nonzero(odds[0])
    samples = (
        (
            rng.permutation(np.flatnonzero(rows))[:TREE_ROWS],
            rng.choice(len(chances), draws, p=chances / chances.sum()),
        )
        for rows, chances in zip(training.taught, odds[:, kept], strict=True)
        for _ in range(TREES // len(odds))
    )
    trees = Trees.grow(columns[:, kept], training.labelled.labels, samples, rng)
    parts = [(inputs.of(part), part.row_patient) for part in (reference.records, reviewed)]
    trees = trees.pruned(np.maximum(*(trees.patients(*part) for part in parts)) >= FEWEST_PATIENTS)
    in_sample, held_out = (_votes(trees, values, len(odds)) for values, _ in parts)
    in_sample, held_out = (
        _log_odds(np.column_stack([votes, votes.mean(axis=1)]), VOTE_FLOOR) for votes in (in_sample, held_out)
    )
    scores = training.cross_fitted(in_sample, held_out)
    return Candidate(Forest(inputs, trees, VOTE_FLOOR, fit_link(training, {"forest": scores})[0]), scores)


def _odds(training: Training, columns: Floats, screened: Bools) -> Floats:
    """Folds by columns."""
    strength = np.abs(relevance(training.labelled, columns, training.taught))
    rank = np.argsort(np.argsort(np.where(screened, -strength, np.inf), axis=1, kind="stable"), axis=1)
    drawn = ~screened | (rank < SCREENED)
    mean = (strength * drawn).sum(axis=1, keepdims=True) / drawn.sum(axis=1, keepdims=True)
    odds = drawn * (LEAST_ODDS + strength / (mean + 1e-12))
    odds[:, : len(SETTINGS)] *= SETTING_ODDS
    return odds


def _votes(trees: Trees, values: Floats, groups: int) -> Floats:
    """The mean vote of each of so many equal runs of trees, as rows by groups."""
    return trees.votes(values).reshape(groups, -1, len(values)).mean(axis=1).T.astype(float)


def _log_odds(votes: Floats, floor: float) -> Floats:
    return logit(floor + (1 - 2 * floor) * votes.clip(0, 1))
