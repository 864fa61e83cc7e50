"""Another member, with its log odds scaled and shifted to suit a new site."""

from dataclasses import dataclass, replace

from scipy.special import expit, logit

from samgep._arrays import Floats
from samgep.chain import Chain
from samgep.model.members._member import Member
from samgep.model.members._records import Records


@dataclass(frozen=True)
class Recalibrated(Member):
    """Each row's probability changes, and the dependence between neighbouring rows stays."""

    kind = "recalibrated"

    member: Member
    scale: float
    shift: float

    def chain(self, records: Records, past_only: bool = False) -> Chain:
        chain = self.member.chain(records, past_only)
        probability = chain.past_only()[:, 0] if past_only else chain.exact().probability
        return Chain.of(chain.with_probability(self.moved(probability)))

    def moved(self, probability: Floats) -> Floats:
        return expit(self.scale * logit(probability) + self.shift)

    def parts(self) -> dict[str, tuple[Member, float]]:
        return {
            name: (replace(self, member=part), share) for name, (part, share) in self.member.parts().items()
        }

    def coefficients(self, covariates: list[str]) -> list[tuple[str, str, float]]:
        return [
            *self.member.coefficients(covariates),
            ("site", "scale", self.scale),
            ("site", "shift", self.shift),
        ]

    def convergence(self) -> list[tuple[str, bool, str]]:
        return self.member.convergence()
