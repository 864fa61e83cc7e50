"""The review log lives beside the table, so that no command can forget it."""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from samgep.cli._outputs import model_file

if TYPE_CHECKING:
    import pandas as pd

    from samgep.data import Cohort
    from samgep.model import SAMGEP

ReviewLog = Annotated[
    Path | None,
    typer.Option(
        help="Each reviewed chart's probability of review. By default, TABLE's own log if it has one."
    ),
]
Terms = Annotated[
    list[str] | None, typer.Option("--hazard-ratio", help="A covariate of the Cox model. Repeat it for more.")
]


def beside(table: Path) -> Path:
    """`cohort.review.csv` for `cohort.csv`, `cohort.csv.gz` or `cohort.parquet`."""
    return table.with_name(f"{Path(table.name.removesuffix('.gz')).stem}.review.csv")


def find(table: Path) -> Path | None:
    return beside(table) if beside(table).exists() else None


def load_source(path: Path, patient: str = "patient", time: str = "time") -> "SAMGEP | pd.DataFrame":
    """A model file, or else any classifier's table of predictions."""
    if path.suffix == ".samgep" or (zipfile.is_zipfile(path) and model_file(path)):
        from samgep.model import load

        return load(path)
    from samgep.predictions import read_predictions

    return read_predictions(path, patient, time)


def read_for(
    model: "SAMGEP | pd.DataFrame | None", table: Path, columns: tuple[str, str, str, str], names: list[str]
) -> "Cohort":
    """What a model needs, and the covariates in `names`. Without a model, no feature is read."""
    import pandas as pd

    from samgep.data import read_cohort

    # Names match in any letter case, and no column may be asked for twice.
    covariates = list({name.strip().casefold(): name for name in names}.values())
    if model is None or isinstance(model, pd.DataFrame):
        return read_cohort(table, *columns, covariates, features=())
    from samgep.model import cohort_for

    return cohort_for(model, table, *columns, covariates)


def print_table(table: "pd.DataFrame") -> None:
    def digits(value: float) -> str:
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"

    print(table.to_string(index=False, na_rep="", float_format=digits))
