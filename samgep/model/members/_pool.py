"""The default's members, pooled on the scale of log odds."""

from dataclasses import dataclass

import numpy as np

from samgep._arrays import Floats
from samgep.model.members._link import Link, Linked
from samgep.model.members._member import Member
from samgep.model.members._records import Records


@dataclass(frozen=True)
class Pool(Linked):
    """The link takes the scores of the members that have a share, in that order. The others are kept to be
    asked for by name.
    """

    kind = "pool"

    members: dict[str, Member]
    shares: dict[str, float]
    link: Link

    def scores(self, records: Records, past_only: bool = False) -> Floats:
        return np.hstack([self.members[name].scores(records, past_only) for name in self.shares])

    def parts(self) -> dict[str, tuple[Member, float]]:
        return {name: (member, self.shares.get(name, 0.0)) for name, member in self.members.items()}
