"""Functions of a model."""

import pandas as pd

from samgep._errors import InputError
from samgep._files import StrPath
from samgep.chain import Posterior
from samgep.data import Cohort
from samgep.model._estimator import SAMGEP
from samgep.model.fitted import OUTPUTS
from samgep.model.storage import read_model


def load(path: StrPath) -> SAMGEP:
    """Read a model. No code in the file is run.

    Args:
        path: A file that `SAMGEP.save` or `samgep fit` wrote, with this release or an earlier one.

    Returns:
        The fitted model.
    """
    fitted = read_model(path)
    try:
        model = (SAMGEP.paper if fitted.published else SAMGEP)(**fitted.parameters)
    except TypeError as error:
        raise InputError(f"{path} is damaged ({error}).") from None
    if fitted.own_embeddings:
        model.embeddings = pd.DataFrame(fitted.vectors, index=list(fitted.encoding.features))
    model._fitted = fitted
    return model


def cross_fit(model: SAMGEP, cohort: Cohort) -> Posterior:
    """The distribution of paths behind `SAMGEP.held_out`.

    Args:
        model: Fitted or not.
        cohort: All patients, with labels where a chart was reviewed.

    Returns:
        Every patient's `Posterior`, made without that patient's labels, in the cohort's sorted order.
    """
    study = model._study(cohort)
    return Posterior.joined(list(study.held_out(model._held_out_refits(study))))


def training_predictions(model: SAMGEP, cohort: Cohort) -> pd.DataFrame:
    """The table that `samgep fit` writes, for a model that was just fitted to `cohort`.

    The model has seen the reviewed patients' labels, so metrics score them by the `held_out_` columns.
    """
    predictions = model.predict(cohort)
    if not len(model.summary().performance):
        return predictions
    cross_validated = model.cross_validated_
    reviewed = predictions["patient"].isin(cross_validated["patient"]).to_numpy()
    held_out = [f"held_out_{name}" for name in OUTPUTS]
    predictions[held_out] = float("nan")
    predictions.loc[reviewed, held_out] = cross_validated[list(OUTPUTS)].to_numpy()
    return predictions
