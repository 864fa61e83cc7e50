"""The members of the blend, one file each, and the parts that they are built from."""

from samgep.model.members._calibration import blend_share, calibrate
from samgep.model.members._discriminant import Background
from samgep.model.members._em import Convergence, EStep, run_em
from samgep.model.members._embedded import fit_embedded
from samgep.model.members._emission import Emission, emission_data
from samgep.model.members._forest import Forest
from samgep.model.members._gaussian_process import GaussianProcess, Projection
from samgep.model.members._member import NOT_STORED, Member, Regression
from samgep.model.members._recalibrated import Recalibrated
from samgep.model.members._records import Records
from samgep.model.members._semi_supervised import fit_semi_supervised
from samgep.model.members._states import StateForm, States
from samgep.model.members._supervised import fit_supervised
from samgep.model.members._training import Candidate, Problem, Training

__all__ = [
    "NOT_STORED",
    "Background",
    "Candidate",
    "Convergence",
    "EStep",
    "Emission",
    "Forest",
    "GaussianProcess",
    "Member",
    "Problem",
    "Projection",
    "Recalibrated",
    "Records",
    "Regression",
    "StateForm",
    "States",
    "Training",
    "blend_share",
    "calibrate",
    "emission_data",
    "fit_embedded",
    "fit_semi_supervised",
    "fit_supervised",
    "run_em",
]
