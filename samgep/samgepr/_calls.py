"""What R may call. Each call is whole in itself, so a fit kept with saveRDS works in any later session."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import samgep
from samgep._errors import InputError, listed
from samgep._files import scratch_folder
from samgep._r_values import from_r
from samgep.data import Cohort, EventCohort, apply_review, read_cohort
from samgep.estimate import Analysis, next_charts
from samgep.model import SAMGEP, cohort_for, training_predictions
from samgep.sampling import write_review_sheet

# R has no scalars, so a vector of one element is taken for one, except in these arguments.
ALWAYS_LISTS = ("covariates", "features", "times")
MODELS_KEPT = 4
# The models by their files' bytes. A model remembers its refits, so keeping it saves repeating them.
_models: dict[bytes, SAMGEP] = {}


def answer(name: str, arguments: dict[str, Any]) -> Any:
    """The result of the call `name`, for arguments as they come from R."""
    arguments = _plain(arguments)
    model = None
    if isinstance(arguments.get("model"), bytes):
        model = arguments["model"] = _model(arguments["model"])
    if "cohort" in arguments:
        lenient = name == "code_shift" or arguments.get("allow_absent_codes", False)
        arguments["cohort"] = _cohort(arguments["cohort"], model, lenient)
    return _call(CALLS[name], **arguments)


def _plain(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _plain(element, key) for key, element in value.items()}
    if isinstance(value, list):
        return [_plain(element) for element in value]
    if value is None or isinstance(value, bytes | pd.DataFrame):
        return value
    # What is typed as 50 in R is a double.
    cells = [
        int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in pd.Series(value)
    ]
    return cells[0] if len(cells) == 1 and name not in ALWAYS_LISTS else cells


def _call(function: Callable[..., Any], /, *arguments: Any, **settings: Any) -> Any:
    try:
        inspect.signature(function).bind(*arguments, **settings)
    except TypeError as error:
        raise InputError(f"The call does not fit: {error}.") from None
    return function(*arguments, **settings)


@lru_cache(maxsize=2)
def _cohort(packed: bytes, model: SAMGEP | None, allow_absent_codes: bool) -> Cohort:
    given = from_r(packed)
    columns = {"label": None} | _plain(given["columns"])
    if model is None:
        return read_cohort(given["table"], **{"utilization": None} | columns)
    columns.pop("features", None)
    return cohort_for(model, given["table"], **columns, allow_absent_codes=allow_absent_codes)


def _model(stored: bytes) -> SAMGEP:
    if stored not in _models:
        with scratch_folder() as folder:
            (folder / "model.samgep").write_bytes(stored)
            _keep(stored, samgep.load(folder / "model.samgep"))
    return _models[stored]


def _keep(stored: bytes, model: SAMGEP) -> None:
    _models[stored] = model
    if len(_models) > MODELS_KEPT:
        del _models[next(iter(_models))]


def _written(write: Callable[[Path], None], name: str) -> bytes:
    with scratch_folder() as folder:
        write(folder / name)
        return (folder / name).read_bytes()


def _built(make: Callable[..., EventCohort]) -> Callable[..., dict[str, Any]]:
    def build(**settings: Any) -> dict[str, Any]:
        match settings.get("features"):
            case [str(path)] if Path(path).is_absolute():
                settings["features"] = path
        cohort = _call(make, **settings)
        return {"table": cohort.to_frame(), "summary": cohort.summary(), "covariates": list(cohort.baseline)}

    return build


def _fit(
    cohort: Cohort,
    paper: bool,
    embeddings: pd.DataFrame | None = None,
    review_log: Any = None,
    **settings: Any,
) -> dict[str, Any]:
    if not paper and (misplaced := {"l1", "ar_scale", "blend"} & set(settings)):
        raise InputError(f"{listed(sorted(misplaced))} needs paper = TRUE.")
    vectors = None if embeddings is None else embeddings.set_index("concept")
    settings.setdefault("phenotype", cohort.phenotype or "relapsing")
    model = _call(SAMGEP.paper if paper else SAMGEP, embeddings=vectors, **settings)
    model.fit(cohort, review_log=review_log)
    stored, summary = _written(model.save, "model.samgep"), model.summary()
    _keep(stored, model)
    return {
        "model": stored,
        "features": list(cohort.features),
        "fitted": training_predictions(model, cohort),
        "tables": {name: part for name, part in vars(summary).items() if isinstance(part, pd.DataFrame)},
        "text": str(summary).splitlines(),
    }


def _report(model: SAMGEP, cohort: Cohort, **settings: Any) -> bytes:
    write = samgep.report.write_report
    return _written(lambda path: _call(write, model, cohort, path, **settings), "report.html")


def _estimate(name: str, cohort: Cohort, model: Any = None, **settings: Any) -> dict[str, Any]:
    shared = {key: settings.pop(key) for key in inspect.signature(Analysis).parameters if key in settings}
    analysis = Analysis(model, cohort, **shared)
    table = _call(getattr(analysis, name), **settings)
    covariance = table.attrs.get("covariance")
    return {
        "table": table,
        "description": table.attrs.get("description"),
        "unit": table.attrs.get("unit"),
        "covariance": None if covariance is None else np.ravel(covariance),
        "basis": analysis.describe(),
        "confidence": analysis.confidence,
    }


CALLS: dict[str, Callable[..., Any]] = {
    "cohort_from_events": _built(samgep.cohort_from_events),
    "cohort_from_omop": _built(samgep.cohort_from_omop),
    "apply_review": _built(apply_review),
    "next_charts": next_charts,
    "write_review_sheet": write_review_sheet,
    "fit": _fit,
    "predict": lambda model, cohort, **settings: _call(model.predict, cohort, **settings),
    "code_shift": lambda model, cohort: model.shift(cohort),
    "report": _report,
    "evaluate": samgep.evaluate,
    "estimate": _estimate,
}
