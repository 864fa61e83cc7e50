"""A fitted model: members, and each one's share of the mixture."""

from dataclasses import dataclass

import numpy as np

from samgep._arrays import Floats
from samgep._errors import InputError, listed
from samgep._progress import track
from samgep.chain import Posterior
from samgep.model._em import Convergence
from samgep.model._forest_chain import ForestChain
from samgep.model._mgp import MGP
from samgep.model._records import Records
from samgep.model._weights import L1Weights

Member = MGP | ForestChain


@dataclass(frozen=True)
class Setting:
    """A number that steered the fit, and where it came from."""

    name: str
    value: float
    source: str


@dataclass(frozen=True)
class Blend:
    members: dict[str, Member]
    shares: dict[str, float]
    feature_weights: Floats
    settings: tuple[Setting, ...]
    em: Convergence
    l1_weights: L1Weights | None

    def _chosen(self, member: str | None) -> list[tuple[Member, float]]:
        if member is None:
            return [(self.members[name], share) for name, share in self.shares.items() if share > 0]
        if member not in self.members:
            raise InputError(f"There is no member {member!r}. This model has {listed(self.members)}.")
        return [(self.members[member], 1.0)]

    def posterior(self, records: Records, member: str | None = None) -> Posterior:
        """Given the counts, and the labels that `records` has. Working memory is that of one block."""
        chosen = self._chosen(member)
        steps = np.empty((len(chosen), records.n_rows, 2))
        for rows in track(records.block_slices(), "Predicting"):
            block = records.take(rows)
            steps[:, rows] = [part.posterior(block).steps[0] for part, _ in chosen]
        shares = np.array([share for _, share in chosen])
        return Posterior(records.offsets, steps, np.repeat(shares[:, None], records.n_patients, axis=1))

    def past_only(self, records: Records, member: str | None = None) -> Floats:
        chosen = self._chosen(member)
        outputs = np.zeros((records.n_rows, 3))
        for rows in track(records.block_slices(), "Predicting"):
            block = records.take(rows)
            for part, share in chosen:
                outputs[rows] += share * part.past_only(block)
        outputs[:, :2] = np.minimum(outputs[:, :2], 1.0)
        return outputs
