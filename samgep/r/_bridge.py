"""Calls into R through rpy2. Only numbers cross, so no id is bent and no user's text is ever R code."""

import logging
import os
import warnings
from functools import cache
from importlib import import_module, resources
from typing import Any

import numpy as np

from samgep._errors import InputError, MissingExtraError
from samgep.r._refits import Refit

INSTALL = (
    "This needs R with nlme, and rpy2. On Debian or Ubuntu, run in the samgep source folder: "
    'sudo apt-get install r-base-dev r-cran-nlme && pip install ".[r]"'
)

# R's conditions come back as values: left alone, rpy2 prints them to the console.
CALL = """
function(fitter, names, columns, reml, phi, power) {
  warned <- failed <- character()
  values <- withCallingHandlers(
    tryCatch(
      fitters[[fitter]](as.data.frame(setNames(columns, names)), reml, phi, power),
      error = function(condition) { failed <<- conditionMessage(condition); numeric() }
    ),
    warning = function(condition) {
      warned <<- union(warned, conditionMessage(condition))
      invokeRestart("muffleWarning")
    }
  )
  list(as.character(names(values)), values, warned, failed)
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
    """rpy2's low-level interface, which no converter of the user's can affect, and our entry point in R."""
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
    return r, r.evalr(r_source("fits.R") + CALL, envir=scope)


def run(refit: Refit) -> dict[str, float]:
    """R's values for one regression, by the names in fits.R."""
    r, call = start_r()
    columns = [np.ascontiguousarray(column, dtype=float) for column in refit.data.values()]
    names, values, warned, failed = call(
        refit.fitter,
        r.StrSexpVector(list(refit.data)),
        r.ListSexpVector([r.FloatSexpVector.from_memoryview(column.data) for column in columns]),
        refit.reml,
        float(refit.phi),
        float(refit.power),
    )
    for message in warned:
        warnings.warn(f"R, fitting {refit.name}: {message}", RWarning, stacklevel=3)
    if len(failed):
        raise RError(f"R could not fit {refit.name}: {failed[0].strip()}")
    return dict(zip(names, values, strict=True))
