"""Calls into R through rpy2. Data crosses only as doubles, so that no id or missing value is bent."""

import logging
import os
import warnings
from collections.abc import Mapping
from functools import cache
from importlib import import_module, resources
from typing import Any

import numpy as np

from samgep._arrays import Floats
from samgep._errors import InputError, MissingExtraError
from samgep.r._refits import Refit

INSTALL = (
    "This needs R and rpy2. On Debian or Ubuntu, run in the samgep source folder: "
    'sudo apt-get install r-base-dev r-recommended r-cran-sandwich && pip install ".[r]"'
)

# R's conditions come back as values: left alone, rpy2 prints them to the console. The code runs under R's
# default options for models, whatever the user's own session has set.
EVALUATE = """
function(code, scope) {
  theirs <- options(contrasts = c("contr.treatment", "contr.poly"), na.action = "na.omit")
  on.exit(options(theirs))
  warned <- failed <- character()
  values <- withCallingHandlers(
    tryCatch(
      suppressMessages(eval(parse(text = code, encoding = "UTF-8"), scope)),
      error = function(condition) { failed <<- conditionMessage(condition); numeric() }
    ),
    warning = function(condition) {
      warned <<- union(warned, conditionMessage(condition))
      invokeRestart("muffleWarning")
    }
  )
  list(as.character(names(values)), as.numeric(values), warned, failed)
}
"""
NEW_SCOPE = """
function(parent, tables) {
  frames <- lapply(tables, function(columns) lapply(columns, function(x) replace(x, is.nan(x), NA)))
  list2env(lapply(frames, list2DF), parent = parent)
}
"""


class RError(InputError):
    """R stopped with an error."""


class RWarning(UserWarning):
    """R gave a warning."""


def r_source(name: str) -> str:
    return resources.files("samgep.r").joinpath(name).read_text(encoding="utf-8")


@cache
def start_r() -> tuple[Any, Any]:
    """rpy2's low-level interface, which no converter of the user's can affect, and the scope of fits.R."""
    # rpy2 logs its failed searches for R, which the message below covers.
    logging.getLogger("rpy2.situation").setLevel(logging.CRITICAL)
    libraries = os.environ.get("LD_LIBRARY_PATH")
    try:
        r = import_module("rpy2.rinterface")
        r.initr()
        r.evalr('loadNamespace("nlme")')
    except Exception as error:  # Without a matching R, rpy2 raises anything from OSError to a cffi error.
        raise MissingExtraError(INSTALL) from error
    finally:
        # With R's library path, a Python started from this one can load the system's libpython, and fail.
        os.environ.pop("LD_LIBRARY_PATH", None)
        if libraries is not None:
            os.environ["LD_LIBRARY_PATH"] = libraries
    # The functions see R's own packages, and nothing in the user's workspace.
    scope = r.evalr('new.env(parent = asNamespace("stats"))')
    r.evalr(r_source("fits.R"), envir=scope)
    return r, scope


def run(refit: Refit) -> dict[str, float]:
    """R's values for one regression, by the names in fits.R."""
    settings = ", ".join(
        "NA_real_" if np.isnan(one) else repr(float(one)) for one in (refit.phi, refit.power)
    )
    code = f"fitters${refit.fitter}(data, {str(refit.reml).upper()}, {settings})"
    return dict(zip(*evaluate(code, {"data": refit.data}, refit.name), strict=True))


def evaluate(code: str, tables: Mapping[str, Mapping[str, Floats]], name: str) -> tuple[list[str], Floats]:
    """Run our own R code on tables of numbers, and return its vector's names and values."""
    r, scope = start_r()

    def named_list(items: Mapping[str, Any]) -> Any:
        vector = r.ListSexpVector(list(items.values()))
        vector.names = r.StrSexpVector(list(items))
        return vector

    def doubles(values: Floats) -> Any:
        # rpy2 turns integers beyond 32 bits into text, and a missing one into -2147483648.
        return r.FloatSexpVector.from_memoryview(np.ascontiguousarray(values, dtype=float).data)

    frames = {key: named_list({k: doubles(v) for k, v in table.items()}) for key, table in tables.items()}
    names, values, warned, failed = r.evalr(EVALUATE, envir=scope)(
        code, r.evalr(NEW_SCOPE, envir=scope)(scope, named_list(frames))
    )
    for message in warned:
        warnings.warn(f"R, fitting {name}: {message}", RWarning, stacklevel=4)
    if len(failed):
        raise RError(f"R could not fit {name}: {failed[0].strip()}")
    return list(names), np.array(values)
