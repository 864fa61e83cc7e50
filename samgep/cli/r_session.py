"""`samgep r-session`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def command(folder: Annotated[Path, Argument(help="The private folder of calls and replies.")]) -> None:
    """Answer the R package's calls. samgepr starts this command itself."""
    from samgep.samgepr import serve

    serve(folder)
