"""Our estimates beside R's, as a table or as a script."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd

from samgep._errors import InputError, listed
from samgep._files import StrPath, atomic_path
from samgep._progress import track
from samgep.data import Cohort, write_table
from samgep.model import SAMGEP, GLSResult, Regression, regressions
from samgep.r._bridge import RError, RWarning, r_source, run, start_r
from samgep.r._mgp import MEMBER, predict_from
from samgep.r._refits import Refit, of_formula, of_regression

COLUMNS = ["member", "block", "term", "python", "r", "difference", "tolerance", "agrees", "note"]
PREDICTION_TOLERANCE = 1e-4


def compare(model: SAMGEP | GLSResult, cohort: Cohort | None = None) -> pd.DataFrame:
    """Refit every regression inside a model in R, and set the two answers side by side.

    The columns are `member, block, term, python, r, difference, tolerance, agrees, note`. The note says
    how a penalty or weights were put to R. If R fails on one block of a model, that is a warning, and the
    block's values do not agree.

    Args:
        model: A fitted or loaded model, or a result of `samgep.gls`.
        cohort: The cohort that the model was fitted on. A result of `samgep.gls` needs none.
    """
    start_r()
    if isinstance(model, GLSResult):
        refit = of_formula(model)
        return _judged([_beside(refit, run(refit), refit.note)])
    cohort = _training(model, cohort)
    found = regressions(model, cohort)
    parts, supervised = [], {}
    for refit in _refits(found, "Fitting in R"):
        try:
            answer, note = run(refit), refit.note
        except RError as error:
            warnings.warn(str(error), RWarning, stacklevel=2)
            answer, note = {}, str(error)
        parts.append(_beside(refit, answer, note))
        if refit.member == MEMBER:
            supervised[refit.block] = answer
    if all(supervised.values()):
        theirs = predict_from(supervised, model, found, cohort)
        parts.append(_furthest_predictions(model.predict(cohort, member=MEMBER), theirs))
    return _judged(parts)


def verdict(table: pd.DataFrame) -> str:
    """One sentence on a table from `compare`."""
    differ = table[~table["agrees"]]
    if differ.empty:
        return f"All {len(table)} values agree with R within their tolerances."
    blocks = (differ["member"] + " " + differ["block"]).str.strip().unique()
    return f"{len(differ)} of {len(table)} values do not agree with R, in {listed(blocks)}."


def write_script(model: SAMGEP | GLSResult, cohort: Cohort | None = None, *, folder: StrPath) -> Path:
    """Write each regression's data, our estimates, and `compare.R`, which repeats the fits in plain R.

    It needs neither R nor rpy2. The files hold patients' rows, with ids replaced by serial numbers.
    The other arguments are those of `compare`. Returns the script's path.
    """
    if isinstance(model, GLSResult):
        refits = iter([of_formula(model)])
    else:
        refits = _refits(regressions(model, _training(model, cohort)), "Writing data")
    blocks, ours = [], []
    with ExitStack() as stack:

        def scratch(name: str) -> Path:
            return stack.enter_context(atomic_path(Path(folder, name)))

        for refit in refits:
            name = refit.name.replace(" ", "-")
            write_table(pd.DataFrame(refit.data), scratch(f"{name}.csv"))
            blocks.append((name, refit.fitter, int(refit.reml), refit.phi, refit.power, refit.note))
            ours.append(refit.ours.assign(block=name))
        columns = ["block", "fitter", "reml", "phi", "power", "note"]
        write_table(pd.DataFrame(blocks, columns=columns), scratch("blocks.csv"))
        write_table(pd.concat(ours), scratch("python.csv"))
        scratch("compare.R").write_text(r_source("fits.R") + r_source("repeat.R"), encoding="utf-8")
    return Path(folder, "compare.R")


def _training(model: object, cohort: Cohort | None) -> Cohort:
    if not isinstance(model, SAMGEP) or cohort is None:
        raise InputError(
            "Give a SAMGEP model with the cohort that it was fitted on, or a result of samgep.gls."
        )
    return cohort


def _refits(found: Sequence[Regression], description: str) -> Iterator[Refit]:
    total = sum(len(np.atleast_2d(one.fit.coefficients)) for one in found)
    return track((refit for one in found for refit in of_regression(one)), description, total)


def _beside(refit: Refit, answer: dict[str, float], note: str) -> pd.DataFrame:
    theirs = [answer.get(key, np.nan) for key in refit.ours["key"]]
    return refit.ours.assign(member=refit.member, block=refit.block, r=theirs, note=note)


def _furthest_predictions(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for term in "probability", "cumulative_probability":
        python, r = ours[term].to_numpy(), theirs[term].to_numpy()
        row = np.abs(python - r).argmax()
        rows.append({"term": term, "python": python[row], "r": r[row]})
    note = "R's fits through our E-step, at the row where the two differ most"
    return pd.DataFrame(rows).assign(
        member=MEMBER, block="predictions", tolerance=PREDICTION_TOLERANCE, note=note
    )


def _judged(parts: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(parts, ignore_index=True)
    table["difference"] = table["python"] - table["r"]
    table["agrees"] = table["difference"].abs() <= table["tolerance"]
    return table[COLUMNS]
