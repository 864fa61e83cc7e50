"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Table = Annotated[Path, typer.Argument(help="A table with one row per patient and period.")]
Model = Annotated[Path, typer.Argument(help="A model file written by `samgep fit`.")]
OutFolder = Annotated[Path, typer.Option("--out", help="The folder to write to.")]
OutFile = Annotated[Path, typer.Option("--out", help="The file to write.")]
Patient = Annotated[str, typer.Option(help="The column of patient ids.")]
Time = Annotated[str, typer.Option(help="The column of times or dates.")]
Label = Annotated[str, typer.Option(help="The column of labels: 1, 0, or empty where not reviewed.")]
Utilization = Annotated[str, typer.Option(help="The column of healthcare utilization.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Covariates = Annotated[
    list[str] | None,
    typer.Option("--covariate", help="A column that is constant within a patient. Repeat it for more."),
]
